"""`mixprec accuracy`: its figures, its recommendation and its .npy reader."""

import json
import math
import struct
import unittest

from support import Case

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


class AccuracyTest(Case):
    def measure(self, lhs, rhs, words="", **options):
        self.write("a.npy", lhs)
        self.write("b.npy", rhs)
        return self.json(f"accuracy --lhs a.npy --rhs b.npy {words}", **options)

    def test_the_two_norms(self):
        # bfloat16 keeps 1 and 2 of these, so the errors are 2^-10 and 2^-9; the third is exact.
        lhs = [[1 + 2**-10], [2 + 2**-9], [4.0]]
        out = self.measure(npy(lhs), npy([[1.0]]))["algorithms"]
        rms = math.hypot(2**-10, 2**-9) / math.hypot(*(row[0] for row in lhs))
        self.assertAlmostEqual(out["bf16"]["rms_bits"], -math.log2(rms))
        self.assertAlmostEqual(out["bf16"]["worst_bits"], 11)
        self.assertEqual(out["tf32"], {"rms_bits": None, "worst_bits": None, "outcome": "exact"})

    def test_the_reference_is_not_rounded(self):
        out = self.measure(npy([[1 + 2**-30]], "<f8"), npy([[1.0]]))["algorithms"]
        self.assertAlmostEqual(out["ieee"]["worst_bits"], 30)

    def test_seeded_matrices_have_the_known_bits(self):
        out = self.json("accuracy --size 96")
        self.assertEqual(out, self.json("accuracy --size 96 --seed 1"))
        self.assertNotEqual(out, self.json("accuracy --size 96 --seed 2"))
        for name, bits in {"bf16": 8.7, "tf32": 11.7, "bf16x3": 16.2}.items():
            self.assertAlmostEqual(out["algorithms"][name]["rms_bits"], bits, delta=0.15)
        triton = self.json("accuracy --size 96 --split triton")["algorithms"]
        self.assertAlmostEqual(triton["bf16x3"]["rms_bits"], 17.7, delta=0.15)
        self.assertNotIn("bf16x9", triton)

    def test_every_layout_gives_the_same_report(self):
        expected = self.measure(npy(VALUES), npy(COLUMN))
        self.assertEqual(expected["algorithms"]["bf16"]["outcome"], "measured")
        for descr in ["<f2", ">f2", ">f4", "<f8", ">f8"]:
            for fortran, version in [(False, 3), (True, 2)]:
                lhs = npy(VALUES, descr, fortran, version=version)
                self.assertEqual(self.measure(lhs, npy(COLUMN, descr, fortran)), expected)
        self.assertEqual(self.json("accuracy --lhs - --rhs b.npy", input=npy(VALUES)), expected)

    def test_the_cheapest_sufficient_algorithm_and_its_policy(self):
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
            with self.subTest(words):
                out = self.json(f"accuracy --size 32 --hardware {words}")
                self.assertEqual(out["recommended"], expected)
                policy = self.write("policy.json", out["policy"])
                tree = self.json(f"show --hardware {words.split()[0]}", policy)["fp32_precision"]
                self.assertIn(expected, [tree[n].get("effective") for n in tree if "matmul" in n])
        words = "accuracy --size 32 --hardware sm_80 --min-bits"
        vetoed = self.json(f"{words} 10", env={"NVIDIA_TF32_OVERRIDE": "0"})
        self.assertEqual(vetoed["recommended"], "bf16x3")
        self.assertRegex(
            self.cli(f"{words} 10").stdout, r'(?s)█.*Recommended: tf32.*"matmul": "tf32"'
        )
        self.assertIsNone(self.json(f"{words} 30", code=1)["recommended"])
        self.assertIn("no algorithm", self.cli(f"{words} 30", code=1).stderr)

    def test_data_that_is_not_finite(self):
        lhs = npy([[math.nan, math.inf, 1e300]], "<f8")
        out = self.measure(lhs, npy(COLUMN), "--min-bits 1", code=1)
        self.assertEqual(
            out["non_finite_inputs"], {"nan": 1, "infinite": 1, "too_large_for_float32": 1}
        )
        self.assertEqual({entry["outcome"] for entry in out["algorithms"].values()}, {"not_finite"})
        zeros = self.measure(npy([[0.0]]), npy([[0.0]]), "--hardware sm_80 --min-bits 40")
        self.assertEqual(zeros["recommended"], "bf16")

    def test_bad_files_are_refused_before_any_large_allocation(self):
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
            with self.subTest(message):
                self.assertIn(message, self.measure(content, npy(COLUMN), code=1)["error"])
        tall, wide = npy([[1.0]] * 100_000), npy([[1.0] * 100_000])
        self.assertIn("too large", self.measure(tall, wide, code=1)["error"])
        self.write("b.npy", npy(COLUMN))
        piped = self.cli(
            "accuracy --lhs - --rhs b.npy", input=npy([], shape=(2 * 10**7, 3)), code=1
        )
        self.assertIn("truncated", piped.stderr)

    def test_arrays_and_weights_as_people_store_them(self):
        rows, weight = [[1.5, -2.0], [0.25, 3.0], [1.0, 7.0], [0.5, 0.5]], [[1.1, 2.3], [0.7, 1.9]]
        expected = self.measure(npy(rows), npy(weight))
        self.assertEqual(self.measure(npy(rows, shape=(2, 2, 2)), npy(weight)), expected)
        wide = npy([[0.1, 0.2, 0.3, 0.4]])
        shuffled = npy([rows[i] for i in (0, 2, 1, 3)], fortran=True, shape=(2, 2, 2))
        self.assertEqual(self.measure(wide, shuffled), self.measure(wide, npy(rows)))
        transposed = npy([*zip(*weight, strict=True)])
        self.assertEqual(self.measure(npy(rows), transposed, "--transpose-rhs"), expected)
        self.assertIn("--transpose-rhs", self.measure(npy(rows), npy(rows), code=1)["error"])

        bfloat16 = b"".join(struct.pack("<f", x)[2:] for row in rows for x in row)
        saved = npy([], "<V2", shape=(4, 2)) + bfloat16
        self.assertEqual(self.measure(saved, npy(weight)), expected)
        e4m3 = npy([], "<V1", shape=(4, 2)) + bytes.fromhex("3cc02844384e3030")
        self.assertIn("--lhs-dtype", self.measure(e4m3, npy(weight), code=1)["error"])
        self.assertEqual(self.measure(e4m3, npy(weight), "--lhs-dtype float8_e4m3fn"), expected)

        header = {
            "bias": {"dtype": "I8", "shape": [3], "data_offsets": [0, 3]},
            "fc.weight": {"dtype": "BF16", "shape": [4, 2], "data_offsets": [3, 19]},
        }
        text = json.dumps(header).encode()
        whole = struct.pack("<Q", len(text)) + text + b"abc" + bfloat16
        command = "accuracy --lhs m.safetensors --rhs b.npy"
        self.write("m.safetensors", whole)
        self.assertEqual(self.json(command + " --lhs-tensor fc.weight"), expected)
        self.write("m.safetensors", whole[:-1])
        for words, message in [
            ("", "name a tensor with --lhs-tensor"),
            (" --lhs-tensor fc.weigth", 'did you mean "fc.weight"'),
            (" --lhs-tensor bias", 'dtype is "I8"'),
            (" --lhs-tensor fc.weight", "truncated"),
        ]:
            self.assertIn(message, self.json(command + words, code=1)["error"])


if __name__ == "__main__":
    unittest.main()
