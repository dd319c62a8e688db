"""Checking that every rank of a job has the same policy."""

from typing import Any

import torch.distributed as distributed

from mixprec import _core
from mixprec._errors import Error
from mixprec._policies.policy import Policy, PolicyLike

_MOST_SHOWN = 20


def check_ranks(policy: PolicyLike, group: Any = None) -> None:
    """Raises Error on every rank, naming the settings, unless all have the same policy.

    Every rank of the process group must call it. A rank that cannot load its policy still takes
    part, so that the others do not wait for it.
    """
    if not distributed.is_available() or not distributed.is_initialized():
        raise Error("call torch.distributed.init_process_group before check_ranks")
    try:
        native = Policy(policy)._native
        own = {"json": native.to_json(), "veto": str(native.nvidia_tf32_vetoed()).lower()}
    except Error as error:
        own = {"error": str(error)}
    ranks: list[Any] = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(ranks, own, group)

    lines = [f"rank {rank}: {one['error']}" for rank, one in enumerate(ranks) if "error" in one]
    for rank, one in enumerate([] if lines else ranks):
        if one == ranks[0]:
            continue
        first, other = (
            _core.Policy().with_json(x["json"], "a rank", quietly=True) for x in (ranks[0], one)
        )
        found = [(each.key, each.left, each.right) for each in first.diff(other, None)]
        found.append(("nvidia_tf32_vetoed", ranks[0]["veto"], one["veto"]))
        lines += [
            f"{key} is {left} on rank 0, but {right} on rank {rank}"
            for key, left, right in found
            if left != right
        ]
    if lines:
        more = [f"and {len(lines) - _MOST_SHOWN} more"] * (len(lines) > _MOST_SHOWN)
        raise Error("\n  ".join(["the ranks' policies differ:", *lines[:_MOST_SHOWN], *more]))
