"""Converted models pass ONNX's checks and run, in onnxruntime and in ONNX's reference."""

import pathlib
import sys
import time
import warnings

import mixprec.torch
import models
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from mixprec.onnx import convert, plan
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.parser import parse_model
from onnx.reference import ReferenceEvaluator
from onnxruntime.transformers.float16 import convert_float_to_float16
from support import POLICIES

onnxruntime.set_default_logger_severity(3)
LIGHT = pathlib.Path(onnx.__file__).parent / "backend/test/data/light"
RANDOM = np.random.default_rng(1)


def parsed(text, opset=18, **weights):
    model = parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "my": 1]> {text}')
    for name, values in weights.items():
        model.graph.initializer.append(
            numpy_helper.from_array(np.asarray(values, np.float32), name)
        )
    return model


def converted(model, policy=None, **options):
    before = model.SerializeToString()
    result = convert(model, policy or {}, **options)
    onnx.checker.check_model(result, full_check=True)
    assert model.SerializeToString() == before
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    return result


def run(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(
        None, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)}
    )[0]


def error(got, exact):
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


def casts(model):
    return sum(node.op_type == "Cast" for node in model.graph.node)


def types_of(model, *ops):
    """The element type of the result of each such node."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {one.name: one.type.tensor_type.elem_type for one in (*graph.value_info, *graph.output)}
    return {n.name or n.output[0]: types[n.output[0]] for n in graph.node if n.op_type in ops}


def with_weights(model):
    """The package's models have one value for all weights, which would hide every error."""
    graph, rest = model.graph, []
    shapes = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    for node in graph.node:
        if node.op_type != "ConstantOfShape":
            rest.append(node)
            continue
        shape = shapes[node.input[0]]
        values = RANDOM.standard_normal(shape, np.float32) / np.sqrt(np.prod(shape[1:]))
        values = values if len(shape) > 1 else 0.5 + np.tanh(values) / 4
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), node.output[0]))
    stored = {one.name for one in graph.initializer}
    inputs = [one for one in graph.input if one.name not in stored]
    graph = onnx.helper.make_graph(rest, "net", inputs, graph.output, graph.initializer)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=7)


def compare(name, model, x):
    start = time.perf_counter()
    ours = converted(model)
    seconds = time.perf_counter() - start
    assert {*types_of(ours, "Conv", "Gemm", "MatMul").values()} == {TensorProto.FLOAT16}
    plans = plan(model, {})
    blocked = [
        n.name
        for n in model.graph.node
        if n.name and plans[n.name].dtype == "float32" and "fewest" not in plans[n.name].reason
    ]
    start = time.perf_counter()
    theirs = convert_float_to_float16(
        onnx.shape_inference.infer_shapes(model),
        keep_io_types=True,
        op_block_list=["Softmax"],
        node_block_list=blocked,
    )
    their_seconds = time.perf_counter() - start
    off = error(run(ours, x), run(model, x))
    print(
        f"{name}: {casts(ours) - casts(model)} new casts, "
        f"with its check in {seconds:.2f} s, error {off:.1e}; "
        f"onnxruntime's converter: {casts(theirs) - casts(model)} in {their_seconds:.2f} s"
    )
    assert casts(ours) <= casts(theirs)
    assert off < 0.02


@pytest.mark.filterwarnings("ignore:some elements of a constant")
@pytest.mark.slow
def test_resnet_and_densenet():
    image = RANDOM.standard_normal((1, 3, 224, 224), np.float32)
    for name in ("resnet50", "densenet121"):
        model = onnx.load(LIGHT / f"light_{name}.onnx")
        assert casts(converted(model)) <= 2
        compare(name, with_weights(model), image)


class Logits(models.transformers.LlamaForCausalLM):
    def forward(self, tokens):
        mask = torch.full((12, 12), torch.finfo(torch.float32).min).triu(1)[None, None]
        return super().forward(tokens, attention_mask=mask).logits


@pytest.mark.filterwarnings("ignore:some elements of a constant")
def test_a_llama_from_pytorch(shell):
    llama, batch = models.build("llama", 4, attn_implementation="eager")
    llama.eval().__class__ = Logits
    path, policy = shell.folder / "llama.onnx", POLICIES / "portable.json"
    torch.onnx.export(llama, (batch["input_ids"],), path, dynamo=False, opset_version=18)
    in_torch = []
    llama.model.layers[0].mlp.up_proj.register_forward_hook(lambda _, x, y: in_torch.append(y))
    llama.model.norm.register_forward_hook(lambda _, x, y: in_torch.append(y.half().softmax(0)))
    with mixprec.torch.apply(llama, policy), torch.autocast("cpu"):
        in_torch.append(llama(batch["input_ids"]))
    assert [x.dtype for x in in_torch] == [torch.bfloat16, torch.float32, torch.float32]

    model = onnx.load(path)
    compare("llama", model, RANDOM.integers(96, size=(2, 12)))
    # The rotary embedding's angles need float32, as they have in PyTorch.
    assert {*types_of(converted(model), "Sin", "Cos").values()} == {TensorProto.FLOAT}
    types = types_of(converted(model, policy), "MatMul", "Softmax")
    wide = {name.split("/", 3)[-1] for name, kind in types.items() if kind == TensorProto.FLOAT}
    assert wide == {"MatMul", "self_attn/Softmax"}
    assert types["/lm_head/MatMul"] == TensorProto.FLOAT


def test_every_op_is_classified():
    ops = {one.name for one in onnx.defs.get_all_schemas() if not one.domain}
    assert [op for op in ops if mixprec._core.kept_inputs(f"onnx::{op}") is None] == []


def test_a_spelt_out_rms_norm_near_500():
    x = 500 + RANDOM.standard_normal((4, 64), np.float32)
    for square in ("Mul(h, h)", "Pow(h, two)"):
        model = parsed(
            f"""g (float[4,64] x) => (float[4,64] y) {{
                h = MatMul(x, w)  s = {square}  m = ReduceMean(s)  e = Add(m, eps)  r = Sqrt(e)
                n = Div(h, r)  y = MatMul(n, w) }}""",
            w=np.eye(64),
            two=2,
            eps=1e-6,
        )
        result = converted(model)
        assert {*types_of(result, "MatMul").values()} == {TensorProto.FLOAT16}
        got = ReferenceEvaluator(result).run(None, {"x": x})[0]
        assert error(got, x / np.sqrt((x**2).mean())) < 1e-3


def test_subgraphs_and_shared_weights():
    w, x = RANDOM.standard_normal((2, 4, 4), np.float32)
    model = parsed(
        """g (float[4,4] x, bool c) => (float[4,4] y, float[4,4] h, float[4,4] w) {
            h = MatMul(x, w)  s = Softmax(w)
            y = If(c) <then_branch = a () => (float[4,4] t) { u = MatMul(h, w)  t = Add(u, s) },
                       else_branch = b () => (float[4,4] t) { u = Exp(h)  t = Neg(u) }> }""",
        w=w,
    )
    result = converted(model)
    assert "Cast" in [n.op_type for n in result.graph.node[-1].attribute[0].g.node]
    for branch in (np.array(True), np.array(False)):
        assert error(run(result, x, branch), run(model, x, branch)) < 5e-3


def test_opsets_kept_inputs_and_unknown_ops():
    text = """g (float[1,1,4,4] x) => (float[1,1,8,8] y) {
        a = Conv(x, w)  b = Resize(a, , scales)  c = Conv(b, w)  d = my.Op(c)  y = Relu(d) }"""
    weights = {"w": np.ones((1, 1, 1, 1)), "scales": [1, 1, 2, 2]}
    result = converted(parsed(text, **weights))
    assert [one.data_type for one in result.graph.initializer] == [10, 1]
    assert casts(result) == 2
    bfloat16 = {"autocast": {"cuda": {"dtype": "bfloat16"}}}
    with pytest.warns(mixprec.PolicyWarning, match="Conv cannot run in bfloat16"):
        assert casts(converted(parsed(text, **weights), bfloat16)) == 0
    assert casts(converted(parsed(text, 22, **weights), bfloat16)) == 2


@pytest.mark.slow
def test_onnxs_own_test_models_stay_valid(subtests):
    narrow = {"autocast": {"cuda": {"ops": {}}}}
    for one in onnx.defs.get_all_schemas():
        narrow["autocast"]["cuda"]["ops"][f"onnx::{one.name}"] = "lower_precision_fp"
    warnings.simplefilter("ignore")
    policy, count = mixprec.Policy(narrow), 0
    for case in load_model_tests(kind="node"):
        model = case.model
        try:
            onnx.checker.check_model(model, full_check=True)
        except onnx.shape_inference.InferenceError:
            continue
        with subtests.test(case.name):
            count += casts(converted(model, policy)) > casts(model)
    assert count > 500


def test_module_paths_of_both_exporters():
    model = parsed(
        "g (float[2,2] x) => (float[2,2] y) "
        "{ a = MatMul(x, x)  b = MatMul(a, a)  y = MatMul(b, b) }"
    )
    model.graph.node[0].name = "/net/layers/layers.0/MatMul"
    scopes = "['', 'net', 'net.layers.1', 'linear_1']"
    model.graph.node[1].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    policy = {"modules": [{"match": "^net.layers.*", "dtype": "float32"}]}
    assert [one.dtype for one in plan(model, policy).values()] == ["float32", "float32", "float16"]


def test_the_command_with_external_data(shell):
    w, x = RANDOM.standard_normal((2, 64, 64), np.float32)
    model = parsed("g (float[64,64] x) => (float[64,64] y) { y = MatMul(x, w) }", w=w)
    onnx.save(model, shell.folder / "in.onnx", save_as_external_data=True, location="a.onnx.data")

    def command(*words, code=0):
        return shell.run(sys.executable, "-m", "mixprec.onnx", *words, code=code)

    command("in.onnx", "-o", "out.onnx")
    assert (shell.folder / "out.onnx.data").stat().st_size == w.nbytes / 2
    assert error(run(onnx.load(shell.folder / "out.onnx"), x), x @ w) < 1e-3
    for target in ("in.onnx", "a.onnx"):
        assert "part of the input" in command("in.onnx", "-o", target, code=1).stderr
    with pytest.warns(mixprec.PolicyWarning, match="not loaded"):
        assert casts(convert(model, {})) == 3


def test_broken_models(shell, subtests):
    for cause, given in {
        "cannot read": shell.write("text.onnx", "this is no model"),
        "not valid": shell.write("empty.onnx", ""),
        "topologically": parsed("g (float[2] x) => (float[2] y) { y = Relu(z) }"),
        "ModelProto": 7,
    }.items():
        with subtests.test(cause), pytest.raises(mixprec.Error, match=cause):
            convert(given, {})
