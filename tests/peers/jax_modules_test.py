"""The modules of flax and equinox: their names, and their state."""

import dataclasses
import functools

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import mixprec
import optax
import pytest
from flax import nnx
from jax_values_test import found
from mixprec.jax import autocast

pytestmark = pytest.mark.filterwarnings("error::mixprec.PolicyWarning")
X, KEY = jnp.ones(4), jax.random.key(0)


def plain(layer, x):
    return layer(x)


class LinenBlock(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(4, name="wi_1")(nn.Dense(4, name="wi_0")(x))


class LinenNet(nn.Module):
    block: type = LinenBlock

    def setup(self):
        self.layers, self.head = [self.block(), self.block()], nn.Dense(4)

    def __call__(self, x):
        return self.head(self.layers[1](self.layers[0](x)))


class NnxBlock(nnx.Module):
    def __init__(self):
        self.wi_0, self.wi_1 = (nnx.Linear(4, 4, rngs=nnx.Rngs(0)) for _ in range(2))

    def __call__(self, x):
        return self.wi_1(self.wi_0(x))


class NnxNet(nnx.Module):
    def __init__(self, call):
        self.layers, self.call = nnx.List([NnxBlock(), NnxBlock()]), call
        self.head = nnx.Linear(4, 4, rngs=nnx.Rngs(0))

    def __call__(self, x):
        for layer in self.layers:
            x = self.call(layer, x)
        return self.head(x)


def eqx_linear():
    return eqx.nn.Linear(4, 4, key=KEY)


class EqxBlock(eqx.Module):
    wi_0: eqx.Module = eqx.field(default_factory=eqx_linear)
    wi_1: eqx.Module = eqx.field(default_factory=eqx_linear)

    def __call__(self, x):
        return self.wi_1(self.wi_0(x))


class EqxNet(eqx.Module):
    call: object = eqx.field(static=True)
    layers: list = eqx.field(default_factory=lambda: [EqxBlock(), EqxBlock()])
    head: eqx.Module = eqx.field(default_factory=eqx_linear)

    def __call__(self, x):
        for layer in self.layers:
            x = self.call(layer, x)
        return self.head(x)


def linen(block):
    model = LinenNet(block)
    return functools.partial(model.apply, model.init(KEY, X))


MODELS = {
    "linen": lambda: linen(LinenBlock),
    "linen remat": lambda: linen(nn.remat(LinenBlock)),
    "linen jit": lambda: linen(nn.jit(LinenBlock)),
    "nnx": lambda: NnxNet(plain),
    "nnx remat": lambda: NnxNet(nnx.remat(plain)),
    "nnx jit": lambda: NnxNet(nnx.jit(plain)),
    "equinox": lambda: EqxNet(plain),
    "equinox remat": lambda: EqxNet(lambda layer, x: eqx.filter_checkpoint(layer)(x)),
    "equinox jit": lambda: EqxNet(eqx.filter_jit(plain)),
}


def wide_products(function, pattern, *args):
    """Their positions."""
    policy = {"modules": [{"match": pattern, "dtype": "float32"}]}
    own = nnx.clone if isinstance(function, nnx.Module) else lambda x: x  # Of found()'s trace.
    dots = found("dot_general", lambda *xs: autocast(own(function), policy)(*xs), *args)
    return [i for i, one in enumerate(dots) if one.invars[0].aval.dtype == jnp.float32]


@pytest.mark.parametrize("name", MODELS)
def test_one_file_names_them_all(name):
    model = MODELS[name]()
    model(X)  # This fills JAX's caches with code that has no names.
    for pattern, expected in {"layers.0": [0, 1], "^layers.{-1}.wi_0": [2], "^head": [4]}.items():
        assert wide_products(model, pattern, X) == expected, pattern
    with pytest.warns(mixprec.PolicyWarning, match="matches no module"):
        assert wide_products(model, "layers.2", X) == []


@pytest.mark.parametrize("model", [NnxNet(plain), EqxNet(plain)])
def test_a_part_of_a_model_keeps_its_path(model):
    assert wide_products(lambda x: model(x), "^head", X) == [4]
    assert wide_products(lambda x: model.layers[1](x), "^layers.1.wi_1", X) == [1]
    assert wide_products(lambda m, x: m.layers[1](x), "^layers.1.wi_1", model, X) == [1]


BATCH = 5 + jnp.arange(32.0).reshape(8, 4)
FLOAT32 = {"dtype": "float32"}


def stateful():
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(4, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
    model = nnx.Sequential(*layers)
    return model, nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)


def train(model, optimizer):
    loss, gradients = nnx.value_and_grad(lambda m: ((m(BATCH) - 1) ** 2).mean())(model)
    optimizer.update(model, gradients)
    model.sow(nnx.Intermediate, "loss", loss, reduce_fn=lambda _, x: x, init_fn=lambda: 0.0)


@pytest.mark.parametrize(
    "way",
    [
        lambda wrap, model, optimizer: nnx.jit(wrap(train))(model, optimizer),
        lambda wrap, model, optimizer: wrap(functools.partial(train, model))(optimizer=optimizer),
        lambda wrap, model, _: wrap(model)(BATCH),
        lambda wrap, model, _: wrap(model.__call__)(BATCH),
        lambda wrap, model, _: wrap(lambda m: m.eval())(model) or model(BATCH),
    ],
)
def test_nnx_state_passes_through(way):
    def after(wrap):
        both = stateful()
        way(wrap, *both)
        way(wrap, *both)
        leaves = jax.tree.leaves(nnx.state(both))
        return [jax.random.key_data(x) if "key" in str(x.dtype) else x for x in leaves]

    governed, direct = after(lambda f: autocast(f, FLOAT32)), after(lambda f: f)
    for got, exact in zip(governed, direct, strict=True):
        assert jnp.allclose(got, exact, 1e-3, 1e-4)


def test_a_model_of_an_outer_trace_can_be_read():
    model = NnxNet(plain)
    assert jnp.allclose(jax.jit(lambda x: autocast(plain, FLOAT32)(model, x))(X), model(X))


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Counter:
    total: jax.Array


def test_containers_and_refs_that_the_function_changes():
    def f(state, ref):
        state["log"].append(X @ X)
        state["counter"].total += 1
        ref[...] += jnp.outer(X, X) @ X
        del state["old"]

    log, counter, ref = [], Counter(jnp.zeros(())), jax.new_ref(X)
    state = {"log": log, "counter": counter, "old": X, "same": X}
    autocast(f, {})(state, ref)
    assert (log, counter.total, ref[0], sorted(state)) == ([4], 1, 5, ["counter", "log", "same"])
    assert state["same"] is X
