"""What each chip can run."""

import json
from typing import Any

from mixprec._policies.policy import Policy, PolicyLike
from mixprec._policies.process import current_policy


def hardware(name: str, policy: PolicyLike | None = None) -> dict[str, Any]:
    """A chip's profile, with the keys of `mixprec hardware NAME --json`. "host" is this CPU.

    It can be a chip that `policy` declares, which is this thread's policy by default.
    """
    profile: dict[str, Any] = json.loads(_or_current(policy)._chip(name).to_json())
    return profile


def hardware_names(policy: PolicyLike | None = None) -> list[str]:
    """The chips that hardware() knows."""
    return _or_current(policy)._native.hardware_names()


def _or_current(policy: PolicyLike | None) -> Policy:
    return current_policy() if policy is None else Policy(policy)
