"""Policies for PyTorch models, with no edit to the models' code."""

from mixprec.measure._findings import GradientFinding, ModuleFinding
from mixprec.measure._report import AuditReport
from mixprec.measure._tuned import TuneResult
from mixprec.torch import _version  # noqa: F401 (It must come before the others.)
from mixprec.torch._applying.apply import Applied, apply, remove
from mixprec.torch._applying.fsdp import fsdp_groups
from mixprec.torch._applying.ranks import check_ranks
from mixprec.torch._applying.report import Report
from mixprec.torch._exporting.compressed import save_compressed
from mixprec.torch._exporting.filters import recipe_filters
from mixprec.torch._exporting.torchao import torchao_config, torchao_training_configs
from mixprec.torch._measuring.audit import audit
from mixprec.torch._measuring.tune import tune
from mixprec.torch._state.process import read_flags

__all__ = [
    "Applied",
    "AuditReport",
    "GradientFinding",
    "ModuleFinding",
    "Report",
    "TuneResult",
    "apply",
    "audit",
    "check_ranks",
    "fsdp_groups",
    "read_flags",
    "recipe_filters",
    "remove",
    "save_compressed",
    "torchao_config",
    "torchao_training_configs",
    "tune",
]
