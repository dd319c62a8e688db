"""What each chip can run."""

import json
from typing import Any

from mixprec import _core
from mixprec._errors import text


def hardware(name: str) -> dict[str, Any]:
    """A chip's profile, with the keys of `mixprec hardware NAME --json`. "host" is this CPU."""
    profile: dict[str, Any] = json.loads(_core.hardware_json(text(name, "sm_90")))
    return profile


def hardware_names() -> list[str]:
    """The built-in chips, and those that policies have declared."""
    return _core.hardware_names()
