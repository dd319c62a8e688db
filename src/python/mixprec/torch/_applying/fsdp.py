"""FSDP2's groups, each with the dtype in which a policy needs its parameters."""

import collections
from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch
from torch import nn

from mixprec._errors import Error, wrong_type
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.torch._applying import storage
from mixprec.torch._applying.plan import plan_governing
from mixprec.torch._applying.recipes import linear_shape
from mixprec.torch._tensors import dtype_named, name_of

if TYPE_CHECKING:
    from torch.distributed.fsdp import MixedPrecisionPolicy

_Kind = tuple[torch.dtype, torch.dtype]
"""What a group's parameters have in common: their stored dtype, and the one that is gathered."""


def fsdp_groups(
    model: nn.Module, policy: PolicyLike, blocks: Iterable[nn.Module] = ()
) -> list[tuple[nn.Module, "MixedPrecisionPolicy"]]:
    """The modules to give to `fully_shard`, in that order, each with its `mp_policy`.

    They are `blocks`, the model, and those parts of them that need another dtype. A weight is
    gathered in the narrowest dtype that gives the results of an unsharded model under `policy`, and
    gradients are summed in float32. Shard the groups, and then call `apply` with the same policy.
    """
    from torch.distributed.fsdp import MixedPrecisionPolicy

    if not isinstance(model, nn.Module):
        raise wrong_type(model, "a torch.nn.Module as the first argument")
    if isinstance(blocks, nn.Module) and not isinstance(blocks, Iterable):
        raise wrong_type(blocks, "a list of modules, such as the model's layers")
    units = {model, *blocks}
    if not units <= {*model.modules()}:
        raise Error("blocks must be parts of the model")
    groups = _Grouping(model, _kinds(model, Policy(policy)), units).groups
    return [
        (module, MixedPrecisionPolicy(dtype, torch.float32, cast_forward_inputs=False))
        for module, (_, dtype) in groups
    ]


def _kinds(model: nn.Module, policy: Policy) -> dict[torch.Tensor, _Kind]:
    governing, _ = plan_governing(model, policy, None, False)
    kinds: dict[torch.Tensor, _Kind] = {}
    named = model.named_modules(remove_duplicate=False)
    for (_, module), settings in zip(named, governing.settings.values(), strict=True):
        is_linear = linear_shape(module) is not None
        for name, weight in storage.own_tensors(module):
            if name in module._parameters:
                dtype = dtype_named(settings.plan.fetched(name_of(weight.dtype), is_linear))
                _, other = kinds.get(weight, (None, dtype))
                assert dtype is not None and other is not None
                kinds[weight] = weight.dtype, torch.promote_types(dtype, other)
    return kinds


class _Grouping:
    def __init__(
        self, model: nn.Module, kinds: dict[torch.Tensor, _Kind], units: set[nn.Module]
    ) -> None:
        self.kinds, self.units = kinds, units
        self.uses = collections.Counter(_weights(model))
        self.groups: list[tuple[nn.Module, _Kind]] = []
        self.seen: set[nn.Module] = set()
        self._visit(model, (torch.float32, torch.float32))

    def _can_be_group(self, module: nn.Module) -> bool:
        """FSDP gathers a group when it is called, and a tied weight can be in only one."""
        uses = collections.Counter(_weights(module))
        is_whole = all(self.uses[weight] == count for weight, count in uses.items())
        return is_whole and type(module).forward is not nn.Module.forward

    def _bound_to(self, module: nn.Module) -> list[torch.Tensor]:
        """The weights beneath it that no smaller group can take."""
        if isinstance(module, nn.MultiheadAttention):  # It never calls its child.
            return list(module.parameters())
        bound: list[torch.Tensor] = list(module.parameters(recurse=False))
        for child in module.children():
            bound += [] if self._can_be_group(child) else self._bound_to(child)
        return bound

    def _free(self, module: nn.Module) -> list[torch.Tensor]:
        """The weights beneath it that are in no block."""
        children = [child for child in module.children() if child not in self.units]
        return [
            *module.parameters(recurse=False),
            *(x for one in children for x in self._free(one)),
        ]

    def _kind_of(self, module: nn.Module, around: _Kind) -> _Kind:
        bound = [self.kinds[x] for x in self._bound_to(module) if x in self.kinds]
        if bound:
            gathered = bound[0][1]
            for _, dtype in bound:
                gathered = torch.promote_types(gathered, dtype)
            return bound[0][0], gathered
        sizes: collections.Counter[_Kind] = collections.Counter()
        for weight in self._free(module):
            if weight in self.kinds:
                sizes[self.kinds[weight]] += weight.numel()
        if not sizes or (around in sizes and module not in self.units):
            return around
        return sizes.most_common(1)[0][0]

    def _visit(self, module: nn.Module, around: _Kind) -> None:
        if module in self.seen:
            return
        is_root = not self.seen
        self.seen.add(module)
        is_free = is_root or self._can_be_group(module)
        kind = self._kind_of(module, around) if is_free else around
        for child in () if isinstance(module, nn.MultiheadAttention) else module.children():
            self._visit(child, kind)
        if is_free and (module in self.units or kind != around):
            self.groups.append((module, kind))


def _weights(module: nn.Module) -> list[torch.Tensor]:
    return [weight for _, weight in module.named_parameters(remove_duplicate=False)]
