"""Policies for ONNX models. `python -m mixprec.onnx` converts a file."""

from mixprec._core import NodePlan
from mixprec.measure._report import AuditReport
from mixprec.measure._tuned import TuneResult
from mixprec.onnx._convert import convert, convert_to_file, plan
from mixprec.onnx._measuring.calls import audit, tune

__all__ = [
    "AuditReport",
    "NodePlan",
    "TuneResult",
    "audit",
    "convert",
    "convert_to_file",
    "plan",
    "tune",
]
