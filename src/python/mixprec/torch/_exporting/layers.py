"""A model's layers, as an export sees them."""

import collections
import math
from typing import TypeGuard

from torch import nn

from mixprec import _core
from mixprec._errors import printable
from mixprec._policies.imports import has_other_product
from mixprec.torch._applying import storage
from mixprec.torch._tensors import name_of

Kind = _core.LayerKind


def is_plain_linear(module: nn.Module) -> TypeGuard[nn.Linear]:
    """nn.MultiheadAttention uses the weight of its out_proj without calling that."""
    is_unused = isinstance(module, nn.modules.linear.NonDynamicallyQuantizableLinear)
    return isinstance(module, nn.Linear) and not is_unused and "weight" in module._parameters


def export_model(model: nn.Module) -> _core.ExportModel:
    modules = {printable(name): x for name, x in model.named_modules(remove_duplicate=False)}
    users = collections.Counter(
        storage.identity(x) for module in modules.values() for x in module.parameters(recurse=False)
    )
    layers = []
    for name, module in modules.items():
        stacks = [x.shape for x in module.parameters(recurse=False) if x.ndim == 3]
        if isinstance(module, nn.Linear):
            kind = Kind.LINEAR if is_plain_linear(module) else Kind.OTHER
            if kind is Kind.LINEAR and users[storage.identity(module.weight)] > 1:
                kind = Kind.TIED
            layers.append(_core.ExportLayer(name, kind, module.in_features, module.out_features))
        elif stacks and name.endswith("experts"):
            inner, columns = (math.gcd(*(x[axis] for x in stacks)) for axis in (2, 1))
            layers.append(_core.ExportLayer(name, Kind.EXPERTS, inner, columns))
        elif has_other_product(module):
            layers.append(_core.ExportLayer(name, Kind.OTHER, 0, 0))
    dtypes = [name_of(x.dtype) for x in model.parameters() if x.ndim > 1 and x.is_floating_point()]
    return _core.ExportModel(
        layers, list(modules), max(dtypes, key=dtypes.count, default="float32")
    )
