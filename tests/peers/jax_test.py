"""JAX and the StableHLO verifier accept what mixprec emits."""

import re
import unittest

import jax
import jax.numpy as jnp
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir
from support import BUILD, Case

MODULE = """
func.func @dot(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {{
  %0 = "stablehlo.dot_general"(%a, %a) {{
    dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1],
                                           rhs_contracting_dimensions = [0]>,
    precision_config = [#stablehlo<precision {precision}>, #stablehlo<precision {precision}>]
    {algorithm}
  }} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}}"""


def parse(precision, algorithm):
    """Parsing runs the verifier."""
    text = MODULE.format(precision=precision, algorithm=algorithm and f", algorithm = {algorithm}")
    with mlir.make_ir_context():
        return str(ir.Module.parse(text))


class JaxTest(Case):
    def test_translations(self):
        rows = self.run_program(BUILD / "bin" / "print_translations").stdout.splitlines()
        self.assertEqual(len(rows), 10)
        for row in rows:
            name, jax_name, precision, algorithm, hlo_precision, attribute = row.split("\t")
            with self.subTest(name), jax.default_matmul_precision(jax_name):
                x = jnp.ones((2, 2))
                lowered = jax.jit(jnp.dot).trace(x, x).lower(lowering_platforms=("cuda",))
                ours = parse(hlo_precision, attribute)
                # The printed form drops the attribute's prefix.
                fields = attribute.removeprefix("#stablehlo.dot_algorithm")
                for text in [ours, lowered.as_text()]:
                    self.assertIn(fields or f"[{hlo_precision}, {hlo_precision}]", text)
                self.assertEqual(
                    jax.lax.Precision(jax_name if not attribute else "default").value,
                    int(precision),
                )
                if attribute:
                    # PrecisionConfig's field 2 is the algorithm, and the last thing in it.
                    hlo = lowered.compiler_ir("hlo")
                    self.assertIn(f"algorithm=dot_{jax_name.lower()}", hlo.as_hlo_text())
                    config = b"\x10" + bytes([int(algorithm)])
                    self.assertRegex(
                        hlo.as_serialized_hlo_module_proto(),
                        b"\x9a\x03.(\n\x02\0\0)?" + re.escape(config),
                    )

    def test_the_verifier_is_awake(self):
        row = self.run_program(BUILD / "bin" / "print_translations").stdout.splitlines()[6]
        with self.assertRaises(ir.MLIRError):
            parse(
                "DEFAULT", row.split("\t")[5].replace("component_count = 1", "component_count = 3")
            )

    def test_the_variable_takes_what_jax_takes(self):
        values = jax.config.meta["jax_default_matmul_precision"][2]["enum_values"]
        error = self.json("show", env={"JAX_DEFAULT_MATMUL_PRECISION": "?"}, code=1)["error"]
        self.assertEqual(set(error.split("one of: ")[1].split(", ")), set(values))

    def test_dtype_names(self):
        with mlir.make_ir_context():
            for name, row in self.json("dtypes").items():
                names = row["names"]
                self.assertEqual(str(ir.Type.parse(names["mlir"])), names["mlir"])
                if names["xla"]:
                    element = getattr(xla_client.PrimitiveType, names["xla"].upper(), None)
                    if element is None and name.startswith("float6"):
                        continue  # XLA gained these after JAX 0.9.
                    shape = xla_client.Shape.array_shape(element, ())
                    self.assertEqual(shape.numpy_dtype().name, name)


if __name__ == "__main__":
    unittest.main()
