"""Whether the ops of one call must go through the mode, which costs microseconds for each."""

from typing import Any

import torch
from torch import nn

from mixprec.torch._applying.mode import Work
from mixprec.torch._applying.seat import Seat
from mixprec.torch._applying.settings import Settings
from mixprec.torch._applying.storage import has_narrow_weights
from mixprec.torch._applying.usage import by_token, is_exporting, while_tracing
from mixprec.torch._state import claims
from mixprec.torch._tensors import FLOATS, NARROW, map_tensors, parts_of

_PLAIN_VALUES = (torch.Tensor, tuple, list, dict, int, float, str, type(None))


def _has_other_floats(values: Any, dtype: torch.dtype) -> bool:
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.dtype is not dtype and value.dtype in FLOATS:
                return True
        elif isinstance(value, (tuple, list, dict)) and _has_other_floats(parts_of(value), dtype):
            return True
    return False


def meets_others(seat: Seat, args: Any, kwargs: Any) -> bool:
    """Whether the module's own code can have tensors of several dtypes, with autocast off."""
    traits = seat.duties.traits
    if traits.is_plain and not seat.has_tensors:
        return False
    return traits.holds_others or _has_other_floats((*args, *kwargs.values()), seat.stored)


def as_its_weights(module: nn.Module, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """What the mode would do for one of PyTorch's own products."""
    dtype = next(x for x in module._parameters.values() if x is not None).dtype
    if dtype not in FLOATS or not _has_other_floats((*args, *kwargs.values()), dtype):
        return args, kwargs

    def cast(value: Any) -> Any:
        return map_tensors(lambda x: x.to(dtype), value, lambda x: x.dtype in FLOATS)

    return [cast(x) for x in args], {name: cast(x) for name, x in kwargs.items()}


def work_for(
    seat: Seat,
    settings: Settings,
    module: nn.Module,
    region: torch.dtype | None,
    is_wide: bool,
    is_traced: bool,
    args: Any,
    kwargs: Any,
) -> Work | None:
    """`region` is autocast's dtype in the module, if it is on."""
    traits, model = seat.duties.traits, settings.resolved
    widens_weights = is_wide and has_narrow_weights(module)
    if widens_weights and settings.stores_float32:
        _note_narrow_weights(settings.token)
    if region is not None:
        narrow = [one for one in (*model.narrow_dtypes, seat.dtype) if one in NARROW]
        mends = any(one is not region for one in narrow)
        # An exported program cannot take the kernels on autocast's key along.
        mends = seat.may_mix and (mends or (seat.dtype in NARROW and is_exporting()))
        mends = mends or (seat.may_mix and model.chip is not None)  # Nor does a chip have them.
    elif not is_wide:
        mends = seat.may_mix and not seat.casts_inputs and meets_others(seat, args, kwargs)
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
    sees_all = settings.ops is not None or widens_weights
    if mends or claims_flags or sees_all or simulated or traits.has_fused_path:
        return Work(settings, simulated, mends, is_wide, widens_weights, claims_flags, sees_all)
    return None


@while_tracing
def _note_narrow_weights(token: int) -> bool:
    settings: Settings = by_token(token)
    settings.fall_short(
        f"float32 storage in {settings.example} and its like, which ran with 16-bit weights"
    )
    return True
