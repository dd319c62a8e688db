"""A file gives every product the same dtype in the C++ scopes, PyTorch, ONNX and JAX."""

import collections
import contextlib
import functools
import random

import jax
import jax.numpy as jnp
import mixprec
import mixprec.jax
import mixprec.onnx
import mixprec.torch
import numpy as np
import onnx
import pytest
import torch
from torch import nn

# A product is known by the number of its columns.
LAYERS = ["enc.layers.0.fc", "enc.layers.1.fc", "enc.layers.2.fc", "enc.proj", "dec.fc", "head"]
COLUMNS = {name: 2 + i for i, name in enumerate(LAYERS)}
PATTERNS = [
    *["enc", "^dec", "fc", "head", "**", "enc.*", "layers.1", "{proj,head}"],
    *["layers.{0..1}", "layers.{-1}", "layers.{-2..-1}.fc"],
]
DTYPES = ["bfloat16", "float16", "float32"]
X = torch.ones(3, 16)


class Product(nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        self.ran_in = str(y.dtype).removeprefix("torch.")
        return y.float()


class Branches(nn.Module):
    """Each child gets the float32 input, so that any two rules can stand side by side."""

    def forward(self, x):
        return torch.cat([child(x) for child in self.children()], 1)


def torch_model():
    model = Branches()
    for name in LAYERS:
        *parents, leaf = name.split(".")
        module = model
        for part in parents:
            if not hasattr(module, part):
                module.add_module(part, Branches())
            module = getattr(module, part)
        module.add_module(leaf, Product(16, COLUMNS[name]))
    return model.eval()


def jax_model(x):
    results = []
    for name in LAYERS:
        with contextlib.ExitStack() as scopes:
            for part in name.split("."):
                scopes.enter_context(jax.named_scope(part))
            results.append(x @ np.ones((16, COLUMNS[name]), np.float32))
    return results


@functools.cache
def onnx_model():
    return torch.onnx.export(torch_model(), (X,), verbose=False).model_proto


def random_policy(draw):
    """Also gives whether it is for every device, and whether its caller opens the region."""
    style = draw.choice(["top-level", "top-level", "each device", "caller's region", "cpu alone"])
    devices = ["cpu"] if style == "cpu alone" else ["cpu", "cuda", "xla"]

    def autocast(**settings):
        return {"autocast": dict.fromkeys(devices, settings)}

    def op_rules():
        return {"linear": draw.choice(["fp32", "float16", "bfloat16", "lower_precision_fp"])}

    def rule():
        settings = draw.choice(
            [
                {"dtype": draw.choice(DTYPES)},
                {"dtype": draw.choice(DTYPES)},
                autocast(enabled=draw.random() < 0.4),
                autocast(dtype=draw.choice(DTYPES)),
                autocast(ops=op_rules()),
            ]
        )
        return {"match": draw.sample(PATTERNS, draw.randint(1, 2)), **settings}

    ops = {"ops": op_rules()} if draw.random() < 0.2 else {}
    if style == "top-level":
        policy = {"dtype": draw.choice(DTYPES), **autocast(**ops)}
    else:
        policy = autocast(enabled=style != "caller's region", dtype=draw.choice(DTYPES[:2]), **ops)
    policy["modules"] = [rule() for _ in range(draw.randint(0, 4))]
    return mixprec.Policy(policy), style != "cpu alone", style == "caller's region"


def in_scopes(policy, opens):
    scopes = mixprec.modules(name for name, _ in torch_model().named_modules())
    found = {}
    with (
        mixprec.scoped_policy(policy),
        mixprec.autocast("cpu") if opens else contextlib.nullcontext(),
    ):
        for name in LAYERS:
            with scopes[name]:
                (found[name],) = mixprec.decide("cpu", "linear", ["float32"]).dtypes
    return found


def in_torch(policy, opens, simulate=None):
    model = torch_model()
    with (
        mixprec.torch.apply(model, policy, simulate=simulate),
        torch.autocast("cpu") if opens else contextlib.nullcontext(),
    ):
        model(X)
    return {name: model.get_submodule(name).ran_in for name in LAYERS}


def by_columns(dtypes):
    return {name: dtypes[columns] for name, columns in COLUMNS.items()}


def in_onnx(policy):
    model = onnx.shape_inference.infer_shapes(
        mixprec.onnx.convert(onnx_model(), policy), strict_mode=True
    )
    types = {one.name: one.type.tensor_type for one in model.graph.value_info}
    results = [types[node.output[0]] for node in model.graph.node if node.op_type == "Gemm"]
    dtype_of = onnx.helper.tensor_dtype_to_np_dtype
    return by_columns({y.shape.dim[1].dim_value: dtype_of(y.elem_type).name for y in results})


def in_jax(policy):
    jaxpr = jax.make_jaxpr(mixprec.jax.autocast(jax_model, policy))(jnp.ones((3, 16)))
    weights = [one.invars[1].aval for one in jaxpr.eqns if one.primitive.name == "dot_general"]
    return by_columns({weight.shape[1]: weight.dtype.name for weight in weights})


@pytest.mark.filterwarnings("ignore::mixprec.PolicyWarning")  # Some random rules never win.
def test_random_policies():
    draw, seen = random.Random(1), collections.Counter()
    for _ in range(150):
        policy, is_for_every_device, opens = random_policy(draw)
        expected = in_scopes(policy, opens)
        assert in_torch(policy, opens) == expected, policy
        assert in_onnx(policy) == expected, policy
        assert in_jax(policy) == expected, policy
        if is_for_every_device:
            assert in_torch(policy, opens, "sm_90") == expected, policy
        seen.update(expected.values())
    assert min(seen[dtype] for dtype in DTYPES) > 150


@pytest.mark.filterwarnings("error::mixprec.PolicyWarning")
def test_a_tuned_file_has_its_dtype_everywhere():
    given = {"autocast": {"cpu": {"dtype": "bfloat16"}}}
    tuned = mixprec.torch.tune(torch_model(), [X], given, max_error=0.1).policy
    settings = {key: value for key, value in tuned.to_dict().items() if key != "x-mixprec"}
    assert settings == {"version": 1, "dtype": "bfloat16"}
    for policy in tuned, {"autocast": {"cpu": {"dtype": "bfloat16", "enabled": True}}}:
        found = [in_torch(policy, False), in_onnx(policy), in_jax(policy)]
        assert found == [dict.fromkeys(LAYERS, "bfloat16")] * 3


def test_each_framework_says_what_has_no_effect():
    elsewhere = {"autocast": {"mps": {"dtype": "float16"}}}
    stored = {"dtype": "bfloat16", "storage": "bfloat16"}
    for run in functools.partial(in_torch, opens=False), in_onnx, in_jax:
        with pytest.warns(mixprec.PolicyWarning, match="mps have no effect"):
            run(elsewhere)
    for run in in_onnx, in_jax:
        with pytest.warns(mixprec.PolicyWarning, match="storage"):
            run(stored)


@pytest.mark.filterwarnings("error::mixprec.PolicyWarning")
def test_a_declared_op_has_its_facts_in_pytorch_and_onnx():
    seen = []

    @torch.library.custom_op("mine::scaled", mutates_args=())
    def scaled(x: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
        seen.append((x.dtype, scale.dtype))
        return x.clone()

    class Scaled(nn.Module):
        def forward(self, x):
            return torch.ops.mine.scaled(x, x)

    ops = {
        "mine::scaled": {"class": "product", "kept_inputs": [1]},
        "ggml::MUL_MAT": {"class": "product"},
    }
    policy = {"dtype": "float16", "declare": {"ops": ops}}
    model = Scaled()
    with mixprec.torch.apply(model, policy) as applied:
        model(X)
        assert applied.report().never_fired == []
    assert seen == [(torch.float16, torch.float32)]

    graph = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["": 18, "mine": 1]>
        g (float[3] x, float[3] s) => (float[3] y) { y = mine.scaled(x, s) }"""
    )
    nodes = mixprec.onnx.convert(graph, policy).graph.node
    assert [node.op_type for node in nodes] == ["Cast", "scaled", "Cast"]
    assert nodes[1].input[1] == "s"
