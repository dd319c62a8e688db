"""Policies for ONNX models. `python -m mixprec.onnx` converts a file."""

from mixprec._core import NodePlan
from mixprec.onnx._convert import convert, plan

__all__ = ["NodePlan", "convert", "plan"]
