"""Converted models pass ONNX's checks and run, in onnxruntime and in ONNX's reference."""

import collections
import warnings

import mixprec
import numpy as np
import onnx
import onnxruntime
import pytest
from mixprec.onnx import convert, plan
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator
from onnx_models import (
    BFLOAT16,
    FLOAT16,
    RANDOM,
    casts,
    converted,
    error,
    fused,
    normal,
    parsed,
    reference,
    run,
    types_of,
    wide,
)

LOWEST = np.finfo(np.float32).min


def dtypes(model, policy):
    return [one.dtype for one in plan(model, policy).values()]


def test_every_op_is_classified():
    ops = {one.name for one in onnx.defs.get_all_schemas() if not one.domain}
    assert [op for op in ops if mixprec._core.op_facts(f"onnx::{op}") is None] == []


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


def test_a_float32_modules_result_stays_wide():
    model = parsed(
        """g (float[1,1] x) => (float[1,1] y) {
            [gate] a = MatMul(x, g)  [up] b = MatMul(x, u)  c = Mul(a, b)  y = MatMul(c, d) }""",
        g=[[1e-3]],
        u=[[1e4]],
        d=[[1]],
    )
    assert reference(converted(model, wide("up")), x=np.float32([[10]])) == pytest.approx(
        1000, 1e-3
    )


def test_masks_and_fill_values_stay_finite(subtests):
    keep = (np.tril(np.ones((4, 4))) * (np.arange(4) >= 2) > 0)[None, None]
    q, mask = normal(1, 2, 4, 8), np.where(keep, 0, LOWEST).astype(np.float32)
    start = "g (float[1,2,4,8] q{}) => (float[1,2,4,8] y) {{ {} y = Attention(q, q, q, m) }}"
    made = start.format(", bool[1,1,4,4] k", "c = CastLike(n, q)  m = Where(k, z, c)")
    for model, inputs in [
        (parsed(start.format(", float[1,1,4,4] m", ""), 23), {"m": mask}),
        (parsed(start.format("", ""), 23, m=mask), {}),
        (parsed(made, 23, z=0, n=LOWEST), {"k": keep}),
    ]:
        for policy in FLOAT16, BFLOAT16:
            with subtests.test(str(inputs.keys()), **policy):
                assert dtypes(model, policy)[-1] == policy["dtype"]
                got = reference(converted(model, policy), q=q, **inputs)
                assert np.isfinite(got).all()
                assert error(got[:, :, 2:], reference(model, q=q, **inputs)[:, :, 2:]) < 0.02
    x = normal(2, 2)
    for text in (
        "a = MatMul(x, x)  b = Pad<pads = [0, 1, 0, 0], value = -1e9>(a)  y = Neg(b)",
        "m = Mul(x, low)  a = Gemm(x, x, m)  y = Softmax(a)",
    ):
        model = parsed(f"g (float[2,2] x) => (float[2,N] y) {{ {text} }}", 10, low=-1e9)
        assert np.isfinite(reference(converted(model), x=np.abs(x))).all()


def test_an_angle_is_exact():
    text = (
        "g (float[4096,1] p) => (float[4096,2] y) { a = MatMul(p, f)  b = Div(a, k)  y = Sin(b) }"
    )
    model, positions = parsed(text, f=[[1, 0.01]], k=2), np.arange(4096, dtype=np.float32)[:, None]
    assert error(reference(converted(model), p=positions), reference(model, p=positions)) == 0


def test_a_tiny_bias_does_not_keep_its_layer_wide():
    text = "g (float[1,1,2,2] x) => (float[1,1,2,2] y) { y = Conv(x, w, b) }"
    assert dtypes(parsed(text, w=np.ones((1, 1, 1, 1)), b=[1e-6]), FLOAT16) == ["float16"]


def test_a_16_bit_model_takes_the_policys_dtype():
    w, v, x = (
        one.astype(np.float16)
        for one in (300 * normal(8, 8), normal(8, 8) / 300, 100 * normal(4, 8))
    )
    model = parsed(
        """g (float16[4,8] x) => (float16[4,8] y) {
            a = MatMul(x, w)  b = Cast<to = 1>(a)  c = Abs(b)  d = Cast<to = 10>(c)
            y = MatMul(d, v) }""",
        w=w,
        v=v,
    )
    exact = np.abs(x.astype(float) @ w) @ v
    assert not np.isfinite(reference(model, x=x)).all()
    assert error(reference(converted(model, BFLOAT16), x=x), exact) < 0.02
    assert error(reference(converted(model, wide("**")), x=x), exact) < 1e-3


def test_quantised_groups_still_fuse(tmp_path):
    model = parsed(
        """g (float[1,4,4,4] x) => (float[1,4,4,4] y) {
            a = QuantizeLinear(x, s, z)  b = DequantizeLinear(a, s, z)
            w = DequantizeLinear(k, s, z)
            c = Conv(b, w)  d = QuantizeLinear(c, s, z)  e = DequantizeLinear(d, s, z)
            f = Softmax(e)  [last] y = MatMul(f, f) }""",
        s=0.1,
        z=np.uint8(128),
        k=np.full((4, 4, 1, 1), 130, np.uint8),
    )
    result = converted(model)
    assert "QLinearConv" in [node.op_type for node in fused(result, tmp_path).graph.node]
    assert types_of(result, "MatMul") == {"last": TensorProto.FLOAT16}


def test_a_model_that_onnxruntime_has_fused(tmp_path):
    text = """g (float[4,4] x) => (float[4,4] y) {
        a = MatMul(x, x)  b = Mul(a, k)  p = Pow(b, two)  m = ReduceMean<axes = [-1]>(p)
        e = Add(m, eps)  s = Sqrt(e)  d = Div(b, s)  n = Mul(d, g)  y = MatMul(n, w) }"""
    model = fused(parsed(text, 17, k=0.5, two=2, eps=1e-6, g=normal(4), w=normal(4, 4)), tmp_path)
    ops = [node.op_type for node in model.graph.node]
    assert ops == ["FusedMatMul", "SimplifiedLayerNormalization", "MatMul"]
    assert dtypes(model, FLOAT16) == ["float16", "float32", "float16"]
    x = normal(4, 4)
    assert 0 < error(run(convert(model, FLOAT16), x), run(model, x)) < 5e-3


def test_the_model_runs_on_the_runtime_that_it_is_for():
    x = normal(2, 2)
    model = parsed("g (float[2,2] x) => (float[2,2] y) { y = MatMul(x, x) }")
    with pytest.warns(mixprec.PolicyWarning, match="MatMul cannot run in bfloat16"):
        assert error(run(converted(model, BFLOAT16, device="cpu"), x), x @ x) < 1e-6
    assert casts(converted(model, BFLOAT16, device="cpu", runtime="any")) == 2
    with pytest.raises(mixprec.Error, match="expected one of: any, .*CPUExecutionProvider"):
        convert(model, BFLOAT16, runtime="cpu")
    text = """g (float[2,2] x) => (float[2,2] y) {
        a = MatMul(x, x)  b = ScatterElements<reduction = "add">(a, i, a)  y = MatMul(b, b) }"""
    model = parsed(text, i=np.zeros((2, 2), np.int64))
    assert error(run(converted(model), x), run(model, x)) < 5e-3


def odd_models():
    """Each gives relu(x @ w), and onnxruntime loads it."""

    def fresh():
        text = "g (float[2,2] x) => (float[2,2] y) { [first] a = MatMul(x, w)  y = Relu(a) }"
        return parsed(text, w=[[0, 3], [0.1, 0]])

    model = fresh()
    model.graph.value_info.append(helper.make_tensor_value_info("a", 1, [3, 2]))
    yield "a stale shape", model
    model = fresh()
    model.graph.output[0].type.tensor_type.ClearField("shape")
    yield "no shape", model
    model = fresh()
    model.graph.node.reverse()
    yield "out of order", model
    model = fresh()
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    yield "the domain's long name", model
    model = fresh()
    values, places = numpy_helper.from_array(np.float32([3, 0.1]), "w"), np.array([1, 2])
    model.graph.ClearField("initializer")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(places), [2, 2])
    )
    yield "a sparse weight", model


def test_whatever_onnxruntime_loads(subtests):
    x = np.abs(normal(2, 2))
    for name, model in odd_models():
        with subtests.test(name):
            assert plan(model, FLOAT16)["first"].dtype == "float16"
            assert 0 < error(run(convert(model, FLOAT16), x), run(model, x)) < 2e-3


def nested(depth):
    model = parsed("g (float[2,2] x, bool c) => (float[2,2] y) { y = MatMul(x, x) }")
    graph = model.graph
    for level in range(depth):
        node, name = graph.node[0], f"y{level}"
        node.CopyFrom(helper.make_node("If", ["c"], node.output))
        for side, op, inputs in ("else", "Neg", ["x"]), ("then", "MatMul", ["x", "x"]):
            graph = node.attribute.add(name=f"{side}_branch", type=onnx.AttributeProto.GRAPH).g
            graph.name = side
            graph.node.append(helper.make_node(op, inputs, [side + name]))
            graph.output.append(helper.make_tensor_value_info(side + name, 1, [2, 2]))
    return model


def test_deep_branches(tmp_path):
    x = normal(2, 2)
    assert 0 < error(run(convert(nested(25), FLOAT16), x, np.array(True)), x @ x) < 2e-3
    assert "float16" in dtypes(nested(100), FLOAT16)
    (tmp_path / "deep.onnx").write_bytes(nested(100).SerializeToString())
    with pytest.raises(mixprec.Error, match="MaxDepth"):  # onnxruntime's protobuf refuses it too.
        convert(tmp_path / "deep.onnx", FLOAT16)


def is_close(got, exact):
    if isinstance(exact, list):
        return len(got) == len(exact) and all(map(is_close, got, exact))
    if exact is None or np.asarray(exact).dtype.kind in "OUS":
        return True
    got, exact = np.asarray(got, float), np.asarray(exact, float)
    scale = np.abs(exact[np.isfinite(exact)]).max(initial=0)
    return got.shape == exact.shape and np.allclose(got, exact, 0.02, 0.02 * scale, equal_nan=True)


def passes(judge, model, case):
    inputs, outputs = (
        [
            numpy_helper.to_array(x)
            if isinstance(x, TensorProto)
            else np.asarray(x)
            if isinstance(x, np.generic)
            else x
            for x in side
        ]
        for side in case.data_sets[0]
    )
    feed = dict(zip((one.name for one in model.graph.input), inputs, strict=False))
    try:
        if judge == "checker":
            return onnx.checker.check_model(model, full_check=True) is None
        make = ReferenceEvaluator if judge == "reference" else onnxruntime.InferenceSession
        return is_close(make(model.SerializeToString()).run(None, feed), outputs)
    except Exception:
        return False


@pytest.mark.slow
def test_onnxs_own_test_models():
    """A converted one passes wherever the original does. With every op narrow, it stays valid."""
    warnings.simplefilter("ignore")
    ops = {f"onnx::{one.name}": "lower_precision_fp" for one in onnx.defs.get_all_schemas()}
    narrow, counts = mixprec.Policy({"autocast": {"cuda": {"ops": ops}}}), collections.Counter()
    for case in load_model_tests(kind="node"):
        result = convert(case.model, FLOAT16)
        is_float32 = any(x.type.tensor_type.elem_type == 1 for x in case.model.graph.input)
        for judge in ("checker", "reference", "onnxruntime"):
            if passes(judge, case.model, case):
                assert passes(judge, result, case), (judge, case.name)
                counts[judge] += is_float32
        result = convert(case.model, narrow)
        assert passes("checker", result, case) >= passes("checker", case.model, case), case.name
        counts["narrowed"] += casts(result) > casts(case.model)
    print(counts)
    assert counts["reference"] >= 1189 and counts["narrowed"] > 500


def test_broken_models(shell, subtests):
    for cause, given in {
        "cannot read": shell.write("text.onnx", "this is no model"),
        "not valid": shell.write("empty.onnx", ""),
        "nothing makes its value 'z'": parsed("g (float[2] x) => (float[2] y) { y = Relu(z) }"),
        "cycle": parsed("g (float[2] x) => (float[2] y) { a = Relu(y)  y = Relu(a) }"),
        "ModelProto": 7,
    }.items():
        with subtests.test(cause), pytest.raises(mixprec.Error, match=cause):
            convert(given, {})
