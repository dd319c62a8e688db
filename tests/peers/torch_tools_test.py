"""A governed model under PyTorch's other tools: the compiler, export, copies and DDP."""

import copy
import io
import json
import sys
import warnings

import mixprec
import mixprec.torch
import pytest
import torch
import torch.distributed as distributed
from models import (
    BFLOAT16,
    ENABLED,
    FLOAT32,
    batch_for,
    build,
    by_hand,
    differing,
    rules,
    step,
)
from torch import nn


def logits(model, batch):
    with torch.no_grad():
        return model(**batch).logits


def forward(model, batch):
    return {"logits": logits(model, batch)}


def assert_equal(ours, theirs):
    assert differing({"": ours}, {"": theirs}) == []


def test_it_compiles_as_one_graph_with_eager_results(subtests):
    for name in FLOAT32:
        with subtests.test(name):
            model, batch = build(name, layers=1)
            with mixprec.torch.apply(model.eval(), rules(name)) as applied:
                compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
                # With stock autocast too, Mixtral's backward pass does not compile, and T5's
                # adds its gradients in another order.
                run = step if name not in ("mixtral", "t5") else forward
                ours = run(compiled, batch)
                assert applied.report().never_fired == []
                eager = run(model, batch)
            assert_equal(ours["logits"], eager["logits"])
            # A float32 module's gradients would be off by 2^-9 if they had run in bfloat16.
            for key in ours:
                error = (ours[key] - eager[key]).norm() / eager[key].norm().clamp_min(1e-6)
                assert error < 2**-12, key


def test_op_rules_and_16_bit_weights_compile_too():
    model, batch = build("llama", layers=1)
    policy = rules("llama")
    policy["modules"].append({"match": "mlp", "autocast.cpu.ops": {"linear": "fp32"}})
    with mixprec.torch.apply(model.bfloat16().eval(), policy) as applied:
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        ours = logits(compiled, batch)
        assert applied.report().never_fired == []
        assert_equal(ours, logits(model, batch))


def test_compiled_code_is_never_stale():
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.ones(2, 4)
    compiled = torch.compile(model, fullgraph=True)
    dtypes = [compiled(x).dtype]
    for dtype in ["float16", "bfloat16", "float32"]:
        with mixprec.torch.apply(
            compiled, {**ENABLED, "modules": [{"match": "^0", "dtype": dtype}]}
        ):
            dtypes.append(compiled(x).dtype)
    dtypes.append(compiled(x).dtype)
    assert dtypes == [torch.float32, torch.float16, torch.bfloat16] + [torch.float32] * 2


def test_compiled_code_says_that_it_cannot_switch_flags():
    model = nn.Sequential(nn.Linear(4, 4))
    policy = {"fp32_precision": "tf32", "modules": [{"match": "0", "dtype": "float32"}]}
    with mixprec.torch.apply(model, policy) as applied:
        with pytest.warns(mixprec.PolicyWarning, match="compiled code cannot switch"):
            torch.compile(model, fullgraph=True, backend="eager")(torch.ones(4))
        assert "in compiled code" in str(applied.report())


def test_it_exports(subtests):
    for name in FLOAT32:
        model, batch = build(name, layers=1)
        with mixprec.torch.apply(model.eval(), rules(name)):
            expected = logits(model, batch)
            kinds = [False, True] if name == "llama" else [False]
            programs = [torch.export.export(model, (), batch, strict=one) for one in kinds]
        for program in programs:
            with subtests.test(name):
                assert_equal(logits(program.module(), batch), expected)


def test_copies_pickles_and_saved_models(shell, subtests):
    for name in FLOAT32:
        with subtests.test(name):
            model, batch = build(name)
            kind, keys = type(model), list(model.state_dict())
            plain = logits(model.eval(), batch)
            with BFLOAT16():
                expected = logits(by_hand(build(name)[0].eval(), name), batch)
            with mixprec.torch.apply(model, rules(name)):
                assert list(model.state_dict()) == keys
                torch.save(model, saved := io.BytesIO())
                copies = [copy.deepcopy(model)]
                model.save_pretrained(shell.folder / name)
            assert type(model) is kind
            copies.append(torch.load(io.BytesIO(saved.getvalue()), weights_only=False))
            for one in copies:
                assert_equal(logits(one, batch), expected)
                mixprec.torch.remove(one)
                assert_equal(logits(one, batch), plain)
            config = json.loads((shell.folder / name / "config.json").read_text())
            assert config["architectures"] == [kind.__name__]
            assert_equal(logits(kind.from_pretrained(shell.folder / name), batch), plain)
            names = shell.json(
                "modules",
                shell.write("p.json", rules(name)),
                "--names",
                shell.folder / name / "model.safetensors",
            )
            assert "float32" in [one["dtype"] for one in names["modules"].values()]


def test_two_ranks_train_under_ddp_and_compare_policies(shell):
    path = shell.write("policy.json", rules("llama"))
    script = f"{sys.executable} {__file__} $rank {path} {shell.folder}/store"
    both = f"rank=0; {script} & rank=1; {script}; second=$?; wait $! && exit $second"
    done = shell.run("sh", "-c", both, env={"GLOO_SOCKET_IFNAME": "lo"})
    difference = "modules.1 is lm_head: dtype=float16 on rank 0, but absent on rank 1"
    assert done.stdout.count(difference) == 2
    assert done.stdout.count("cuda.matmul is ieee on rank 0, but tf32 on rank 1") == 2
    assert done.stdout.count("rank 1: missing.json: cannot open") == 2


def run_rank(rank, path, store):
    warnings.simplefilter("error", mixprec.PolicyWarning)
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    mixprec.torch.check_ranks(path)
    own = [
        {"modules": [{"match": "lm_head", "dtype": "float16"}]},
        {"fp32_precision.cuda.matmul": "tf32"},
    ]
    for layers in [[path, own[rank]], [[path, "missing.json"][rank]]]:
        try:
            mixprec.torch.check_ranks(mixprec.Policy(*layers) if len(layers) > 1 else layers[0])
        except mixprec.Error as error:
            print(error, flush=True)

    def train(model, region):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        losses = []
        for _ in range(4):
            losses.append(step(model, batch_for("llama", seed=rank), region)["loss"])
            optimizer.step()
        assert losses[-1] < losses[0]
        return {name: weight.detach() for name, weight in model.named_parameters()}

    wrap = nn.parallel.DistributedDataParallel
    expected = train(wrap(by_hand(build("llama")[0], "llama")), BFLOAT16)
    model = wrap(build("llama")[0])
    with mixprec.torch.apply(model, path):
        assert differing(train(model, torch.enable_grad), expected) == []
    distributed.destroy_process_group()


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), *sys.argv[2:])
