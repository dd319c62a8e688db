"""A policy from what a Hugging Face model's config says of its precision."""

import importlib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mixprec import _core
from mixprec._errors import text, wrong_type
from mixprec._policies.policy import Policy


class ImportedRules(NamedTuple):
    """A policy, and a sentence for each thing that it has no rule for."""

    policy: Policy
    not_carried: list[str]


def import_quantization(source: object, names: Iterable[str] = ()) -> ImportedRules:
    """Gives each layer the recipe of its format in a quantised checkpoint.

    `source` is the path of a config.json, its dict, or a Transformers model. `names` are the
    modules' names, or a model that has them. With those, each entry means exactly what its own
    tool takes it for.
    """
    return _imported(source, names, skip_lists_only=False)


def import_skip_lists(source: object, names: Iterable[str] = ()) -> ImportedRules:
    """As import_quantization(), but only with the rules that keep layers out of a recipe.

    The skip lists of `quantization_config` get the recipe "none", and `_keep_in_fp32_modules` gets
    float32.
    """
    return _imported(source, names, skip_lists_only=True)


def _imported(source: Any, names: Any, *, skip_lists_only: bool) -> ImportedRules:
    options = _core.ImportOptions()
    options.skip_lists_only = skip_lists_only
    if hasattr(source, "named_modules"):
        names, source = source, _config_of(source)
    if hasattr(names, "named_modules"):
        _describe(names, options)
    else:
        options.names = [text(name, "model.layers.0") for name in names]
    if isinstance(source, Mapping):
        given, is_path = json.dumps(dict(source), default=_plain, skipkeys=True).encode(), False
    elif isinstance(source, str | os.PathLike):
        given, is_path = os.fsencode(source), True
    else:
        raise wrong_type(source, "the path of a config.json, its dict, or a model")
    rules = _core.import_config(given, is_path, options)
    return ImportedRules(Policy._of(rules.policy), rules.not_carried)


def has_other_product(module: Any) -> bool:
    """It has a matrix of its own, as a router does, and is no linear layer and no embedding."""
    is_known = {"Linear", "Embedding"} & {kind.__name__ for kind in type(module).__mro__}
    return not is_known and any(x.ndim == 2 for x in module.parameters(recurse=False))


def _describe(model: Any, options: _core.ImportOptions) -> None:
    modules = {text(name, ""): module for name, module in model.named_modules()}
    options.names = list(modules)
    options.classes = {
        name: [x.__name__ for x in type(one).__mro__] for name, one in modules.items()
    }
    options.other_products = {name for name, one in modules.items() if has_other_product(one)}
    if hasattr(model, "all_tied_weights_keys"):
        quantizers = importlib.import_module("transformers.quantizers.base")
        options.usual_skips = sorted(quantizers.get_keys_to_not_convert(model))


def _config_of(model: Any) -> dict[str, Any]:
    config = model.config.to_dict() if hasattr(model, "config") else {}
    for key in ("_keep_in_fp32_modules", "_keep_in_fp32_modules_strict"):
        config[key] = getattr(model, key, None)
    return config


def _plain(value: object) -> object:
    return sorted(value) if isinstance(value, set) else str(value)
