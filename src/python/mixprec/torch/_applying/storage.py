"""Keeping a module's parameters and buffers in the dtype that its plan gives."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import nn

from mixprec import _core
from mixprec.torch._applying.holders import follow_new_dtypes
from mixprec.torch._tensors import FLOATS, NARROW, dtype_named, name_of

Table = dict[torch.dtype, torch.dtype]
"""For the dtype that a tensor would have without the policy, the one that it gets."""

Convert = Callable[[torch.Tensor], torch.Tensor]

AS_GIVEN: Table = {dtype: dtype for dtype in FLOATS}


def table_for(plan: _core.ModulePlan) -> Table:
    table = {dtype: dtype_named(plan.stored(name_of(dtype))) or dtype for dtype in FLOATS}
    return AS_GIVEN if table == AS_GIVEN else table


def widest(tables: Iterable[Table]) -> Table:
    """For a tensor that modules share: it serves them all."""
    first, *others = tables
    if all(other is first for other in others):
        return first
    return {
        dtype: functools.reduce(torch.promote_types, (one[dtype] for one in others), first[dtype])
        for dtype in FLOATS
    }


def own_tensors(module: nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    """The floating-point parameters and buffers that are not a child's."""
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None and tensor.dtype in FLOATS and not nn.parameter.is_lazy(tensor):
            yield name, tensor


def is_plain(tensor: torch.Tensor) -> bool:
    """A sharded or quantised tensor belongs to the library that made it."""
    is_own = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return is_own and tensor.layout == torch.strided


def identity(tensor: torch.Tensor) -> object:
    """Equal for tensors that are the same memory."""
    if not is_plain(tensor) or not tensor.data_ptr():
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def fits(tensor: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether no value becomes infinite."""
    if tensor.is_meta or torch.finfo(dtype).max >= torch.finfo(tensor.dtype).max:
        return True
    return not (tensor.to(dtype).isinf() & tensor.isfinite()).any()


@dataclasses.dataclass
class Held:
    """The tensors of one module whose dtypes a policy decides."""

    tables: dict[str, Table]
    stock: dict[str, torch.dtype]
    """The dtype that each would have without the policy."""

    def wanted(self, name: str) -> torch.dtype:
        return self.tables[name][self.stock[name]]

    def tensors(self, module: nn.Module) -> list[tuple[str, torch.Tensor]]:
        return [(name, x) for name, x in own_tensors(module) if name in self.tables and is_plain(x)]

    def successors(self, module: nn.Module) -> list[tuple[nn.Module, "Held"]]:
        """The tensors that stand for one which has gone, as those of a weight norm do."""
        own = dict(own_tensors(module))
        gone = [dtype for name, dtype in self.stock.items() if name not in own]
        parametrizations = module._modules.get("parametrizations") or nn.Module()
        found = []
        for part in (module, *parametrizations.children()) if gone else ():
            names = [name for name, _ in own_tensors(part) if name not in self.stock]
            found.append(
                (part, Held(dict.fromkeys(names, AS_GIVEN), dict.fromkeys(names, gone[0])))
            )
        return found

    def through_cast(self, module: nn.Module, convert: Convert) -> Convert:
        """`convert`, as Module.to passes it down, but giving these tensors their storage."""
        self.stock = {name: converted(convert, dtype) for name, dtype in self.stock.items()}
        kept = {
            id(one): (one, self.wanted(name))
            for name, tensor in self.tensors(module)
            for one in (tensor, tensor.grad if tensor.is_leaf else None)
            if one is not None
        }

        def keeping(tensor: torch.Tensor) -> torch.Tensor:
            moved = convert(tensor)
            _, dtype = kept.get(id(tensor), (None, moved.dtype))
            if moved.dtype is dtype:
                return moved
            if (tensor.dtype, tensor.device) == (dtype, moved.device) and (
                tensor.stride() == moved.stride()
            ):
                return tensor
            return torch.empty_like(moved, dtype=dtype).copy_(tensor)

        return keeping


def converted(convert: Convert, dtype: torch.dtype) -> torch.dtype:
    """What `convert` makes of this dtype."""
    result = convert(torch.empty(0, dtype=dtype, device="cpu")).dtype
    return result if result in FLOATS else dtype


_Holding = Iterable[tuple[nn.Module, Held]]


def _changes(
    holding: _Holding, restores: bool
) -> Iterator[tuple[nn.Module, str, torch.Tensor, torch.dtype]]:
    for module, held in holding:
        for name, tensor in held.tensors(module):
            dtype = held.stock[name] if restores else held.wanted(name)
            if tensor.dtype is not dtype:
                yield module, name, tensor, dtype


def store(holding: _Holding, *, restores: bool = False) -> None:
    """Gives the tensors their storage in place or, with `restores`, their own dtypes back."""
    changes = {id(x): (x, dtype, identity(x)) for _, _, x, dtype in _changes(holding, restores)}
    made: dict[object, torch.Tensor] = {}
    before = {tensor: tensor.dtype for tensor, _, _ in changes.values()}
    for tensor, dtype, memory in changes.values():
        with torch.inference_mode(tensor.is_inference()):
            if memory not in made:
                made[memory] = tensor.detach().to(dtype)
            tensor.data = made[memory]
            if tensor.is_leaf and tensor.grad is not None:
                tensor.grad.data = tensor.grad.to(dtype)
    follow_new_dtypes(before)


@contextlib.contextmanager
def again_after(holding: _Holding) -> Iterator[None]:
    """Gives their storage to the tensors that the block puts in place of others."""
    before = [(module, held, dict(held.tensors(module))) for module, held in holding]
    yield
    for module, held, old in before:
        new = [(name, x) for name, x in held.tensors(module) if x is not old.get(name)]
        held.stock.update({name: x.dtype for name, x in new})
    store((module, held) for module, held, _ in before)


@contextlib.contextmanager
def borrowed(holding: _Holding) -> Iterator[None]:
    """As store, for a trial. The real parameters are set aside, so that nothing happens to them."""
    stand_ins: dict[int, Any] = {}
    with contextlib.ExitStack() as undo:
        for module, name, tensor, dtype in _changes(holding, restores=False):
            if name in module._buffers:
                undo.callback(setattr, tensor, "data", tensor.data)
                tensor.data = tensor.detach().to(dtype)
                continue
            if id(tensor) not in stand_ins:
                stand_ins[id(tensor)] = nn.Parameter(tensor.to(dtype), tensor.requires_grad)
            undo.callback(_put, module, name, tensor)
            _put(module, name, stand_ins[id(tensor)])
        yield


def _put(module: nn.Module, name: str, weight: Any) -> None:
    module._parameters[name] = weight


def has_narrow_weights(module: nn.Module) -> bool:
    return any(x is not None and x.dtype in NARROW for x in module._parameters.values())
