"""Audits of a model as it trains."""

import math

import models
import pytest
import torch
from audited import BFLOAT16, FLOAT16, Does, causes, scaled
from mixprec.torch import audit
from torch import nn


def total(output, _):
    return output.float().sum()


def test_dropouts_scaling_overflows_only_in_training():
    model, x = (
        models.chain(a=scaled(1e4), drop=nn.Dropout(0.9), b=scaled(1e-3))[0],
        torch.ones(9, 8),
    )
    assert causes(audit(model, [x], FLOAT16)) == []
    report = audit(model, [x], FLOAT16, loss=total)
    assert causes(report)[0] == ("drop", "overflows", "dropout")
    assert report.loss_scale is None
    assert report.mended.output < 1e-3


def test_a_loss_that_overflows():
    model, x = models.chain(a=scaled(300))
    report = audit(model, [x], FLOAT16, loss=lambda out, _: (out * out).mean())
    assert causes(report) == [("(loss)", "overflows", "mul")]
    assert (report.loss_error, report.loss_scale, report.rules) == (math.inf, None, [])
    assert report.headline.startswith("The loss is not finite, because the loss function overflows")


def test_a_loss_that_only_training_runs():
    class Detector(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.loss = scaled(9.4), Does(lambda z: -(1 - z.sigmoid()).log().mean())

        def forward(self, x):
            return self.loss(self.head(x)) if self.training else self.head(x)

    model, x = Detector().eval(), torch.ones(8)
    assert audit(model, [x], FLOAT16).notes[0].startswith("These modules never ran: loss.")
    report = audit(model, [x], FLOAT16, loss=total)
    assert causes(report) == [("loss", "overflows", "log")]
    assert report.mended.loss < 1e-3
    assert not model.training


def test_a_weights_gradient_that_overflows():
    model, _ = models.chain(a=scaled(1e-3), b=scaled(1))
    report = audit(model, [300 + torch.randn(512, 8)], FLOAT16, loss=total)
    assert (report.to_mend, report.gradient_error) == (["a"], math.inf)
    assert report.headline.startswith(
        "The gradients are not finite, because the backward pass of a"
    )
    assert report.loss_scale == 1 / 16  # The gradient is 512 x 300.
    assert report.mended.weight_gradients < 1e-3


def test_a_loss_scale_saves_the_gradients():
    model, batch = models.build("llama")
    report = audit(model, [batch], FLOAT16, loss=lambda out, _: out.loss / 1e3)
    assert report.modules["model.layers.0.mlp.up_proj"].gradient.underflow > 0
    assert report.modules["model.layers.0.mlp"].gradient.error_so_far > 0.02
    assert report.mended.weight_gradients < 0.003 < report.gradient_error / 3
    scaled = audit(model, [batch], FLOAT16, loss=lambda out, _: out.loss / 1e3 * report.loss_scale)
    assert scaled.modules["model.layers.0.mlp"].gradient.error_so_far < 0.003


@pytest.mark.parametrize("reentrant", [None, False, True])
def test_gradients_equal_those_of_a_real_step(reentrant):
    model, batch = models.build("llama")
    exact, rough = models.step(model, batch), models.step(model, batch, models.BFLOAT16)
    got, want = (
        torch.cat([x.flatten() for name, x in step.items() if "gradient" in name])
        for step in (rough, exact)
    )
    model = models.checkpoint(model, reentrant)
    report = audit(model, [batch], BFLOAT16, loss=lambda out, _: out.loss, exact=True)
    assert report.gradient_error == pytest.approx(
        float((got - want).norm() / want.norm()), rel=1e-3
    )
    assert report.to_mend == []


def test_updates_that_16_bits_would_lose():
    model, x = models.chain(
        a=nn.Linear(8, 8, bias=False), norm=nn.BatchNorm1d(8, 1e-5, 1e-3, False)
    )
    model.a.weight.data[:6] = 1 + torch.rand(6, 8)  # bfloat16's steps are 1/128 there.
    model.a.weight.data[6:] = 1e-3 * torch.rand(2, 8)

    def loss(out, _):
        return out.float().pow(3).sum()

    assert audit(model, [x], BFLOAT16, loss=loss).modules["a"].lost_updates is None
    report = audit(model, [x], {**BFLOAT16, "storage": "bfloat16"}, loss=loss, max_error=0.5)
    assert report.modules["a"].lost_updates == 0.75
    assert report.modules["norm"].lost_updates >= 0.25  # Of the variance, which starts at 1.
    assert report.rules == [{"match": "^*", "storage": "float32"}]
    faster = audit(model.bfloat16(), [x], BFLOAT16, loss=loss, learning_rate=0.01)
    assert faster.modules["a"].lost_updates == 0
