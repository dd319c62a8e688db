"""Policies on JAX functions and on a flax transformer."""

import re
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import mixprec
import numpy as np
import pytest
from jax import lax
from jax.experimental.xla_metadata import xla_metadata_call
from jax.extend.core import Primitive
from mixprec.jax import autocast, fp32_precision
from support import POLICIES

X = jnp.asarray(np.random.default_rng(1).standard_normal((8, 8), np.float32) / 3)
TOKENS = X.reshape(2, 4, 8)


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Conv(16, 3)(x)
        x += nn.MultiHeadAttention(2, name="attention")(nn.LayerNorm()(x))
        x += nn.Dense(16)(nn.gelu(nn.Dense(32)(nn.RMSNorm()(x))))
        return nn.Dense(8, name="lm_head")(x)


def lowered(function, *args, platform="cuda"):
    return jax.jit(function).trace(*args).lower(lowering_platforms=(platform,)).as_text()


def results(text, op):
    """The element type that each such op gives."""
    return re.findall(rf"stablehlo\.{op}\b.*[x<](\w?f\d\d)>$", text, re.M)


def operands(text, op):
    """That of the second operand of each."""
    return re.findall(rf"stablehlo\.{op}\b.*[x<](\w?f\d\d)>\) ->", text)


def error(got, exact):
    return float(jnp.linalg.norm(got - exact) / jnp.linalg.norm(exact))


@pytest.fixture(scope="module")
def params():
    return jax.jit(Block().init)(jax.random.key(0), TOKENS)


def test_a_block_trains_with_bfloat16_dots(params):
    model = autocast(Block().apply, {})

    @jax.jit
    def step(params):
        loss, grads = jax.value_and_grad(lambda p: ((model(p, TOKENS) - TOKENS) ** 2).mean())(
            params
        )
        return loss, jax.tree.map(lambda p, g: p - 0.05 * g, params, grads)

    # The attention's logits are float32, and so is their gradient, which two dots take.
    dtypes = operands(lowered(step, params), "(?:dot_general|convolution)")
    assert len(dtypes) - 2 <= dtypes.count("bf16") > 20
    first, params = step(params)
    for _ in range(60):
        last, params = step(params)
    assert last < first / 10
    assert {str(x.dtype) for x in jax.tree.leaves((last, params))} == {"float32"}


def test_one_file_keeps_the_head_and_softmax_wide(params):
    text = lowered(autocast(Block().apply, POLICIES / "portable.json"), params, TOKENS)
    assert operands(text, "dot_general") == ["bf16"] * 8 + ["f32"]
    assert {*results(text, "(?:exponential|rsqrt)")} == {"f32"}


def test_lowerings_carry_the_precision(params):
    policy = {
        "fp32_precision": {"xla": "bf16x3"},
        "modules": [{"match": "lm_head", "fp32_precision": "bf16x6"}],
    }
    model = fp32_precision(Block().apply, policy)
    for platform in ("cuda", "tpu"):
        text = lowered(model, params, TOKENS, platform=platform)
        assert re.findall(r"num_primitive_operations = (\d)", text) == ["3"] * 8 + ["6"]
        assert re.search("convolution.*precision HIGH", text)
        assert {*results(text, "dot_general")} == {"f32"}


def test_every_primitive_is_classified():
    modules = [vars(x) for name, x in sys.modules.items() if name.startswith("jax.")]
    names = {x.name for module in modules for x in module.values() if type(x) is Primitive}
    assert len(names) > 170
    assert [n for n in names if mixprec._core.op_facts(f"jax::{n}") is None] == []


def test_control_flow_and_derivatives(subtests):
    @jax.custom_vjp
    def by_vjp(x):
        return x @ x

    @jax.custom_jvp
    def by_jvp(x):
        return x @ x

    by_vjp.defvjp(lambda x: (x @ x, x), lambda x, g: (2 * g @ x.T,))
    by_jvp.defjvp(lambda xs, ts: (xs[0] @ xs[0], 3 * ts[0] @ xs[0]))
    for name, f in {
        "jit": jax.jit(lambda x: jax.nn.relu(x @ X)),
        "vmap": jax.vmap(lambda row: row @ X),
        "scan": lambda x: lax.scan(lambda c, _: (jnp.tanh(c @ x), c), x, length=2)[0],
        "cond": lambda x: lax.cond(x[0, 0] > 0, lambda y: y @ y, jnp.sin, x),
        "while": lambda x: lax.while_loop(
            lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] @ x), (0, x)
        )[1],
        "remat": jax.checkpoint(lambda x: jnp.tanh(x @ x)),
        "metadata": xla_metadata_call(lambda x: jnp.tanh(x @ x), note="kept"),
        "vjp": by_vjp,
        "jvp": by_jvp,
    }.items():
        ways = [jax.jit, lambda g: lambda x: jax.vmap(g)(x[None])]
        ways += [lambda g: jax.grad(lambda x: (g(x) * X).sum())] * (name != "while")
        for way in ways:
            for governed in (way(autocast(f, {})), autocast(way(f), {})):
                with subtests.test(name):
                    assert {*results(lowered(governed, X), "dot_general")} == {"bf16"}
            got = jax.jit(way(autocast(f, {})))(X)
            assert got.dtype == jnp.float32
            assert 1e-4 < error(got, jax.jit(way(f))(X)) < 0.02, name


def test_a_norm_near_500_in_float16():
    def norm(x):
        h = x @ jnp.eye(8)
        return (h * lax.rsqrt(jnp.mean(h * h, -1, keepdims=True) + 1e-6)) @ X

    float16 = {"autocast": {"xla": {"dtype": "float16"}}}
    assert error(autocast(norm, float16)(X + 500), norm(X + 500)) < 2e-3


def test_no_stale_code_and_plain_values():
    inner = jax.jit(lambda x: x @ x)

    def f(x, label):
        return {"y": inner(x), "label": label, "own": jnp.dot(x, x, precision="highest")}

    wide = {"modules": [{"match": "**", "dtype": "float32"}]}
    for policy, is_exact in [({}, False), (wide, True), ({}, False)]:
        got = autocast(f, policy)(X, label="text")
        assert (got["label"], error(got["y"], X @ X) < 1e-6) == ("text", is_exact)
        assert error(got["own"], X @ X) < 1e-6
    assert error(inner(X), X @ X) < 1e-6


def test_an_algorithm_that_the_chip_lacks():
    f = fp32_precision(lambda x: x @ x, {"fp32_precision": "tf32"})
    assert "precision_type = tf32" in lowered(f, X)
    assert error(jax.grad(lambda x: f(x).sum())(X), jax.grad(lambda x: (x @ x).sum())(X)) < 1e-6
    f = fp32_precision(lambda x: x @ x, {"fp32_precision": "tf32"}, hardware="tpu_v5e")
    assert "num_primitive_operations = 3" in lowered(f, X, platform="tpu")


def test_a_dead_pattern_is_a_warning():
    with pytest.warns(mixprec.PolicyWarning, match="matches no module"):
        autocast(jnp.sin, {"modules": [{"match": "absent", "dtype": "float32"}]})(X)
