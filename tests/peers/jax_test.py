"""JAX and the StableHLO verifier accept what mixprec emits."""

import re

import jax
import jax.numpy as jnp
import pytest
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir
from support import BUILD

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


def test_translations(shell, subtests):
    rows = shell.run(BUILD / "bin" / "print_translations").stdout.splitlines()
    assert len(rows) == 10
    for row in rows:
        name, jax_name, precision, algorithm, hlo_precision, attribute = row.split("\t")
        with subtests.test(name), jax.default_matmul_precision(jax_name):
            x = jnp.ones((2, 2))
            lowered = jax.jit(jnp.dot).trace(x, x).lower(lowering_platforms=("cuda",))
            ours = parse(hlo_precision, attribute)
            # The printed form drops the attribute's prefix.
            fields = attribute.removeprefix("#stablehlo.dot_algorithm")
            for text in [ours, lowered.as_text()]:
                assert (fields or f"[{hlo_precision}, {hlo_precision}]") in text
            assert jax.lax.Precision(jax_name if not attribute else "default").value == int(
                precision
            )
            if attribute:
                # PrecisionConfig's field 2 is the algorithm, and the last thing in it.
                hlo = lowered.compiler_ir("hlo")
                assert f"algorithm=dot_{jax_name.lower()}" in hlo.as_hlo_text()
                config = b"\x10" + bytes([int(algorithm)])
                assert re.search(
                    b"\x9a\x03.(\n\x02\0\0)?" + re.escape(config),
                    hlo.as_serialized_hlo_module_proto(),
                )


def test_the_verifier_is_awake(shell):
    row = shell.run(BUILD / "bin" / "print_translations").stdout.splitlines()[6]
    with pytest.raises(ir.MLIRError):
        parse("DEFAULT", row.split("\t")[5].replace("component_count = 1", "component_count = 3"))


def test_the_variable_takes_what_jax_takes(shell):
    values = jax.config.meta["jax_default_matmul_precision"][2]["enum_values"]
    error = shell.json("show", env={"JAX_DEFAULT_MATMUL_PRECISION": "?"}, code=1)["error"]
    assert set(error.split("one of: ")[1].split(", ")) == set(values)


def test_dtype_names(shell):
    with mlir.make_ir_context():
        for name, row in shell.json("dtypes").items():
            names = row["names"]
            assert str(ir.Type.parse(names["mlir"])) == names["mlir"]
            if names["xla"]:
                element = getattr(xla_client.PrimitiveType, names["xla"].upper())
                shape = xla_client.Shape.array_shape(element, ())
                assert shape.numpy_dtype().name == name
