"""The packages that only some features need."""

import importlib
import importlib.util
from typing import Any

from mixprec._errors import Error

_PACKAGES = {
    "PIL": "pillow",
    "compressed_tensors": "compressed-tensors",
    "onnx_ir": "onnx-ir",
}
"""Those that pip knows by another name than their module's."""


def need(*modules: str, purpose: str = "this") -> None:
    """Names all that are missing at once."""
    tops = dict.fromkeys(name.partition(".")[0] for name in modules)
    if missing := [_PACKAGES.get(x, x) for x in tops if importlib.util.find_spec(x) is None]:
        packages = f"the package{'s' if missing[1:] else ''} {', '.join(missing)}"
        raise Error(f"{purpose} needs {packages}; run: pip install {' '.join(missing)}")


def library(module: str, purpose: str = "this") -> Any:
    need(module, purpose=purpose)
    return importlib.import_module(module)


def is_made_up(processor: Any) -> bool:
    """Given only a model's config, transformers makes a tokenizer that knows no words."""
    special = getattr(processor, "added_tokens_decoder", None)
    return special is not None and len(processor) <= len(special) + 1
