"""The torch function mode of a trial. It also keeps PyTorch's fused paths from skipping modules."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from mixprec.measure._runner import LOSS
from mixprec.torch._applying.mode import NOT_COMPUTING, OpMode, Redispatching
from mixprec.torch._applying.ops import op_name
from mixprec.torch._measuring.preserving import Journal
from mixprec.torch._simulating.layer import Simulated
from mixprec.torch._tensors import NARROW, is_narrow, tensors_in, widened

_C: Any = torch._C

CASTS = frozenset(["to", "type", "type_as", "half", "bfloat16", "float", "double"])
_WRITERS = frozenset(
    [
        "__setitem__",
        *(f"__i{x}__" for x in ["add", "sub", "mul", "div", "truediv", "pow", "and", "or", "xor"]),
    ]
)
_NOT_WRITERS = frozenset(
    ["requires_grad_", "detach_", "squeeze_", "unsqueeze_", "t_", "transpose_"]
)
# What these draw can depend on the dtype, and a run must draw what its reference does.
_DRAWING = frozenset(["dropout", "rand", "randn", "rand_like", "randn_like", "normal"])


def written_by(op: str, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    if (op.endswith("_") and not op.endswith("__") and op not in _NOT_WRITERS) or op in _WRITERS:
        return tensors_in(args[0] if args else next(iter(kwargs.values()), None))
    return tensors_in(args[0] if kwargs.get("inplace") else kwargs.get("out"))


def with_wide_dtypes(args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments that name a narrow dtype name float32 instead."""

    def wide(value: Any) -> Any:
        return torch.float32 if isinstance(value, torch.dtype) and is_narrow(value) else value

    return [wide(x) for x in args], {name: wide(x) for name, x in kwargs.items()}


class Watch(Redispatching):
    """For one run. Its subclasses measure ops, and its listener modules."""

    def __init__(self, journal: Journal) -> None:
        super().__init__()
        self.journal, self.policys_mode = journal, OpMode(None)
        self.stack: list[str] = []
        self.on_enter: list[Callable[[str], None]] = []
        self.on_leave: list[Callable[[str, Any], None]] = []
        self.casts: dict[str, torch.dtype] = {}
        """The modules whose own code narrows a tensor."""

    @property
    def layer(self) -> Simulated | None:
        work = self.policys_mode.work
        return None if work is None else work.simulated

    @property
    def module(self) -> str:
        """Whose code runs. A method other than forward has no hooks."""
        return self.layer.name if self.layer else self.stack[-1] if self.stack else ""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        classes: Any,
        args: Any = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        op, kwargs = op_name(func).partition(".")[0], kwargs or {}
        if op in NOT_COMPUTING:
            return func(*args, **kwargs)
        if self.goes_inside(func, classes):
            return self.call_inside(func, args, kwargs)
        written = written_by(op, args, kwargs)
        with _C.DisableTorchFunction():
            for tensor in written:
                self.journal.before_writing(tensor)
        return self.compute(op, func, args, kwargs, written)

    def compute(
        self, op: str, func: Any, args: Any, kwargs: Any, written: list[torch.Tensor]
    ) -> Any:
        if op in _DRAWING and not written and (op != "dropout" or all(args[1:])):
            dtype = kwargs.get("dtype") or next((x.dtype for x in tensors_in(args)), None)
            if dtype in NARROW:
                args, kwargs = with_wide_dtypes(*widened((args, kwargs)))
                return func(*args, **kwargs).to(dtype)
        result = func(*args, **kwargs)
        if op in CASTS and isinstance(result, torch.Tensor) and is_narrow(result.dtype):
            self.casts[self.module] = result.dtype
        return result

    def enter(self, name: str) -> None:
        self.stack.append(name)
        for listener in self.on_enter:
            listener(name)

    def leave(self, output: Any) -> None:
        name = self.stack.pop()
        with _C.DisableTorchFunction():
            for listener in self.on_leave:
                listener(name, output)

    def loss(self, function: Callable[[Any, Any], Any], output: Any, batch: Any) -> Any:
        self.enter(LOSS)
        loss = function(output, batch)
        self.leave(loss)
        return loss

    @contextlib.contextmanager
    def over(self, names: dict[nn.Module, str]) -> Iterator[None]:
        with contextlib.ExitStack() as hooks:
            for module, name in names.items():
                if isinstance(module, torch.jit.ScriptModule):
                    continue

                def before(_: nn.Module, args: Any, name: str = name) -> None:
                    self.enter(name)

                def after(_: nn.Module, args: Any, output: Any) -> None:
                    self.leave(output)

                hooks.enter_context(module.register_forward_pre_hook(before, prepend=True))
                hooks.enter_context(module.register_forward_hook(after, always_call=True))
            # The policy's mode must lie beneath this one, so the model is not left to open it.
            with self.policys_mode, self:
                yield
