"""audit and tune for ONNX, judged by ONNX's reference and by onnxruntime."""

import collections
import math
import sys

import mixprec
import numpy as np
import onnxruntime
import pytest
from mixprec.onnx import audit, tune
from onnx_models import (
    BFLOAT16,
    FLOAT16,
    converted,
    error,
    fused,
    normal,
    parsed,
    reference,
    run,
    wide,
)


def attention(*scales):
    def layer(i):
        at = f"/blocks.{i}/attn"
        return f"""["{at}/q/MatMul"] q{i} = MatMul(x{i}, w{i})
            ["{at}/Transpose"] t{i} = Transpose(q{i})
            ["{at}/MatMul"] s{i} = MatMul(q{i}, t{i})  ["{at}/Softmax"] p{i} = Softmax(s{i})
            ["{at}/MatMul_1"] x{i + 1} = MatMul(p{i}, x{i}) """

    body = "".join(map(layer, range(len(scales))))
    weights = {f"w{i}": normal(8, 8) * scale for i, scale in enumerate(scales)}
    return parsed(f"g (float[N,8] x0) => (float[N,8] x{len(scales)}) {{ {body} }}", **weights)


def batches(count, rows=32):
    return [{"x0": normal(rows, 8)} for _ in range(count)]


def true_error(model, policy, batch):
    return error(reference(converted(model, policy), **batch), reference(model, **batch))


def test_an_overflow_that_onnxruntime_hides(tmp_path):
    model, given = attention(60, 0.1), batches(6)
    assert np.isfinite(run(converted(model), given[0]["x0"])).all()
    assert math.isnan(true_error(model, FLOAT16, given[0]))
    report = audit(model, given, FLOAT16)
    assert (report.error, report.to_mend[0]) == (math.inf, "blocks.0.attn")
    assert "blocks.0.attn overflows at the op MatMul" in str(report)
    assert true_error(model, FLOAT16 | {"modules": report.rules}, given[0]) < 5e-3
    report.save(tmp_path / "audit.html")
    assert "blocks.0.attn" in (tmp_path / "audit.html").read_text()

    result = tune(model, given, FLOAT16, max_error=0.05)
    assert result.meets_budget and "blocks.0.attn" in result.raised
    assert not any(name.startswith("blocks.1") for name in result.raised)
    assert max(true_error(model, result.policy, batch) for batch in batches(5)) < 0.05
    assert "simulation" in result.policy.to_dict()["x-mixprec"]["checked_on"]


def chain(**more):
    """The next op takes the middle layer's offset away, which amplifies its rounding."""
    text = """g (float[N,8] x0) => (float[N,8] y) {
        ["/first/MatMul"] a = MatMul(x0, w)  ["/offset/Gemm"] b = Gemm(a, w, big)
        ["/Sub"] c = Sub(b, big)  ["/last/MatMul"] y = MatMul(c, w) }"""
    return parsed(text, w=np.linalg.qr(normal(8, 8))[0], big=np.full(8, 500.0), **more)


def test_an_amplified_rounding_is_found_and_mended():
    model, given = chain(), batches(6)
    report = audit(model, given, FLOAT16, max_error=0.01)
    assert report.error == pytest.approx(max(true_error(model, FLOAT16, x) for x in given), 0.05)
    assert report.to_mend == ["offset"] and report.modules["offset"].share > 0.99
    result = tune(model, given, FLOAT16, max_error=0.01)
    assert result.raised == {"offset": "float32"}
    assert result.error == pytest.approx(true_error(model, result.policy, given[-1]), 0.3)
    assert result.at(max_error=0.5).raised == {}


def test_a_large_error_that_later_nodes_drown_is_not_blamed():
    text = """g (float[N,8] x0) => (float[N,8] y) {
        ["/loud/MatMul"] a = MatMul(x0, loud)  ["/quiet/MatMul"] b = MatMul(x0, w)
        c = Add(a, b)  y = Mul(c, gain) }"""
    loud = np.where(np.arange(8) == 0, 300 * normal(8, 8), 0)
    model = parsed(text, loud=loud, w=normal(8, 8), gain=np.where(np.arange(8) == 0, 1e-4, 1.0))
    modules = audit(model, batches(2), FLOAT16).modules
    assert modules["loud"].share < 0.01 < 0.5 < modules["quiet"].share


def test_only_an_infinity_that_reaches_the_output_counts():
    text = """g (float[N,8] x0) => (float[N,8] y) { [gate] a = MatMul(x0, w)  y = Tanh(a) }"""
    model = parsed(text, w=np.eye(8) * 6e4)
    assert audit(model, batches(1), FLOAT16).to_mend == []
    assert tune(model, batches(3), FLOAT16, max_error=0.01).raised == {}


def test_a_module_that_would_narrow_an_overflow_again_is_raised_too():
    text = """g (float[N,8] x0) => (float[N,8] y) {
        [up] a = MatMul(x0, w)  [act] b = Relu(a)  [down] y = MatMul(b, v) }"""
    model, given = parsed(text, w=normal(8, 8) * 2e4, v=normal(8, 8) / 2e3), batches(3)
    report = audit(model, given, FLOAT16)
    assert (report.to_mend, report.mended.output) == (["up"], 0)
    result = tune(model, given, FLOAT16, max_error=0.05, ladder=["float16", "bfloat16", "float32"])
    assert result.raised == {"up": "bfloat16", "down": "bfloat16"}


def test_what_decides_a_size_stays_wide():
    text = """g (float[N,8] x0) => (float[M] y) {
        [duration] d = MatMul(x0, w)  a = Abs(d)  c = Ceil(a)  n = ReduceSum<keepdims = 0>(c)
        r = Range(zero, n, one)  [voice] v = MatMul(x0, w)
        s = ReduceMax<keepdims = 0>(v)  y = Mul(r, s) }"""
    model = parsed(text, w=normal(8, 8), zero=0, one=1)
    assert tune(model, batches(3, 1), FLOAT16, max_error=0.1).raised == {"duration": "float32"}
    report = audit(model, batches(3, 2000), FLOAT16)
    assert (report.error, report.modules["duration"].verdict) == (math.inf, "decides_size")
    assert "another shape" in str(report) and report.mended.output < 0.01


def test_branches_loops_and_scans(subtests):
    step = "u = MatMul(h, w)  next = Tanh(u)  row = Neg(next)"
    results = "float[4,8] next, float[4,8] row"
    for text in (
        "y = If(yes) <then_branch = a () => (float[4,8] t) { t = MatMul(x0, w) },"
        "else_branch = b () => (float[4,8] e) { e = Neg(x0) }>",
        f"""last, y = Loop(three, yes, x0) <body = b (int64 i, bool c, float[4,8] h)
            => (bool d, {results}) {{ d = Identity(c)  {step} }}>""",
        f"""last, y = Scan(x0, xs) <num_scan_inputs = 1, body = b (float[4,8] g, float[4,8] x)
            => ({results}) {{ h = Add(g, x)  {step} }}>""",
    ):
        weights = {
            "w": normal(8, 8) / 3,
            "xs": normal(3, 4, 8),
            "yes": np.True_,
            "three": np.int64(3),
        }
        shape = "4,8" if "If" in text else "3,4,8"
        model, batch = (
            parsed(f"g (float[4,8] x0) => (float[{shape}] y) {{ {text} }}", **weights),
            batches(1, 4)[0],
        )
        with subtests.test(text[:14]):
            seen = []
            tune(
                model,
                [batch] * 3,
                FLOAT16,
                max_error=1,
                metric=lambda got, exact, seen=seen: seen.append((got["y"], exact["y"])) or 0,
            )
            assert error(seen[0][1], run(model, batch["x0"])) < 1e-6
            assert error(seen[0][0].ravel(), reference(converted(model), **batch).ravel()) < 1e-3
            report = audit(model, [batch], FLOAT16)
            assert report.error > 1e-4 and sum(
                x.share for x in report.modules.values()
            ) == pytest.approx(1)


def test_fused_and_random_nodes(tmp_path):
    text = """g (float[N,8] x0) => (float[N,8] y) {
        a = MatMul(x0, w)  b = Mul(a, k)  n = RandomNormalLike(b)  y = Add(b, n) }"""
    model = fused(parsed(text, w=normal(8, 8), k=0.5), tmp_path)
    assert model.graph.node[0].op_type == "FusedMatMul"
    assert 1e-3 < audit(model, batches(2), BFLOAT16).error < 1e-2


def test_kl_and_bits():
    model, given = chain(), batches(3)
    result = tune(model, given, FLOAT16, max_bits=22, metric="kl")
    assert result.raised == {"offset": "float32"}
    rough, fine = (
        np.exp(reference(x, **given[2]).astype(float))
        for x in (converted(model, result.policy), model)
    )
    rough, fine = (x / x.sum(1, keepdims=True) for x in (rough, fine))
    assert result.error == pytest.approx((fine * np.log(fine / rough)).sum(1).mean(), 0.05)


def test_a_batch_is_run_at_most_15_times(monkeypatch):
    calls, plain = collections.Counter(), onnxruntime.InferenceSession.run

    def counted(session, names, feed):
        calls.update(x.tobytes() for x in feed.values() if x.shape == (33, 8))
        return plain(session, names, feed)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", counted)
    text = " ".join(f"[m{i}] x{i + 1} = MatMul(x{i}, w)" for i in range(30))
    model = parsed(
        f"g (float[N,8] x0) => (float[N,8] x30) {{ {text} }}", w=np.linalg.qr(normal(8, 8))[0]
    )
    given = batches(3, 33)
    result = tune(model, given, FLOAT16, max_error=1e-3)
    assert 0 < len(result.raised) < 30 and result.meets_budget
    first = given[0]["x0"]
    assert (
        calls[first.tobytes()] + calls[first.astype(np.float16).astype(np.float32).tobytes()]
        <= result.passes
        <= 15
    )


def test_nothing_is_certified_that_a_graph_cannot_run():
    with pytest.warns(mixprec.PolicyWarning, match="recipe"):
        report = audit(chain(), batches(1), BFLOAT16 | {"recipe": "fp8"})
    assert report.coverage == 0 and "no recipe is applied" in str(report)
    with pytest.raises(mixprec.Error, match="cannot run the rung mxfp8"):
        tune(chain(), batches(3), BFLOAT16, max_error=1, ladder=["mxfp8", "bfloat16"])


def test_batches_as_people_have_them(subtests):
    model, x = chain(), normal(4, 8)
    assert audit(model, {"x0": x.tolist(), "labels": 1}, wide("**")).error == 0
    for cause, given in {
        "lacks the input x0; it has x": [{"x": x}],
        "dict of arrays for x0": [x],
        "a list of batches": x,
        "no batches": [],
        "has the shape": [{"x0": x[0]}],
        "is float32, but a batch gives it <U": [{"x0": [["text"] * 8]}],
        "not finite even": [{"x0": x * np.nan}],
    }.items():
        with subtests.test(cause), pytest.raises(mixprec.Error, match=cause):
            audit(model, given, FLOAT16)


def test_pytorch_is_not_needed(shell):
    shell.write("model.onnx", "").write_bytes(chain().SerializeToString())
    script = """import sys; sys.modules["torch"] = None
import mixprec.onnx, numpy
batches = [{"x0": numpy.eye(8) * i} for i in (1, 2, 3)]
print(mixprec.onnx.tune("model.onnx", batches, {}, max_error=0.01).raised)"""
    assert "offset" in shell.run(sys.executable, "-c", script).stdout
