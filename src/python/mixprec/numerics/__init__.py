"""Rounding and matrix products in narrow formats, on NumPy arrays.

An input can be anything that NumPy reads as real numbers, in any layout. It is never changed.
"""

from mixprec._core import Accuracy, Limits
from mixprec.numerics._products import (
    Tolerance,
    accuracy,
    describe,
    error_bound,
    matmul,
    mma,
    tolerance,
)
from mixprec.numerics._quantize import Quantized, quantize
from mixprec.numerics._rounding import decode, encode, limits, round

__all__ = [
    "Accuracy",
    "Limits",
    "Quantized",
    "Tolerance",
    "accuracy",
    "decode",
    "describe",
    "encode",
    "error_bound",
    "limits",
    "matmul",
    "mma",
    "quantize",
    "round",
    "tolerance",
]
