"""Running one call of a module under its plan."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from mixprec.torch._applying import backward, mending
from mixprec.torch._applying.mode import OpMode, Work, call_under
from mixprec.torch._applying.seat import Seat
from mixprec.torch._applying.settings import (
    IN_METHOD,
    IN_OTHER_MODEL,
    IN_STOCK,
    IN_WRAPPER,
    INSIDE,
    OUTSIDE,
    STAGES,
    Settings,
    state_inside,
)
from mixprec.torch._applying.storage import has_narrow_weights
from mixprec.torch._applying.usage import by_token, while_tracing
from mixprec.torch._applying.widening import Widening
from mixprec.torch._state import claims, regions, torch_flags
from mixprec.torch._tensors import (
    FLOATS,
    NARROW,
    is_weight,
    map_tensors,
    parts_of,
    tensors_anywhere,
    widened,
)

_C: Any = torch._C
_EVERY_KIND = (*torch_flags.FLOAT32_KINDS, "sums")
_PLAIN_VALUES = (torch.Tensor, tuple, list, dict, int, float, str, type(None))


class _Here(threading.local):
    def __init__(self) -> None:
        self.place = 0
        """The token of the model that the thread is in, times STAGES, plus the stage."""
        self.flagged: Settings | None = None
        """The innermost module that looks after its flags in the backward pass."""


here = _Here()


def run_resting(
    seat: Seat, method: Callable[..., Any], leads_to: int, module: nn.Module, args: Any, kwargs: Any
) -> Any:
    """A quicker `run`, for a module without rules that is called with autocast off."""
    if torch.compiler.is_dynamo_compiling():
        return run(seat, method, leads_to, module, args, kwargs)
    depth, settings = _C._len_torch_function_stack(), seat.settings
    outer = _C._get_function_stack_at(0) if depth == 1 else None
    is_ours = type(outer) is OpMode and outer.work is not None and not outer.work.claims_flags
    if (depth and not is_ours) or settings.resolved.opens_wide:
        return run(seat, method, leads_to, module, args, kwargs)
    seat.is_entry = False
    try:
        if depth:
            _C._pop_torch_function_stack()
        if seat.casts_inputs:
            args, kwargs = _as_its_weights(module, args, kwargs)
        elif _meets_others(seat, args, kwargs):
            with OpMode(Work(settings, mends=True)):
                return method(module, *args, **kwargs)
        elif seat.dtype in NARROW:
            here.place = seat.rests_at + IN_STOCK - INSIDE
        return method(module, *args, **kwargs)
    finally:
        here.place = seat.rests_at
        if depth:
            _C._push_on_torch_function_stack(outer)


def run(
    seat: Seat, method: Callable[..., Any], leads_to: int, module: nn.Module, args: Any, kwargs: Any
) -> Any:
    """`leads_to` is the stage that `method` stands for."""
    if _C._len_torch_function_stack():
        # An outer module's mode must not see what is done here.
        return call_under(None, lambda: _run(seat, method, leads_to, module, args, kwargs))
    return _run(seat, method, leads_to, module, args, kwargs)


def _run(
    seat: Seat, method: Callable[..., Any], leads_to: int, module: nn.Module, args: Any, kwargs: Any
) -> Any:
    duties, device = seat.duties, _device_of(seat, args, kwargs)
    settings = duties.settings.get(device)
    if settings is None:
        return method(module, *args, **kwargs)
    traits, model = duties.traits, settings.resolved
    is_traced = torch.compiler.is_dynamo_compiling() or _is_exporting()
    place = here.place
    stage = (
        place % STAGES if place // STAGES == model.token else IN_OTHER_MODEL if place else OUTSIDE
    )
    stage = min(stage, INSIDE)
    if not is_traced:
        if not place and _C._current_graph_task_id() != -1:
            stage = OUTSIDE if seat.is_entry else INSIDE
        else:
            seat.is_entry = stage < IN_WRAPPER

    def call() -> Any:
        return method(module, *args, **kwargs)

    if leads_to == IN_METHOD and stage < IN_WRAPPER and not _is_given_a_batch(args, kwargs):
        # It may work on the weights, as a merge does, and a region would round its results.
        if settings.dtype is not torch.float32:
            return call_under(Work(settings, mends=True), call) if seat.may_mix else call()

    outside = regions.current(device)
    inside = state_inside(settings.token, outside, stage, traits.shares_weights)
    is_wide = settings.dtype is torch.float32 or inside == regions.FLOAT32
    next_stage = INSIDE if leads_to == INSIDE else stage if stage >= IN_WRAPPER else leads_to
    if next_stage == IN_METHOD and stage < IN_WRAPPER:
        if outside[0] or inside == outside:
            next_stage = INSIDE  # The cache is the caller's.
        else:
            inside = inside[0], inside[1], False
    owns_cache = stage == IN_METHOD and next_stage == INSIDE and outside[0] and inside[0]
    if owns_cache:
        inside = True, inside[1], inside[1] is outside[1] or not traits.shares_weights

    widening = None
    if is_wide:
        widening = Widening()
        args = [widening.of(x) for x in args]
        kwargs = {name: widening.of(x) for name, x in kwargs.items()}
    elif seat.may_mix and not inside[0] and seat.casts_inputs:
        args, kwargs = _as_its_weights(module, args, kwargs)
    if seat.may_mix:
        _mend_in_regions(model.token, seat.dtype in NARROW)
    work = _work(seat, settings, module, inside, is_wide, is_traced, args, kwargs)

    def in_region() -> Any:
        if inside == outside:
            return call_under(work, call)
        with regions.entering(device, inside):
            return call_under(work, call)

    def in_model() -> Any:
        inner = model.token * STAGES + next_stage
        if inner == place:
            return in_region()
        try:
            here.place = inner
            return in_region()
        finally:
            here.place = place
            if owns_cache and not is_traced:
                torch.clear_autocast_cache()

    # An entry also claims the process's flags, which a node of a backward pass may have switched.
    is_entry = stage != INSIDE or not place
    kinds = _EVERY_KIND if settings.flags is None else traits.kinds
    if kinds and settings.flags is not None and not is_wide:
        kinds += ("sums",)
    if is_traced:
        if is_entry or settings.flags is not None:
            _check_flags(settings.token, kinds)
        output = in_model()
    elif is_entry or settings.flags is not None:
        output = _with_flags(settings, kinds, is_entry, is_wide and outside[0], in_model)
    else:
        output = in_model()

    if widening is not None:
        widening.write_back()
    if outside == regions.FLOAT32 and inside[0]:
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


def _is_given_a_batch(args: Any, kwargs: Any) -> bool:
    """A scalar is none, for it may be a loss on which to call backward."""
    return any(x.dim() > 0 and not is_weight(x) for x in tensors_anywhere((args, kwargs)))


def _has_other_floats(values: Any, dtype: torch.dtype) -> bool:
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.dtype is not dtype and value.dtype in FLOATS:
                return True
        elif isinstance(value, (tuple, list, dict)) and _has_other_floats(parts_of(value), dtype):
            return True
    return False


def _meets_others(seat: Seat, args: Any, kwargs: Any) -> bool:
    """Whether the module's own code can have tensors of more than one dtype."""
    traits = seat.duties.traits
    if traits.is_plain and not seat.has_tensors:
        return False
    return traits.holds_others or _has_other_floats((*args, *kwargs.values()), seat.stored)


def _as_its_weights(module: nn.Module, args: Any, kwargs: Any) -> tuple[Any, Any]:
    dtype = next(x for x in module._parameters.values() if x is not None).dtype
    if dtype not in FLOATS or not _has_other_floats((*args, *kwargs.values()), dtype):
        return args, kwargs

    def cast(value: Any) -> Any:
        return map_tensors(lambda x: x.to(dtype), value, lambda x: x.dtype in FLOATS)

    return [cast(x) for x in args], {name: cast(x) for name, x in kwargs.items()}


def _work(
    seat: Seat,
    settings: Settings,
    module: nn.Module,
    inside: regions.State,
    is_wide: bool,
    is_traced: bool,
    args: Any,
    kwargs: Any,
) -> Work | None:
    """What the module's ops need of the mode, if anything."""
    traits, model = seat.duties.traits, settings.resolved
    is_on, region, _ = inside
    widens_weights = is_wide and has_narrow_weights(module)
    if widens_weights and settings.stores_float32:
        _note_narrow_weights(settings.token)
    if is_on:
        # An exported program cannot take the kernels on autocast's key along.
        others = [one for one in (*model.narrow_dtypes, seat.dtype) if one in NARROW]
        mends = seat.may_mix and any(one is not region for one in others)
        mends = mends or (seat.may_mix and seat.dtype in NARROW and _is_exporting())
    elif not is_wide:
        mends = seat.may_mix and not seat.casts_inputs and _meets_others(seat, args, kwargs)
    elif traits.is_plain or not model.mixes:
        mends = widens_weights
    else:
        # A mode is costly to trace, so there it needs a sign of 16-bit state, such as a cache.
        mends = not is_traced or widens_weights or traits.holds_others
        mends = mends or any(not isinstance(x, _PLAIN_VALUES) for x in (*args, *kwargs.values()))
    claims_flags = not is_traced and (
        claims.is_contested() or (settings.flags is not None and not traits.is_plain)
    )
    simulated = seat.duties.simulated
    sees_all = settings.ops is not None or simulated is not None or widens_weights
    if mends or claims_flags or sees_all or traits.has_fused_path:
        return Work(settings, simulated, mends, is_wide, widens_weights, claims_flags, sees_all)
    return None


def _with_flags(
    settings: Settings,
    kinds: tuple[str, ...],
    is_entry: bool,
    leaves_autocast: bool,
    call: Callable[[], Any],
) -> Any:
    outer, first = here.flagged, backward.mark()
    wanted = settings.wanted(kinds)
    try:
        here.flagged = settings
        if wanted or is_entry:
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
def _is_exporting() -> bool:
    return torch.compiler.is_exporting()


@while_tracing
def _mend_in_regions(token: int, has_narrow_weights: bool) -> bool:
    model = by_token(token)
    has_narrow_weights = has_narrow_weights or model.stores_narrow
    mending.mend_in_regions(model, model.target.device, has_narrow_weights)
    return True


@while_tracing
def _check_flags(token: int, kinds: tuple[str, ...]) -> bool:
    settings: Settings = by_token(token)
    if not torch_flags.in_force(settings.wanted(kinds)):
        settings.fall_short(
            f"the precision flags of {settings.example} and its like, in compiled code: "
            "compiled code cannot switch them"
        )
    return True


@while_tracing
def _note_narrow_weights(token: int) -> bool:
    settings: Settings = by_token(token)
    settings.fall_short(
        f"float32 storage in {settings.example} and its like, which ran with 16-bit weights"
    )
    return True
