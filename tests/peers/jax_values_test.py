"""A governed JAX function computes as PyTorch's autocast does."""

import random
import sys

import exports
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import nnx
from jax import lax
from mixprec.jax import autocast
from onnx_models import BFLOAT16, FLOAT16, error, normal
from torch import nn


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def found(primitive, function, *args):
    return [
        x for x in equations(jax.make_jaxpr(function)(*args).jaxpr) if x.primitive.name == primitive
    ]


class TorchBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(32, eps=1e-6)
        self.qkv, self.out, self.up, self.down = (nn.Linear(32, n) for n in (96, 32, 32, 32))

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        x = x + self.out((q @ k.T / 4).softmax(-1) @ v)
        return x + self.down(nn.functional.silu(self.up(x)))


class TorchNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.head = nn.ModuleList([TorchBlock() for _ in range(3)]), nn.Linear(32, 32)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


def twin(linear):
    layer = nnx.Linear(linear.in_features, linear.out_features, rngs=nnx.Rngs(0))
    layer.kernel[...], layer.bias[...] = (
        jnp.asarray(x.detach().numpy()) for x in (linear.weight.T, linear.bias)
    )
    return layer


class FlaxBlock(nnx.Module):
    def __init__(self, block):
        self.norm = nnx.LayerNorm(32, rngs=nnx.Rngs(0))
        self.qkv, self.out, self.up, self.down = map(
            twin, (block.qkv, block.out, block.up, block.down)
        )

    def __call__(self, x):
        q, k, v = jnp.split(self.qkv(self.norm(x)), 3, -1)
        x = x + self.out(jax.nn.softmax(q @ k.T / 4) @ v)
        return x + self.down(jax.nn.silu(self.up(x)))


class FlaxNet(nnx.Module):
    def __init__(self, net):
        self.layers, self.head = nnx.List(map(FlaxBlock, net.layers)), twin(net.head)

    def __call__(self, x):
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


@pytest.mark.filterwarnings("ignore::mixprec.PolicyWarning")  # Some random rules never win.
def test_a_model_in_both_frameworks_under_random_files():
    torch.manual_seed(1)
    model, x, draw, ratios = TorchNet(), normal(24, 32), random.Random(1), []
    ours = FlaxNet(model)
    exact = ours(x)
    assert error(exact, model(torch.from_numpy(x)).detach()) < 1e-5
    for _ in range(12):
        policy = exports.random_file(draw, model, ["float16", "bfloat16"])
        dtypes, theirs = exports.in_torch(model, {"x": torch.from_numpy(x)}, policy)
        traced = jax.make_jaxpr(autocast(ours, policy))(x)
        products = [x for x in equations(traced.jaxpr) if x.primitive.name == "dot_general"]
        assert [one.invars[1].aval.dtype.name for one in products] == dtypes, policy
        # Op by op, since XLA's CPU compiler may keep more digits between fused ops.
        (got,) = jax.core.eval_jaxpr(traced.jaxpr, traced.consts, x)
        assert error(got, exact) <= 1.5 * theirs + 1e-5, policy
        ratios.append(error(got, exact) / max(theirs, 1e-5))
    print(f"the error is {min(ratios):.2f} to {max(ratios):.2f} of PyTorch's")


def test_small_steps_are_not_lost(subtests):
    x, target, a = normal(16, 8), normal(16, 8), normal(8, 8) / 3

    def loss(w):
        return jnp.mean((x @ w - target) ** 2)

    def descend(w):
        w = w - 1e-4 * jax.grad(loss)(w)
        return w, loss(w)

    def euler(y):
        for _ in range(5):
            y = y + 0.005 * jnp.tanh(y @ a)
        return y, None

    def accumulate(total):
        return total + jnp.asarray(x[0]) @ (a / 1000), None

    for step, start in (descend, 1 + normal(8, 8) / 10), (euler, 4 + x), (accumulate, 4 + x[0]):
        with subtests.test(step.__name__):
            got, exact = (jax.jit(f)(start)[0] - start for f in (autocast(step, BFLOAT16), step))
            assert 1e-4 < error(got, exact) < 0.02


def test_a_gradient_that_sums_many_terms(subtests):
    ids = jnp.zeros(4096, int)
    for name, spread in {
        "gather": lambda table: table[ids],
        "broadcast": lambda table: jnp.broadcast_to(table[0], (4096, 1)),
        "tile": lambda table: jnp.tile(table[:1], (4096, 1)),
    }.items():
        with subtests.test(name):
            f = autocast(lambda table, spread=spread: (spread(table) @ table[1:]).sum(), {})
            assert jax.grad(f)(jnp.ones((2, 1)))[0, 0] == 4096


def test_a_fill_value_stays_finite():
    def f(x):
        return (x @ x).at[jnp.array([0, 9])].get(mode="fill", fill_value=-1e9) @ (x / 1e6)

    assert jnp.isfinite(autocast(f, FLOAT16)(jnp.eye(2))).all()


def test_angles_are_exact(subtests):
    positions, rates = jnp.arange(4096.0), 1e4 ** -jnp.linspace(0, 1, 4)

    def outer(p, r):
        return jnp.einsum("i,j->ij", p, r)

    for name, f in {
        "scaled": lambda p, r: jnp.sin(outer(p, r) / 2),
        "summed": lambda p, r: jnp.cos(outer(p, r) + outer(p[::-1], r)),
        "complex": lambda p, r: jnp.exp(1j * outer(p, r)).imag,
        "sine in remat": lambda p, r: jax.checkpoint(jnp.sin)(outer(p, r)),
        "product in remat": lambda p, r: jnp.sin(jax.checkpoint(outer)(p, r)),
        "scan": lambda p, r: lax.map(jnp.sin, outer(p, r)),
        "cond": lambda p, r: lax.cond(p[1] > 0, jnp.sin, jnp.cos, outer(p, r)),
    }.items():
        with subtests.test(name):
            assert error(autocast(f, {})(positions, rates), f(positions, rates)) < 1e-6


def test_logits_and_dtypes_that_the_code_asks_for():
    q, k, v = normal(3, 2, 16, 2, 32)
    got = autocast(jax.nn.dot_product_attention, FLOAT16)(60 * q, 60 * k, v)
    assert error(got, jax.nn.dot_product_attention(60 * q, 60 * k, v)) < 0.1

    def in_float32(x):
        half = x.astype(jnp.float16)
        return jnp.dot(half, half, preferred_element_type=jnp.float32)

    assert autocast(in_float32, FLOAT16)(jnp.full((1, 1), 300.0)) == 90000
    square = autocast(lambda x: lax.mul(x @ x, x @ x, out_dtype=jnp.float32), FLOAT16)
    assert square(jnp.full((1, 1), 20.0)) == 160000


def test_a_function_with_a_custom_derivative_costs_no_casts():
    x = jnp.asarray(normal(4, 4))

    def net(act):
        return lambda w, x: (act(act(act(x @ w) @ w) @ w) @ w).sum()

    for act in jax.nn.relu, jax.checkpoint(jax.nn.relu6):
        assert len(found("convert_element_type", autocast(net(act), {}), x, x)) == 3
        got, exact = (jax.grad(f)(x, x) for f in (autocast(net(act), FLOAT16), net(act)))
        assert 0 < error(got, exact) < 5e-3


@pytest.mark.parametrize("flag", ["jax_remat3", "jax_custom_vjp3", "jax_custom_jvp3", "jax_scan3"])
def test_the_coming_forms_of_jaxs_transforms(flag):
    @jax.custom_vjp
    def square(x):
        return x @ x

    square.defvjp(lambda x: (x @ x, x), lambda x, g: (2 * g @ x.T,))

    def f(x):
        x = jax.checkpoint(lambda x: jax.nn.relu(x @ x))(square(x))
        return lax.scan(lambda c, _: (c @ x, None), x, length=2)[0].sum()

    x = jnp.asarray(np.abs(normal(4, 4)) / 4)
    jax.config.update(flag, True)
    try:
        dots = found("dot_general", autocast(f, {}), x)
        assert [one.outvars[0].aval.dtype.name for one in dots] == ["bfloat16"] * 3
        if flag != "jax_scan3":  # That has no gradient yet.
            assert 0 < error(jax.grad(autocast(f, {}))(x), jax.grad(f)(x)) < 0.1
    finally:
        jax.config.update(flag, False)


def test_a_mesh(shell):
    script = """import jax, jax.numpy as jnp, mixprec.jax
jax.config.update("jax_num_cpu_devices", 2)
w, x, P = jnp.full((4, 4), 1.001), jnp.ones((2, 4)), jax.P
for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
    with jax.set_mesh(jax.make_mesh((2,), ("d",), (kind,))):
        f = jax.shard_map(lambda w, x: x @ w, in_specs=(P(), P("d")), out_specs=P("d"))
        given = jax.device_put((w, x), (P(), P("d")))
        for policy in {}, {"dtype": "float32", "fp32_precision": "tf32"}:
            loss = mixprec.jax.autocast(lambda w, x: f(w, x).sum(), policy, hardware="sm_90")
            print(f"{jax.jit(jax.value_and_grad(loss))(*given)[0]:.2f}")"""
    assert shell.run(sys.executable, "-c", script).stdout.split() == ["32.00", "32.03"] * 2
