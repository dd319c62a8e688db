"""Policies for PyTorch models, with no edit to the models' code."""

from mixprec._audit_report import AuditReport, GradientFinding, ModuleFinding
from mixprec.torch._apply import Applied, apply, remove
from mixprec.torch._audit import audit
from mixprec.torch._flags import read_flags
from mixprec.torch._ranks import check_ranks
from mixprec.torch._recipes import recipe_filters
from mixprec.torch._report import Report
from mixprec.torch._tune import TuneResult, tune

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
    "read_flags",
    "recipe_filters",
    "remove",
    "tune",
]
