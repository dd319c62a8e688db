"""The casts that a person adds to a model that raises, as a reference for mixprec's own."""

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

F32, BF16, F16 = torch.float32, torch.bfloat16, torch.float16


def cast(dtype, value, only=(F32, BF16, F16)):
    return tree_map_only(torch.Tensor, lambda x: x.to(dtype) if x.dtype in only else x, value)


class CastWhereItRaises(TorchFunctionMode):
    """One cast for each error."""

    def __init__(self):
        super().__init__()
        self.is_wide = False

    def __torch_function__(self, func, classes, args=(), kwargs=None):
        kwargs = kwargs or {}
        try:
            return func(*args, **kwargs)
        except RuntimeError:
            pass
        given = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        floats = [x for x in given if x.is_floating_point()]
        name = func.__name__
        weights = [x for x in floats if nn.Parameter in (type(x), type(x._base))]
        if name in ("cat", "stack"):
            with torch.autocast("cpu", enabled=False):
                return func(*args, **kwargs)
        if name == "__setitem__" or (name[-1] == "_" and name[-2] != "_"):
            dtype = floats[0].dtype
        elif weights and "norm" not in name and not self.is_wide:
            dtype = weights[0].dtype
        else:
            dtype = F32
        wide_args, wide_kwargs = cast(dtype, (args, kwargs))
        result = func(*wide_args, **wide_kwargs)
        if name == "batch_norm":
            for statistic, updated in zip(args[1:3], wide_args[1:3], strict=True):
                statistic.copy_(updated)
        return result
