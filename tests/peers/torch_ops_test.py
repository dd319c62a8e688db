"""Shows what has drifted between the built-in tables and the installed PyTorch."""

import unittest

import torch
from support import Case

# xla's table is registered by torch_xla, which is not a peer here.
DEVICES = ["cpu", "cuda", "xpu", "mps", "mtia", "maia"]


class TorchOpsTest(Case):
    def drift(self, device, settings=""):
        table = self.json(f"autocast --device {device} {settings}")["ops"]
        ours = {op for op, rule in table.items() if rule["policy"] != "unlisted"}
        names = torch._C._dispatch_get_registrations_for_dispatch_key(f"Autocast{device.upper()}")
        theirs = {name.removeprefix("aten::") for name in names if name.startswith("aten::")}
        return [
            f"{device}: only in PyTorch {torch.__version__}: {op}" for op in sorted(theirs - ours)
        ] + [f"{device}: only in mixprec: {op}" for op in sorted(ours - theirs)]

    def test_the_same_ops_are_listed(self):
        self.assertEqual([line for device in DEVICES for line in self.drift(device)], [])

    def test_drift_would_show(self):
        settings = (
            "--set autocast.cpu.ops.mm.default=unlisted --set autocast.cpu.ops.relu.default=fp32"
        )
        self.assertRegex("\n".join(self.drift("cpu", settings)), r"PyTorch.*: mm\n.*mixprec: relu$")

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
