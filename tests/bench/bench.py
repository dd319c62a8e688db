"""Runs the benchmarks beside their peers, in one process. Usage: bench.py BUILD [SECTION...]"""

import array
import contextlib
import ctypes
import functools
import importlib.util
import itertools
import json
import os
import pathlib
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import timeit

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(sys.argv[1]).resolve()
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
HAS_PEERS = "MIXPREC_TORCH_INCLUDE" in CACHE and importlib.util.find_spec("torch") is not None
ROUNDS = 21

# Label, our benchmark, libtorch's, and the least speedup that meets the target.
CALLS = [
    ("bare relaxed atomic load", "BareLoad", None, None),
    ("Fp32Precision, inherited value", "Query", "TorchQuery", 40),
    ("  inside a scope", "QueryInScope", "TorchQuery", 4),
    ("  while another thread has a scope", "QueryBesideScope", "TorchQuery", 4),
    ("  on bound hardware", "BoundQuery", "TorchQuery", 15),
    ("autocast decision, two inputs", "Decision", "TorchDecision", 3),
    ("  for an op that a scope has a rule for", "DecisionWithScopedRule", "TorchDecision", 2.5),
    ("all of a kernel's types", "Kernel", "TorchKernel", 5),
    ("  through C", "KernelFromC", "TorchKernel", None),
    ("enter and leave an autocast region", "EnterRegion", "TorchRegion", 1),
    ("legacy getter", "LegacyGetter", "TorchLegacyGetter", 1),
]

# Label, our benchmark, and the most regions that it may cost.
IN_REGIONS = [
    ("a precision scope on cuda.matmul", "Scope", 2.5),
    ("entering a capture", "EnterCapture", 2.5),
    ("entering a module's handle", "EnterModule", 2.5),
    ("a capture and its fingerprint", "CaptureFingerprint", 8),
    ("a legacy getter", "LegacyGetter", 2),
    ("  inside a scope", "LegacyGetterInScope", 2),
    ("  that gives a level", "LegacyLevel", 2),
    ("mixprec_fp32_precision in C", "QueryFromC", 0.5),
    ("mixprec_autocast in C", "DecisionFromC", None),
    ("  on a policy value", "ValueDecisionFromC", None),
    ("mixprec_hardware_recipe in C", "RecipeFromC", None),
    ("entering and leaving a module in C", "ModuleFromC", None),
    ("mixprec_to_cublas in C", "TranslationFromC", None),
    ("changing one rule of the process policy", "ChangeOneRule", None),
]


def exported(name):
    plugin = "torch_bench" if name.startswith("Torch") else "mixprec_bench"
    return getattr(ctypes.CDLL(BUILD / "lib" / f"lib{plugin}.so"), name)


def benchmark(name):
    function = exported(name)
    function.restype = ctypes.c_double
    return lambda n, *arguments: function(ctypes.c_size_t(n), *arguments)


def with_avx2(runs):
    """The runs, and each again as (name, "avx2"), in which the numerics use AVX2 at most."""
    limit = exported("LimitVectors")
    avx2, avx512 = 1, 2

    def limited(run):
        limit(avx2)
        result = run()
        limit(avx512)
        return result

    return runs | {(name, "avx2"): functools.partial(limited, run) for name, run in runs.items()}


def medians(runs, rounds=ROUNDS):
    """Interleaves the runs, so that a busy moment slows them all alike."""
    results = [{name: run() for name, run in runs.items()} for _ in range(rounds)]
    return {name: statistics.median(one[name] for one in results) for name in runs}


def report(label, ours, peer=None, target=None, unit="ns"):
    line = f"{label:44}{ours:9.2f} {unit:2}"
    if peer:
        line += f"{peer:9.2f} {unit:2}{peer / ours:7.1f}x"
    if peer and target:
        line += f"   target {target}x: {'met' if peer / ours >= target else 'MISSED'}"
    print(line, flush=True)


def time_all(names):
    def for_20_ms(run):
        def cached(n):
            run(1)  # Another benchmark may have changed the policy, which empties the caches.
            return run(n)

        return functools.partial(cached, int(2e7 / cached(1000)))

    return medians({name: for_20_ms(benchmark(name)) for name in names})


def install_rules(count, sections=0):
    """Gives the nanoseconds that the policy's first fingerprint took."""
    return benchmark("InstallRules")(count, ctypes.c_size_t(sections))


def calls():
    for count in [0, 10_000]:
        print(f"with {count:,} op rules")
        install_rules(count)
        times = time_all(name for row in CALLS for name in row[1 : 3 if HAS_PEERS else 2] if name)
        for label, ours, theirs, target in CALLS:
            report(label, times[ours], times.get(theirs), target)
        print(f"Fp32Precision is {times['Query'] / times['BareLoad']:.2f}x the bare load (2.5x)")
        print(f"the bound query is {times['BoundQuery'] / times['Query']:.2f}x the plain one\n")


def scopes():
    for count, sections in [(0, 0), (10_000, 0), (10_000, 28)]:
        first = statistics.median(install_rules(count, sections) for _ in range(5)) / 1e6
        print(f"with {count:,} op rules and {sections} sections (first fingerprint {first:.2f} ms)")
        times = time_all(["EnterRegion", *(row[1] for row in IN_REGIONS)])
        for label, ours, target in IN_REGIONS:
            regions = times[ours] / times["EnterRegion"]
            verdict = f"   target {target}: {'met' if regions <= (target or 0) else 'MISSED'}"
            print(f"{label:44}{times[ours]:9.2f} ns{regions:7.1f} regions{verdict * bool(target)}")
    install_rules(0)


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def python():
    if not HAS_PEERS:
        return
    sys.path += [str(BUILD / "python"), str(ROOT / "tests/peers")]
    import mixprec
    import models
    import torch

    def per_call(statement):
        names = {"mixprec": mixprec, "torch": torch}
        return lambda: timeit.timeit(statement, number=20_000, globals=names) / 20_000 * 1e9

    times = medians(
        {
            "ours": per_call("mixprec.fp32_precision('cuda.matmul')"),
            "theirs": per_call("torch.backends.cuda.matmul.fp32_precision"),
        }
    )
    report("a query from Python, beside PyTorch's flag", times["ours"], times["theirs"], 1)

    # The same arithmetic on both sides, so that only the mechanism differs.
    sizes = {"layers": 4, "hidden_size": 64, "intermediate_size": 128}
    (stock, batch), (governed, _) = (models.build("llama", **sizes) for _ in range(2))
    edited = models.by_hand(models.build("llama", **sizes)[0], "llama")

    def train(model, region):
        model.zero_grad()
        with region():
            loss = model(**batch).loss
        loss.backward()

    with mixprec.torch.apply(governed, models.rules("llama")):
        times = medians(
            {
                "ours": lambda: seconds(lambda: train(governed, contextlib.nullcontext)),
                "stock": lambda: seconds(lambda: train(stock, models.BFLOAT16)),
                "by hand": lambda: seconds(lambda: train(edited, models.BFLOAT16)),
            },
            rounds=501,
        )
    print(f"a Llama step with three float32 rules: {times['ours'] * 1e3:.2f} ms")
    for peer in ["stock", "by hand"]:
        print(f"  {times['ours'] / times[peer] - 1:+.1%} against autocast, {peer} (target +2%)")


def patterns():
    """As many patterns and names as a large mixture of experts has."""
    parts = ["gate_proj", "up_proj", "down_proj"]
    every = itertools.product(range(94), range(129), parts)
    names = [f"model.layers.{i}.mlp.experts.{j}.{part}" for i, j, part in every]
    names += [f"model.visual.blocks.{i}.attn.qkv" for i in range(36_432 - len(names))]
    chosen = random.Random(1).sample(names, 2_270)
    with tempfile.TemporaryDirectory() as folder:
        listed, policy = pathlib.Path(folder, "names.txt"), pathlib.Path(folder, "policy.json")
        listed.write_text("\n".join(names))
        for label, texts in [
            ("whole names", chosen),
            (
                "with wildcards",
                [re.sub(r"mlp.experts(.*)_proj", r"**\1*", name) for name in chosen],
            ),
        ]:
            policy.write_text(
                json.dumps({"modules": [{"match": t, "dtype": "f32"} for t in texts]})
            )
            words = ["modules", "--json", policy, "--names", listed]
            command(f"2,270 patterns, {label}, on 36,432 names (target 0.5 s)", *words)


def fp8():
    count = 1024 * 1024
    generator = random.Random(1)
    values = array.array("f", (generator.gauss(0, 10) for _ in range(count)))
    address = ctypes.c_void_p(values.buffer_info()[0])
    codes = ctypes.create_string_buffer(count)
    scales = ctypes.create_string_buffer(count // 16)
    ours = {"float32 to fp8": functools.partial(benchmark("ToFp8"), count, address, codes)}
    for recipe in ["mxfp8", "mxfp4", "nvfp4"]:
        arguments = (count, address, codes, scales, recipe.encode())
        ours[f"scaled to {recipe}"] = functools.partial(benchmark("ToScaled"), *arguments)
    runs = with_avx2(ours)

    def per_value(convert):
        start = time.perf_counter_ns()
        convert()
        return (time.perf_counter_ns() - start) / count

    if HAS_PEERS:
        import ml_dtypes
        import numpy as np
        import torch

        torch.set_num_threads(1)
        source, out = np.frombuffer(values, np.float32), np.empty(count, ml_dtypes.float8_e4m3fn)
        tensor, tensor_out = torch.from_numpy(source), torch.empty(count, dtype=torch.float8_e4m3fn)
        runs["ml_dtypes"] = lambda: per_value(lambda: np.copyto(out, source, casting="unsafe"))
        runs["torch"] = lambda: per_value(lambda: tensor_out.copy_(tensor))
    times = medians(runs)
    report("float32 to fp8, beside ml_dtypes", times["float32 to fp8"], times.get("ml_dtypes"), 10)
    for name in ours:
        target = None if name.endswith("fp4") else 1
        report(f"{name}, beside PyTorch's cast", times[name], times.get("torch"), target)
        report("  with AVX2 at most", times[name, "avx2"], times.get("torch"))


def planner():
    for label, reach in [("near inputs", 8), ("inputs from anywhere", 10**9)]:
        runs = {
            n: functools.partial(benchmark("PlanNodes"), n, reach) for n in (10**4, 10**5, 10**6)
        }
        for n, took in medians(runs, 3).items():
            report(f"plan {n:,} nodes, {label}", took, unit="ms")


def with_torch(script):
    if HAS_PEERS:
        env = {
            **os.environ,
            "PYTHONPATH": f"{BUILD / 'python'}:{ROOT / 'tests/peers'}:{ROOT / 'tests/trained'}",
        }
        subprocess.run([sys.executable, "-B", ROOT / "tests/bench" / script], env=env, check=True)


def applying():
    with_torch("applying.py")


def measuring():
    with_torch("measuring.py")


def tuning():
    with_torch("tuning.py")


def numpy_matmul(size):
    """The seconds that one thread takes."""
    program = f"""
import statistics, timeit, numpy
a, b = numpy.random.default_rng(1).standard_normal((2, {size}, {size}), numpy.float32)
print(statistics.median(timeit.repeat(lambda: a @ b, number=1, repeat=5)))
"""
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return float(subprocess.check_output([sys.executable, "-c", program], env=env))


def tensor_cores():
    if not HAS_PEERS:
        return
    sys.path.append(str(BUILD / "python"))
    import numpy as np
    from mixprec import numerics

    a, b = np.random.default_rng(1).standard_normal((2, 768, 768), np.float32)
    chips = {
        "sm_70": "f16",
        "sm_80": "bf16 tf32",
        "sm_89": "f8e4m3fn",
        "sm_90": "bf16 tf32 f8e4m3fn",
    }
    chips |= {"sm_100": "f8e4m3fn", "gfx942": "bf16 tf32 f8e4m3fnuz"}
    peers = {"NumPy": functools.partial(numpy_matmul, len(a))}
    ours = {}
    for chip, dtypes in chips.items():
        for dtype in dtypes.split():
            run = functools.partial(numerics.matmul, a, b, dtype, hardware=chip, threads=1)
            ours[f"{dtype} on {chip}"] = functools.partial(seconds, run)
    times = medians(peers | with_avx2(ours))
    peer = times["NumPy"]
    for name in peers | ours:
        line = f"768 x 768, {name:24}{times[name] * 1e3:7.1f} ms"
        if name in ours:
            line += f"{times[name] / peer:6.1f}x NumPy (target 6x),"
            line += f"{times[name, 'avx2'] / peer:5.1f}x with AVX2 at most"
        print(line)
    infinite = a.copy()
    infinite[:, 0] = np.inf
    cases = {"plain": (a, b), "values near 1e-20": (a * 1e-20, b * 1e-20)}
    cases["a column of infinities"] = infinite, b
    for chip in ["sm_80", "sm_90", "gfx942"]:
        run = functools.partial(numerics.matmul, arithmetic="bf16", hardware=chip, threads=1)
        runs = {name: functools.partial(run, *pair) for name, pair in cases.items()}
        times = medians({name: functools.partial(seconds, one) for name, one in runs.items()}, 5)
        for name in list(cases)[1:]:
            print(f"bf16 on {chip}, {name}: {times[name] / times['plain']:.1f}x plain (target 10x)")
    row = np.random.default_rng(1).standard_normal((1, 5_000_000))
    narrow = {"accuracy": functools.partial(numerics.accuracy, row, row.T)}
    for how in ["bf16x6", "f8e4m3fn"]:
        narrow[how] = functools.partial(numerics.matmul, row, row.T, how)
    for name, run in narrow.items():
        one, every = (
            seconds(functools.partial(run, hardware="sm_90", threads=threads)) for threads in [1, 0]
        )
        print(f"1 x 5M by 5M x 1 on sm_90, {name}: {one:.2f} s, and {every:.2f} s on all cores")


def includes():
    def cpu_seconds(header, folder):
        def used():
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            return usage.ru_utime + usage.ru_stime

        flags = f"-std=c++20 -O2 -xc++ -c - -o {os.devnull}".split()
        times = []
        for _ in range(3):
            before = used()
            subprocess.run(
                [CACHE["CMAKE_CXX_COMPILER"], *flags, f"-I{folder}"],
                input=f"#include <{header}>\n",
                text=True,
                check=True,
            )
            times.append(used() - before)
        return statistics.median(times)

    theirs = HAS_PEERS and cpu_seconds("ATen/Context.h", CACHE["MIXPREC_TORCH_INCLUDE"])
    report(
        "including query.h, beside ATen/Context.h",
        cpu_seconds("mixprec/query.h", ROOT / "include"),
        theirs,
        10,
        "s",
    )


def memory():
    def resident_kib():
        return int(re.search(r"VmRSS:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())[1])

    files = [
        (ROOT / f"examples/policies/{name}.json").read_bytes()
        for name in ["inference", "mixed_fleet"]
    ]
    for name, count, arguments in [
        ("DifferentScopes", 10**6, []),
        ("Sets", 10**7, []),
        ("Reloads", 10**6, files),
    ]:
        benchmark(name)(1000, *arguments)
        before = resident_kib()
        each = benchmark(name)(count, *arguments) / 1000
        grown = resident_kib() - before
        print(f"{count:,} {name}: {each:.1f} us each, resident memory {grown:+} KiB")


def command(label, *arguments):
    """A child's peak memory counts its parent's at the fork, so GNU time starts it."""
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "-f", "%M", BUILD / "bin/mixprec", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    print(f"{label}: {time.perf_counter() - start:.3f} s, peak {int(done.stderr) / 1024:.1f} MiB")


def commands():
    with tempfile.NamedTemporaryFile("w") as file:
        for count in [0, 1000, 10_000, 100_000]:
            ops = {f"my::op{i}": "fp32" for i in range(count)}
            pathlib.Path(file.name).write_text(json.dumps({"autocast": {"cuda": {"ops": ops}}}))
            command(f"show with {count:,} op rules", "show", file.name)
    command("accuracy on 1024 x 1024 matrices", "accuracy", "--size", "1024")


if __name__ == "__main__":
    print(
        f"{'':44}{'mixprec':>12}{'peer':>12}"
        if HAS_PEERS
        else "No peers; ./dev peers installs them."
    )
    for section in [
        calls,
        scopes,
        python,
        applying,
        patterns,
        fp8,
        tensor_cores,
        includes,
        memory,
        commands,
        planner,
        measuring,
        tuning,
    ]:
        if section.__name__ in (sys.argv[2:] or [section.__name__]):
            section()
            print()
