"""`mixprec accuracy`: its figures, its recommendation and its .npy reader."""

import json
import math
import re
import struct

import pytest

VALUES = [[1.0009765625, -2.5, 0.333251953125], [7.0, 0.1998291015625, -3.140625]]
COLUMN = [[0.7998046875], [1.2001953125], [-0.0999755859375]]


def npy(rows, descr="<f4", fortran=False, shape=None, version=1):
    shape = (len(rows), len(rows[0])) if shape is None else shape
    header = f"{{'descr': {descr!r}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n".encode()
    values = [x for line in (zip(*rows, strict=True) if fortran else rows) for x in line]
    data = b""
    if values:
        data = struct.pack(
            f"{descr[0]}{len(values)}{ {'2': 'e', '4': 'f', '8': 'd'}[descr[2]] }", *values
        )
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + data


def measure(shell, lhs, rhs, words="", **options):
    shell.write("a.npy", lhs)
    shell.write("b.npy", rhs)
    return shell.json(f"accuracy --lhs a.npy --rhs b.npy {words}", **options)


def test_the_two_norms(shell):
    # bfloat16 keeps 1 and 2 of these, so the errors are 2^-10 and 2^-9; the third is exact.
    lhs = [[1 + 2**-10], [2 + 2**-9], [4.0]]
    out = measure(shell, npy(lhs), npy([[1.0]]))["algorithms"]
    rms = math.hypot(2**-10, 2**-9) / math.hypot(*(row[0] for row in lhs))
    assert out["bf16"]["rms_bits"] == pytest.approx(-math.log2(rms), abs=5e-8)
    assert out["bf16"]["worst_bits"] == pytest.approx(11, abs=5e-8)
    assert out["tf32"] == {"rms_bits": None, "worst_bits": None, "outcome": "exact"}


def test_the_reference_is_not_rounded(shell):
    out = measure(shell, npy([[1 + 2**-30]], "<f8"), npy([[1.0]]))["algorithms"]
    assert out["ieee"]["worst_bits"] == pytest.approx(30, abs=5e-8)


def test_seeded_matrices_have_the_known_bits(shell):
    out = shell.json("accuracy --size 96")
    assert out == shell.json("accuracy --size 96 --seed 1")
    assert out != shell.json("accuracy --size 96 --seed 2")
    for name, bits in {"bf16": 8.7, "tf32": 11.7, "bf16x3": 16.2}.items():
        assert out["algorithms"][name]["rms_bits"] == pytest.approx(bits, abs=0.15)
    triton = shell.json("accuracy --size 96 --split triton")["algorithms"]
    assert triton["bf16x3"]["rms_bits"] == pytest.approx(17.7, abs=0.15)
    assert "bf16x9" not in triton


def test_every_layout_gives_the_same_report(shell):
    expected = measure(shell, npy(VALUES), npy(COLUMN))
    assert expected["algorithms"]["bf16"]["outcome"] == "measured"
    for descr in ["<f2", ">f2", ">f4", "<f8", ">f8"]:
        for fortran, version in [(False, 3), (True, 2)]:
            lhs = npy(VALUES, descr, fortran, version=version)
            assert measure(shell, lhs, npy(COLUMN, descr, fortran)) == expected
    assert shell.json("accuracy --lhs - --rhs b.npy", input=npy(VALUES)) == expected


def test_the_cheapest_sufficient_algorithm_and_its_policy(shell, subtests):
    for words, expected in {
        "sm_80 --min-bits 8": "bf16",
        "sm_80 --min-bits 10": "tf32",
        "sm_80 --min-bits 14": "bf16x3",
        "sm_80 --min-bits 14 --backend cuda": "ieee",
        "sm_86 --min-bits 19": "ieee",
        "sm_70 --min-bits 8": "ieee",
        "tpu_v4 --min-bits 10": "bf16x3",
        "x86_amx_bf16 --min-bits 8": "bf16",
    }.items():
        with subtests.test(words):
            out = shell.json(f"accuracy --size 32 --hardware {words}")
            assert out["recommended"] == expected
            policy = shell.write("policy.json", out["policy"])
            tree = shell.json(f"show --hardware {words.split()[0]}", policy)["fp32_precision"]
            assert expected in [tree[n].get("effective") for n in tree if "matmul" in n]
    words = "accuracy --size 32 --hardware sm_80 --min-bits"
    vetoed = shell.json(f"{words} 10", env={"NVIDIA_TF32_OVERRIDE": "0"})
    assert vetoed["recommended"] == "bf16x3"
    assert re.search(r'(?s)█.*Recommended: tf32.*"matmul": "tf32"', shell.cli(f"{words} 10").stdout)
    assert shell.json(f"{words} 30", code=1)["recommended"] is None
    assert "no algorithm" in shell.cli(f"{words} 30", code=1).stderr


def test_data_that_is_not_finite(shell):
    lhs = npy([[math.nan, math.inf, 1e300]], "<f8")
    out = measure(shell, lhs, npy(COLUMN), "--min-bits 1", code=1)
    assert out["non_finite_inputs"] == {"nan": 1, "infinite": 1, "too_large_for_float32": 1}
    assert {entry["outcome"] for entry in out["algorithms"].values()} == {"not_finite"}
    zeros = measure(shell, npy([[0.0]]), npy([[0.0]]), "--hardware sm_80 --min-bits 40")
    assert zeros["recommended"] == "bf16"


def test_bad_files_are_refused_before_any_large_allocation(shell, subtests):
    for content, message in [
        (npy(VALUES)[:-1], "truncated"),
        (npy(VALUES)[:20], "truncated in its header"),
        (npy(VALUES) + b"x", "longer than its header"),
        (npy([], shape=(8000, 8000)), "truncated"),
        (npy([], shape=(10**6, 10**6)), "the limit is 67108864 elements"),
        (npy([], shape=(10**30, 2)), "too large"),
        (npy([], shape=(-1, 3)), "expected a size"),
        (npy([], shape=(0, 3)), "empty"),
        (npy(VALUES, shape=(6,)), "expected a matrix"),
        (npy([], "<i4", shape=(1, 1)), "expected float16, float32 or float64"),
        (npy([], "|O", shape=(1, 1)), "expected float16"),
        (npy([], [("x", "<f4")], shape=(1, 1)), "structured"),
        (npy(COLUMN), "3 x 1 by 3 x 1"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "header is too long"),
        (b"PK\x03\x04", ".npz"),
        (b"1,2\n3,4\n", "not a .npy file"),
    ]:
        with subtests.test(message):
            assert message in measure(shell, content, npy(COLUMN), code=1)["error"]
    tall, wide = npy([[1.0]] * 100_000), npy([[1.0] * 100_000])
    assert "too large" in measure(shell, tall, wide, code=1)["error"]
    shell.write("b.npy", npy(COLUMN))
    piped = shell.cli("accuracy --lhs - --rhs b.npy", input=npy([], shape=(2 * 10**7, 3)), code=1)
    assert "truncated" in piped.stderr


def test_arrays_and_weights_as_people_store_them(shell):
    rows, weight = [[1.5, -2.0], [0.25, 3.0], [1.0, 7.0], [0.5, 0.5]], [[1.1, 2.3], [0.7, 1.9]]
    expected = measure(shell, npy(rows), npy(weight))
    assert measure(shell, npy(rows, shape=(2, 2, 2)), npy(weight)) == expected
    wide = npy([[0.1, 0.2, 0.3, 0.4]])
    shuffled = npy([rows[i] for i in (0, 2, 1, 3)], fortran=True, shape=(2, 2, 2))
    assert measure(shell, wide, shuffled) == measure(shell, wide, npy(rows))
    transposed = npy([*zip(*weight, strict=True)])
    assert measure(shell, npy(rows), transposed, "--transpose-rhs") == expected
    assert "--transpose-rhs" in measure(shell, npy(rows), npy(rows), code=1)["error"]

    bfloat16 = b"".join(struct.pack("<f", x)[2:] for row in rows for x in row)
    saved = npy([], "<V2", shape=(4, 2)) + bfloat16
    assert measure(shell, saved, npy(weight)) == expected
    e4m3 = npy([], "<V1", shape=(4, 2)) + bytes.fromhex("3cc02844384e3030")
    assert "--lhs-dtype" in measure(shell, e4m3, npy(weight), code=1)["error"]
    assert measure(shell, e4m3, npy(weight), "--lhs-dtype float8_e4m3fn") == expected

    header = {
        "bias": {"dtype": "I8", "shape": [3], "data_offsets": [0, 3]},
        "fc.weight": {"dtype": "BF16", "shape": [4, 2], "data_offsets": [3, 19]},
    }
    text = json.dumps(header).encode()
    whole = struct.pack("<Q", len(text)) + text + b"abc" + bfloat16
    command = "accuracy --lhs m.safetensors --rhs b.npy"
    shell.write("m.safetensors", whole)
    assert shell.json(command + " --lhs-tensor fc.weight") == expected
    shell.write("m.safetensors", whole[:-1])
    for words, message in [
        ("", "name a tensor with --lhs-tensor"),
        (" --lhs-tensor fc.weigth", 'did you mean "fc.weight"'),
        (" --lhs-tensor bias", 'dtype is "I8"'),
        (" --lhs-tensor fc.weight", "truncated"),
    ]:
        assert message in shell.json(command + words, code=1)["error"]
