"""Policies for PyTorch models, with no edit to the models' code."""

from mixprec.torch._apply import Applied, apply, remove
from mixprec.torch._flags import read_flags
from mixprec.torch._ranks import check_ranks
from mixprec.torch._recipes import recipe_filters
from mixprec.torch._report import Report

__all__ = ["Applied", "Report", "apply", "check_ranks", "read_flags", "recipe_filters", "remove"]
