"""Errors, warnings and the checks on what callers pass."""

import numbers
import os
import reprlib
import sys
import warnings
from collections.abc import Iterable, Sequence
from types import FrameType

from mixprec import _core

_PACKAGE = os.path.dirname(__file__) + os.sep


class Error(Exception):
    """A refusal. Nothing has changed, and the message says what would work."""

    __module__ = "mixprec"


class WrongTypeError(Error, TypeError):
    """An argument of the wrong type."""


class VersionError(Error, ImportError):
    """A framework that is too old."""


class PolicyWarning(UserWarning):
    """A setting that was accepted, but may not do what was meant."""

    __module__ = "mixprec"


def _caller() -> tuple[FrameType, int]:
    frame, depth = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def call_site() -> tuple[str, int]:
    """The file and line from which the package was called."""
    frame, _ = _caller()
    return printable(frame.f_code.co_filename), frame.f_lineno


def warn(message: str) -> None:
    warnings.warn(message, PolicyWarning, stacklevel=_caller()[1])


def warn_of(findings: Iterable[_core.Finding]) -> None:
    """Of those that are warnings."""
    for finding in findings:
        if finding.is_warning:
            warn(finding.message)


def printable(value: str) -> str:
    """Without the lone surrogates that undecodable file names have."""
    return value.encode(errors="backslashreplace").decode()


def shown(value: str) -> str:
    """Safe to print on a terminal."""
    return value if value.isprintable() else ascii(value)


def few(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(name or "the model" for name in names[:most]) + rest


def wrong_type(value: object, expected: str) -> WrongTypeError:
    found = f"{type(value).__name__} {reprlib.repr(value)}"
    return WrongTypeError(f"expected {expected}, but found the {found}")


def text(value: object, example: str) -> str:
    if not isinstance(value, str):
        raise wrong_type(value, f"a str such as {example!r}")
    return printable(value)


def boolean(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise wrong_type(value, f"True or False for {name}")
    return value


def count(value: object, name: str) -> int:
    """A whole number that is not negative."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(value, f"a whole number for {name}")
    number: int = value.__index__()
    if not 0 <= number < 2**31:
        raise Error(f"{name} is {number}; expected a number from 0 to {2**31 - 1}")
    return number


def number(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(value, f"a number for {name}")
    return float(value)


def positive(value: object, name: str) -> float:
    if not number(value, name) > 0:
        raise Error(f"{name} is {value}; expected a number above 0")
    return number(value, name)


def hardware_name(value: object) -> str | None:
    return None if value is None else text(value, "sm_90")


def dtype_name(value: object) -> str:
    """The name of a dtype, or of PyTorch's, NumPy's or JAX's object for one."""
    if isinstance(value, type) and value.__module__.split(".")[0] in ("numpy", "ml_dtypes", "jax"):
        return value.__name__
    if any(kind.__name__ == "dtype" for kind in type(value).__mro__):
        return str(value)
    return text(value, "bfloat16")
