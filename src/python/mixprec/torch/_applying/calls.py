"""Running one call of a module under its plan."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from mixprec.torch._applying import backward, mending
from mixprec.torch._applying.entering import (
    IN_METHOD,
    IN_OTHER_MODEL,
    IN_STOCK,
    IN_WRAPPER,
    INSIDE,
    OUTSIDE,
    STAGES,
    entry_for,
)
from mixprec.torch._applying.mode import OpMode, Work, call_under
from mixprec.torch._applying.seat import Seat
from mixprec.torch._applying.settings import Resolved, Settings
from mixprec.torch._applying.usage import by_token, is_exporting, while_tracing
from mixprec.torch._applying.widening import Widening
from mixprec.torch._applying.work import as_its_weights, meets_others, work_for
from mixprec.torch._state import claims, regions, torch_flags
from mixprec.torch._tensors import FLOATS, NARROW, is_weight, map_tensors, tensors_anywhere, widened

_C: Any = torch._C
_GRAPH_BREAK = (
    "mixprec: this module needs stricter precision flags than the rest, and one graph cannot "
    "switch them. Compile without fullgraph, or give the whole policy fp32_precision ieee."
)
_EVERY_KIND = (*torch_flags.FLOAT32_KINDS, "sums")
Method = Callable[..., Any]


class _Here(threading.local):
    def __init__(self) -> None:
        self.place = 0
        """The token of the model that the thread is in, times STAGES, plus the stage."""
        self.flagged: Settings | None = None
        """The innermost module that looks after its flags in the backward pass."""


here = _Here()


def run(
    seat: Seat, method: Method, leads_to: int, module: nn.Module, args: Any, kwargs: Any
) -> Any:
    """`leads_to` is the stage that `method` stands for."""
    if _C._len_torch_function_stack():
        # An outer module's mode must not see what is done here.
        return call_under(None, lambda: _run(seat, method, leads_to, module, args, kwargs))
    return _run(seat, method, leads_to, module, args, kwargs)


def run_resting(
    seat: Seat, method: Method, leads_to: int, module: nn.Module, args: Any, kwargs: Any
) -> Any:
    """A quicker `run`, for a module without rules that its model calls with autocast off."""
    if torch.compiler.is_dynamo_compiling() or seat.settings.resolved.opens_wide:
        return run(seat, method, leads_to, module, args, kwargs)
    depth, place = _C._len_torch_function_stack(), seat.rests_at
    outer = _C._get_function_stack_at(0) if depth == 1 else None
    if depth and (type(outer) is not OpMode or outer.work is None or outer.work.claims_flags):
        return run(seat, method, leads_to, module, args, kwargs)
    seat.is_entry = False
    try:
        if depth:
            _C._pop_torch_function_stack()
        if seat.casts_inputs:
            args, kwargs = as_its_weights(module, args, kwargs)
        elif meets_others(seat, args, kwargs):
            with OpMode(Work(seat.settings, mends=True)):
                return method(module, *args, **kwargs)
        elif seat.dtype in NARROW:
            here.place = place - INSIDE + IN_STOCK
        return method(module, *args, **kwargs)
    finally:
        here.place = place
        if depth:
            _C._push_on_torch_function_stack(outer)


def _run(
    seat: Seat, method: Method, leads_to: int, module: nn.Module, args: Any, kwargs: Any
) -> Any:
    device = _device_of(seat, args, kwargs)
    settings, traits = seat.duties.settings.get(device), seat.duties.traits
    if settings is None:
        return method(module, *args, **kwargs)
    is_traced = torch.compiler.is_dynamo_compiling() or is_exporting()
    place, model = here.place, settings.resolved
    stage = _stage_of(place, model, None if is_traced else seat)

    def call() -> Any:
        return method(module, *args, **kwargs)

    may_open = leads_to == IN_METHOD and stage < IN_WRAPPER and settings.dtype is not torch.float32
    if may_open and not _is_given_a_batch(args, kwargs):
        # It may work on the weights, as a merge does, and a region would round its results.
        return call_under(Work(settings, mends=True), call) if seat.may_mix else call()

    outside = regions.current(device)
    inside, following, is_wide, owns_cache = entry_for(
        settings.token, outside, stage, leads_to, traits.shares_weights
    )
    region = inside[1] if inside[0] else None
    widening = Widening() if is_wide else None
    if widening is not None:
        args = [widening.of(x) for x in args]
        kwargs = {name: widening.of(x) for name, x in kwargs.items()}
    elif seat.may_mix and region is None and seat.casts_inputs:
        args, kwargs = as_its_weights(module, args, kwargs)
    if seat.may_mix and not is_wide:
        _mend_in_regions(model.token, seat.dtype in NARROW)
    work = work_for(seat, settings, module, region, is_wide, is_traced, args, kwargs)

    def in_region() -> Any:
        if inside == outside:
            return call_under(work, call)
        with regions.entering(device, inside):
            return call_under(work, call)

    def in_model() -> Any:
        inner = model.token * STAGES + following
        if inner == place:
            return in_region()
        try:
            here.place = inner
            return in_region()
        finally:
            here.place = place
            if owns_cache and not is_traced:
                torch.clear_autocast_cache()

    # An entry claims even the process's flags, which a node of a backward pass may have switched.
    # The root does so for each token, since another model may have got a policy since the last.
    is_entry = stage != INSIDE or not place or traits.is_root
    kinds = _EVERY_KIND if settings.flags is None else traits.kinds
    if kinds and settings.flags is not None and not is_wide:
        kinds += ("sums",)
    if not is_entry and settings.flags is None:
        output = in_model()
    elif is_traced:
        if _must_leave_the_graph(settings.token, kinds):
            # This call then runs untraced, and compiles the module's code under its own flags.
            torch._dynamo.graph_break(msg=_GRAPH_BREAK)
        output = in_model()
    else:
        output = _with_flags(settings, kinds, is_entry, is_wide and outside[0], in_model)

    if widening is not None:
        widening.write_back()
    if outside == regions.FLOAT32 and region is not None:
        # The float32 module around this one has no autocast that would widen the result.
        return widened(output)
    if traits.borrows and leads_to == INSIDE and not is_wide:
        return map_tensors(lambda x: x.to(seat.stored), output, lambda x: x.dtype in FLOATS)
    return output


def _device_of(seat: Seat, args: Any, kwargs: Any) -> str:
    """An offloaded module is on the CPU between calls, and tokens may come from there."""
    if seat.device == "cpu" and len(seat.duties.settings) > 1:
        for tensor in tensors_anywhere((args, kwargs)):
            if not tensor.is_cpu:
                return tensor.device.type
    return seat.device


def _stage_of(place: int, model: Resolved, seat: Seat | None) -> int:
    """With `seat`, a recomputation has the stage that its forward had."""
    if place // STAGES == model.token:
        stage = min(place % STAGES, INSIDE)
    else:
        stage = IN_OTHER_MODEL if place else OUTSIDE
    if seat is None:
        return stage
    if not place and _C._current_graph_task_id() != -1:
        return OUTSIDE if seat.is_entry else INSIDE
    seat.is_entry = stage < IN_WRAPPER
    return stage


def _is_given_a_batch(args: Any, kwargs: Any) -> bool:
    """A scalar is none, for it may be a loss on which to call backward."""
    return any(x.dim() > 0 and not is_weight(x) for x in tensors_anywhere((args, kwargs)))


def _with_flags(
    settings: Settings,
    kinds: tuple[str, ...],
    is_entry: bool,
    leaves_autocast: bool,
    call: Callable[[], Any],
) -> Any:
    outer, first = here.flagged, backward.mark()
    wanted = settings.wanted(kinds)
    if outer is settings and not (is_entry or leaves_autocast) and torch_flags.in_force(wanted):
        return call()
    try:
        here.flagged = settings
        if (wanted or is_entry) and not (claims.is_quiet() and torch_flags.in_force(wanted)):
            with claims.Claim(wanted, model=settings.resolved):
                output = call()
        else:
            output = call()
    finally:
        here.flagged = outer
    has_flags = wanted or settings.flags is not None or claims.is_contested()
    if (has_flags and outer is not settings) or leaves_autocast:
        backward.protect(output, first, settings, kinds, leaves_autocast)
    return output


@while_tracing
def _mend_in_regions(token: int, has_narrow_weights: bool) -> bool:
    model: Resolved = by_token(token)
    mending.mend_in_regions(model, model.target.device, has_narrow_weights or model.stores_narrow)
    return True


@while_tracing
def _must_leave_the_graph(token: int, kinds: tuple[str, ...]) -> bool:
    """Flags are permissions, so a module can stay in a graph that has stricter ones."""
    settings: Settings = by_token(token)
    if torch_flags.are_as_strict(settings.wanted(kinds)):
        return False
    if is_exporting():
        settings.fall_short(
            f"the precision flags of {settings.example} and its like in an exported program, which "
            "has none"
        )
    return not is_exporting()
