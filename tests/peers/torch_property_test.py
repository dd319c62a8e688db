"""Random rules, storage dtypes and entry points on small models, against the edit made by hand."""

import collections
import concurrent.futures
import contextlib
import copy
import functools
import random

import mixprec.torch
import pytest
import torch
from families import FAMILIES
from hand_casts import BF16, F16, F32, CastWhereItRaises, cast
from models import differing
from torch import nn
from torch.utils._pytree import tree_leaves

pytestmark = pytest.mark.filterwarnings("ignore::mixprec.PolicyWarning")


def edit_by_hand(model, rules, mode):
    """`rules` has a path, a dtype and a storage for each module. None of them is in another."""

    def in_float32(forward, *args, **kwargs):
        args, kwargs = cast(F32, (args, kwargs))
        outer, mode.is_wide = mode.is_wide, True
        with torch.autocast("cpu", enabled=False):
            result = forward(*args, **kwargs)
        mode.is_wide = outer
        return result

    def in_dtype(dtype, forward, *args, **kwargs):
        with torch.autocast("cpu", dtype, torch.is_autocast_enabled("cpu")):
            return forward(*args, **kwargs)

    before = {one: one.weight.dtype for one in model.modules() if isinstance(one, nn.Embedding)}
    ruled = set()
    for path, dtype, storage in rules:
        top = model.get_submodule(path)
        ruled.update(top.modules())
        top.to(storage or (F32 if dtype is F32 else None))
        for module in top.modules() if dtype else ():
            edit = in_float32 if dtype is F32 else functools.partial(in_dtype, dtype)
            module.forward = functools.partial(edit, module.forward)
    for module, dtype in before.items():
        if module not in ruled and module.weight.dtype != dtype:  # It is tied to the head.
            module.register_forward_hook(lambda _, x, y, dtype=dtype: y.to(dtype))


def draw_rules(draw, model):
    owners = collections.Counter(x for _, x in model.named_parameters(remove_duplicate=False))
    paths = [name for name, _ in model.named_modules() if name]
    rules = []
    for path in draw.sample(paths, draw.randint(1, 4)):
        if any(f"{a}.".startswith(f"{b}.") for x, _, _ in rules for a, b in [(x, path), (path, x)]):
            continue
        dtype, storage = draw.choice([(F32, None)] * 5 + [(BF16, None), (F16, None), (None, BF16)])
        if dtype is not F32 and any(owners[x] > 1 for x in model.get_submodule(path).parameters()):
            continue
        rules.append((path, dtype, storage))
    return rules


def as_policy(region, rules):
    modules = [
        {"match": "^" + path, **({"dtype": dtype} if dtype else {"storage": storage})}
        for path, dtype, storage in rules
    ]
    return {"modules": modules, **({"dtype": region} if region else {})}


def outcome(model, entry, dtype, around):
    """The results, and all that the model keeps."""
    torch.manual_seed(3)
    with around:
        results = entry(model, functools.partial(cast, dtype))
    found = {f"result {i}": x for i, x in enumerate(tree_leaves(results))}
    losses = [x.float().square().mean() for x in found.values() if x.requires_grad]
    if losses:
        sum(losses).backward()
    for name, module in model.named_modules():
        kept = {**module._buffers, **module._parameters, **vars(module)}
        for key, x in kept.items():
            if isinstance(x, torch.Tensor):
                found[f"{name}.{key}"] = x
                if x.is_leaf and x.grad is not None:
                    found[f"{name}.{key}.grad"] = x.grad
    return {name: x.detach().clone() for name, x in found.items()}


@contextlib.contextmanager
def by_hand(region, mode):
    with torch.autocast("cpu", region) if region else contextlib.nullcontext(), mode:
        yield


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("trials", [8, pytest.param(60, marks=pytest.mark.slow)])
def test_random_rules(family, trials, subtests):
    draw, pool = random.Random(family), concurrent.futures.ThreadPoolExecutor(1)
    original, entries = FAMILIES[family]()
    compared = 0
    for _ in range(trials):
        stored, region = draw.choice([F32, BF16, BF16, F16]), draw.choice([None, BF16, BF16, F16])
        name, rules = draw.choice(sorted(entries)), draw_rules(draw, original)
        casts_after, on_thread = draw.random() < 0.5, draw.random() < 0.3
        run = functools.partial(outcome, entry=entries[name], dtype=stored)
        try:
            stock = run(copy.deepcopy(original).to(stored), around=contextlib.nullcontext())
        except (RuntimeError, NotImplementedError):
            continue
        with subtests.test(f"{name} {stored} {as_policy(region, rules)} {casts_after=}"):
            edited, mode = copy.deepcopy(original).to(stored), CastWhereItRaises()
            edit_by_hand(edited, rules, mode)
            # Cast after the rules, what they keep in float32 has never been rounded.
            for path, dtype, storage in rules if casts_after else ():
                if dtype is F32 or storage:
                    pairs = zip(
                        *(tensors_of(one.get_submodule(path)) for one in (edited, original)),
                        strict=True,
                    )
                    for ours, exact in pairs:
                        ours.data.copy_(exact if dtype is F32 else exact.to(storage))
            expected = run(edited, around=by_hand(region, mode))

            model = copy.deepcopy(original).to(F32 if casts_after else stored)
            weights = list(model.parameters())
            with mixprec.torch.apply(model, as_policy(region, rules)):
                job = functools.partial(run, model.to(stored), around=contextlib.nullcontext())
                ours = pool.submit(job).result() if on_thread else job()
            assert ours.keys() == stock.keys()
            assert differing(ours, expected) == []
            assert all(a is b for a, b in zip(model.parameters(), weights, strict=True))
            assert {x.dtype for x in weights} == {stored}
            compared += 1
    assert compared >= trials // 2


def tensors_of(module):
    return [*module.parameters(), *module.buffers()]
