"""The autocast state that a call of a module gets, from its plan and from where it is called."""

from typing import NamedTuple

import torch

from mixprec import _core
from mixprec.torch._applying.settings import CALLED, IN_REGION, Settings
from mixprec.torch._applying.usage import by_token, while_tracing
from mixprec.torch._state import regions
from mixprec.torch._tensors import NARROW, dtype_named, name_of

# The stages: how far a thread is into a model's code. They are numbers for the compiler's sake.
OUTSIDE = 0
IN_OTHER_MODEL = 1
IN_WRAPPER = 2  # Another library's code around a forward, which may open a region as a caller does.
IN_METHOD = 3  # It may change weights between two forwards, so casts of them are not cached.
INSIDE = 4
IN_STOCK = 5  # A part with no rules, to which nothing of another dtype has come.
STAGES = 6


class Entry(NamedTuple):
    inside: regions.State
    stage: int
    is_wide: bool
    owns_cache: bool
    """The cache is on for this call alone, and must be emptied after it."""


@while_tracing
def entry_for(
    token: int, outside: regions.State, stage: int, leads_to: int, shares_weights: bool
) -> tuple[regions.State, int, bool, bool]:
    """An Entry, remembered. `leads_to` is the stage that the method stands for."""
    settings: Settings = by_token(token)
    key = outside, stage, leads_to, shares_weights
    if key not in settings.entries:
        settings.entries[key] = tuple(_entry(settings, *key))
    entry: tuple[regions.State, int, bool, bool] = settings.entries[key]
    return entry


def _entry(
    settings: Settings, outside: regions.State, stage: int, leads_to: int, shares_weights: bool
) -> Entry:
    inside = _state_inside(settings, outside, stage)
    (was_on, outer_dtype, _), (is_on, dtype, caches) = outside, inside
    is_wide = settings.dtype is torch.float32 or inside == regions.FLOAT32
    following = leads_to if leads_to == INSIDE or stage < IN_WRAPPER else stage
    if following == IN_METHOD and stage < IN_WRAPPER:
        if was_on or inside == outside:
            following = INSIDE  # The cache is the caller's.
        else:
            caches = False
    owns_cache = stage == IN_METHOD and following == INSIDE and was_on and is_on
    # The cache ignores dtypes, and another module may have cast the same weight.
    is_shared = shares_weights and is_on and dtype is not outer_dtype
    return Entry(
        (is_on, dtype, (caches or owns_cache) and not is_shared), following, is_wide, owns_cache
    )


def _state_inside(settings: Settings, outside: regions.State, stage: int) -> regions.State:
    is_on, outer_dtype, caches = outside
    given = around = regions.region_of(regions.dtype_if_on(outside))
    if stage < IN_WRAPPER or (stage == IN_WRAPPER and around.is_open):
        around, outer_dtype = _entered(settings, around, outer_dtype, stage)
    region = settings.plan.inside(around)
    settings.used.update([CALLED, IN_REGION] if region.is_open else [CALLED])
    dtype = dtype_named(region.dtype) or outer_dtype
    if is_on and region == given and settings.dtype is None:
        return outside
    if region.is_full_precision:
        return regions.FLOAT32
    if region.is_open or dtype in NARROW:
        return region.is_open, dtype, caches
    if outside == regions.FLOAT32:
        return False, dtype_named(settings.plan.default_dtype) or dtype, True
    return False, outer_dtype, caches


def _entered(
    settings: Settings, caller: _core.Region, dtype: torch.dtype, stage: int
) -> tuple[_core.Region, torch.dtype]:
    """The model's region, and the dtype of one that its code opens."""
    model = settings.resolved
    if not (model.unruled.names_dtype or model.chip is not None):
        return model.model.entered(caller, True), dtype
    own = dtype_named(model.unruled.default_dtype) or dtype
    is_named = stage != IN_OTHER_MODEL and regions.names_dtype(settings.runs_on, dtype)
    if caller.is_open and is_named and dtype is not own:
        line = f"the dtype {name_of(own)}, where a caller opened a {name_of(dtype)} region"
        settings.not_held[line] = None
    return model.model.entered(caller, is_named), own if own in NARROW else dtype
