"""One file that sets a model's numerical precision, layer by layer.

`mixprec.torch`, `mixprec.onnx` and `mixprec.jax` apply a policy to a model, and `mixprec.numerics`
computes in narrow formats. Each imports its dependency only when it is first used.
"""

import importlib
from types import ModuleType

from mixprec import _core, translate
from mixprec._core import (
    Answer,
    AutocastState,
    Decision,
    Difference,
    Finding,
    ModelPlan,
    ModulePlan,
    OperandFormat,
    RecipeDecision,
    Region,
)
from mixprec._errors import Error, PolicyWarning
from mixprec._policies.hardware import hardware, hardware_names
from mixprec._policies.imports import ImportedRules, import_quantization, import_skip_lists
from mixprec._policies.policy import Policy, PolicyLike
from mixprec._policies.process import (
    allows,
    apply_environment,
    autocast_state,
    current_policy,
    decide,
    explain,
    fp32_precision,
    legacy_flag,
    process_policy,
    set_process_policy,
    update_process_policy,
)
from mixprec._policies.scopes import (
    Scope,
    autocast,
    module,
    modules,
    no_autocast,
    override,
    scoped_policy,
    xla_autocast,
)

__version__: str = _core.version()
__all__ = [
    "Answer",
    "AutocastState",
    "Decision",
    "Difference",
    "Error",
    "Finding",
    "ImportedRules",
    "ModelPlan",
    "ModulePlan",
    "OperandFormat",
    "Policy",
    "PolicyLike",
    "PolicyWarning",
    "RecipeDecision",
    "Region",
    "Scope",
    "allows",
    "apply_environment",
    "autocast",
    "autocast_state",
    "current_policy",
    "decide",
    "explain",
    "fp32_precision",
    "hardware",
    "hardware_names",
    "import_quantization",
    "import_skip_lists",
    "legacy_flag",
    "module",
    "modules",
    "no_autocast",
    "override",
    "process_policy",
    "scoped_policy",
    "set_process_policy",
    "translate",
    "update_process_policy",
    "xla_autocast",
]


def __getattr__(name: str) -> ModuleType:
    if name not in ("jax", "numerics", "onnx", "torch"):
        raise AttributeError(f"module 'mixprec' has no attribute {name!r}")
    return importlib.import_module(f"mixprec.{name}")
