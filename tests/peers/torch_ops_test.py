"""Shows what has drifted between the built-in tables and the installed PyTorch."""

import unittest

import record_ops
import torch
from support import Case


class TorchOpsTest(Case):
    @classmethod
    def setUpClass(cls):
        cls.observed = record_ops.observed()

    def drift(self, device, settings=""):
        table = self.json(f"autocast --device {device} {settings}")["ops"]
        ours = {op: rule["policy"] for op, rule in table.items()}
        both = {
            op: [side.get(op, "unlisted") for side in (self.observed[device], ours)]
            for op in sorted({*ours, *self.observed[device]})
        }
        return [
            f"{device}: {op} is {a} in PyTorch, and {b} in mixprec"
            for op, (a, b) in both.items()
            if a != b
        ]

    def test_every_op_has_the_same_policy(self):
        lines = [line for device in self.observed for line in self.drift(device)]
        self.assertEqual(lines, [], "./dev record takes PyTorch's side")

    def test_drift_would_show(self):
        changes = {"bmm": "fp32", "mm": "unlisted", "relu": "fp32"}
        settings = " ".join(
            f"--set autocast.cuda.ops.{op}.default={to}" for op, to in changes.items()
        )
        self.assertEqual([line.split()[1] for line in self.drift("cuda", settings)], [*changes])

    def test_a_familys_rule_skips_every_out_overload(self):
        writers = [
            f"{schema.name}.{schema.overload_name}".removeprefix("aten::")
            for schema in torch._C._jit_get_all_schemas()
            if schema.name.startswith("aten::") and any(arg.is_out for arg in schema.arguments)
        ]
        self.assertGreater(len(writers), 1000)
        for op in writers:
            if "out" not in op.split(".")[1].split("_"):
                rule = f"--set autocast.cpu.ops.{op.split('.')[0]}=banned"
                self.assertEqual(
                    self.json(f"autocast --device cpu --op {op} {rule}")["policy"], "unlisted"
                )

    def test_no_real_op_is_taken_for_an_unknown_one(self):
        names = torch._C._dispatch_get_all_op_names()
        ops = {name: "fp32" for name in names if name.startswith("aten::")}
        self.assertGreater(len(ops), 2000)
        out = self.json("check", self.write("all.json", {"autocast": {"cpu": {"ops": ops}}}))
        self.assertEqual([line for line in out["warnings"] if "is known" in line], [])

    def test_dtype_names_exist(self):
        for name, row in self.json("dtypes").items():
            self.assertEqual(
                hasattr(torch, row["names"]["torch"] or name), bool(row["names"]["torch"]), name
            )

    def test_saturation_is_pytorchs(self):
        values = torch.tensor([447.0, 464.0, 465.0, -1e9, float("inf"), float("nan")])
        codes = values.to(torch.float8_e4m3fn).view(torch.uint8).tolist()
        ours = self.json("round --dtype float8_e4m3fn --saturate --", *map(str, values.tolist()))
        self.assertEqual([row["bits"] for row in ours], codes)


if __name__ == "__main__":
    unittest.main()
