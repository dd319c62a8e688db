"""Parts for the small models that audits and searches are tested on."""

import torch
from torch import nn

FLOAT16 = {"autocast": {"cpu": {"dtype": "float16"}}}
BFLOAT16 = {"autocast": {"cpu": {"dtype": "bfloat16"}}}


def error(got, exact):
    return float((got.detach().double() - exact.detach()).norm() / exact.detach().norm())


def causes(report):
    return [(x, report.modules[x].verdict, report.modules[x].op) for x in report.to_mend]


class Does(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def scaled(factor, size=8):
    layer = nn.Linear(size, size, bias=False)
    layer.weight.data = torch.eye(size) * factor
    return layer
