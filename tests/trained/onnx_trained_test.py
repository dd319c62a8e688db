"""The ONNX converter, audit and tune on trained models."""

import math
import random

import catalogue
import exports
import graphs
import mixprec.onnx
import onnxruntime
import pytest
import torch
from onnx_models import FLOAT16, error, reference

pytestmark = pytest.mark.filterwarnings("ignore::mixprec.PolicyWarning")


def in_onnxruntime(model, batch):
    source = model if isinstance(model, bytes) else str(model)
    return onnxruntime.InferenceSession(source).run(None, batch)[0]


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "one",
    [
        *catalogue.cases(catalogue.MINILM),
        *catalogue.cases(catalogue.RESNET, catalogue.GPT2, catalogue.SMOLLM2, slow=True),
    ],
)
def test_an_export_computes_as_pytorch_does(one, dynamo, tmp_path):
    model, draw = one.load()[0].float(), random.Random(1)
    if one is catalogue.RESNET:
        model.forward, batch = model.forward_features, {"x": catalogue.crops(1, 64, rows=2)[0]}
        model.fc = None
    else:
        tokens = catalogue.windows(one.name, 1, 16, rows=4 - 2 * (one is catalogue.MINILM))[0]
        batch = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        model.config.use_cache, model.pooler = False, None
    path = exports.exported(
        model, batch, tmp_path / "model.onnx", dynamo=dynamo, opset_version=22 if dynamo else 20
    )
    has_bfloat16 = dynamo or one is not catalogue.RESNET
    dtypes = [["float16", "bfloat16"] if has_bfloat16 else ["float16"]] * (1 + dynamo) + [
        ["float16"]
    ] * dynamo
    ratios = exports.compare(
        model, batch, [path], [exports.random_file(draw, model, x) for x in dtypes]
    )
    print(f"{one.name}: the error is {min(ratios):.2f} to {max(ratios):.2f} of PyTorch's")


def test_the_audits_error_is_that_of_true_float16(tmp_path):
    path, batches = graphs.minilm(tmp_path)
    batch = {name: x[:, :16] for name, x in batches(1, 0)[0].items()}
    report = mixprec.onnx.audit(path, [batch], FLOAT16)
    true = error(
        reference(mixprec.onnx.convert(path, FLOAT16), **batch), in_onnxruntime(path, batch)
    )
    assert report.to_mend == [] and report.error == pytest.approx(true, 0.25)


def test_a_quantised_model_keeps_its_integer_products(tmp_path):
    path, batches = graphs.minilm(tmp_path, "onnx/model_quantized.onnx")
    converted, (batch,) = mixprec.onnx.convert(path, FLOAT16), batches(1, 0)
    assert sum(node.op_type == "MatMulInteger" for node in converted.graph.node) == 36
    assert exports.products_in(converted) == ["float16"] * 12
    exact = in_onnxruntime(graphs.minilm(tmp_path)[0], batch)
    got, before = in_onnxruntime(converted.SerializeToString(), batch), in_onnxruntime(path, batch)
    assert error(got, exact) < 1.1 * error(before, exact)


@pytest.mark.slow
def test_flan_t5_from_its_nan_to_a_tuned_model(tmp_path):
    path, batches = graphs.flan_t5_encoder(tmp_path)
    report = mixprec.onnx.audit(path, batches(2, 0), FLOAT16)
    assert (report.error, report.suspects[0]) == (math.inf, "block.1.layer.1.DenseReluDense.wo")
    result = mixprec.onnx.tune(path, batches(6, 0), FLOAT16, max_error=0.01)
    assert result.meets_budget and all(name.endswith(".wo") for name in result.raised)
    batch = {name: x[:, :16] for name, x in batches(1, 1)[0].items()}
    assert not math.isfinite(reference(mixprec.onnx.convert(path, FLOAT16), **batch).sum())
    got = reference(mixprec.onnx.convert(path, result.policy), **batch)
    assert error(got, in_onnxruntime(path, batch)) < 0.01


@pytest.mark.slow
def test_a_voice_keeps_its_durations(tmp_path):
    path, batches = graphs.piper(tmp_path, "john")
    result = mixprec.onnx.tune(path, batches(9, 0), FLOAT16, max_error=0.05)
    assert result.meets_budget and not any(name.startswith("dec.") for name in result.raised)
    converted = mixprec.onnx.convert(path, result.policy).SerializeToString()
    for batch in batches(10, 1):
        assert error(in_onnxruntime(converted, batch), in_onnxruntime(path, batch)) < 0.05
