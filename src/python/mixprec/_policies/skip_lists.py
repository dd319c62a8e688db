"""Module rules from the skip lists that Hugging Face models already have."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mixprec import _core
from mixprec._errors import text, wrong_type
from mixprec._policies.policy import Policy


class ImportedRules(NamedTuple):
    """A policy with module rules only, and a sentence for each thing that has no rule."""

    policy: Policy
    not_carried: list[str]


def import_skip_lists(source: object, names: Iterable[str] = ()) -> ImportedRules:
    """Reads the path of a config.json, its dict, or a Transformers model.

    The skip lists of `quantization_config` get the recipe "none", and `_keep_in_fp32_modules` gets
    float32. An entry that matches none of a model's modules, or of `names`, is listed instead.
    """
    if hasattr(source, "named_modules"):
        names, source = [name for name, _ in source.named_modules()], _config_of(source)
    if isinstance(source, Mapping):
        given, is_path = json.dumps(dict(source), default=_plain, skipkeys=True).encode(), False
    elif isinstance(source, str | os.PathLike):
        given, is_path = os.fsencode(source), True
    else:
        raise wrong_type(source, "the path of a config.json, its dict, or a model")
    listed = [text(name, "model.layers.0") for name in names]
    rules = _core.import_skip_lists(given, is_path, listed)
    return ImportedRules(Policy._of(rules.policy), rules.not_carried)


def _config_of(model: Any) -> dict[str, Any]:
    config = model.config.to_dict() if hasattr(model, "config") else {}
    for key in ("_keep_in_fp32_modules", "_keep_in_fp32_modules_strict"):
        config[key] = getattr(model, key, None)
    return config


def _plain(value: object) -> object:
    return sorted(value) if isinstance(value, set) else str(value)
