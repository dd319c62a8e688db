"""A precision in each vendor's terms. A translation is never less accurate than the answer."""

from mixprec import _core
from mixprec._core import Translation as Translation
from mixprec._errors import boolean, count, text


def to_cublas(
    answer: str,
    *,
    cuda_version: int = 11000,
    pedantic: bool = False,
    allow_reduced_reduction: bool = True,
) -> Translation:
    """The numbers of a cublasComputeType_t and a cublasMath_t. Set both."""
    switches = boolean(pedantic, "pedantic"), boolean(allow_reduced_reduction, "the reduction")
    return _core.to_cublas(text(answer, "tf32"), count(cuda_version, "cuda_version"), *switches)


def to_cudnn(answer: str) -> Translation:
    """The number of a cudnnMathType_t."""
    return _core.to_cudnn(text(answer, "tf32"))


def to_cudnn_graph(answer: str) -> Translation:
    """The numerical notes that rule an engine out. Bit N stands for the note with the number N."""
    return _core.to_cudnn_graph(text(answer, "tf32"))


def to_miopen(answer: str, *, tf32_is_emulated: bool = False) -> Translation:
    """The number of a miopenMathType_t."""
    return _core.to_miopen(text(answer, "tf32"), boolean(tf32_is_emulated, "tf32_is_emulated"))


def to_hipblaslt(answer: str, *, tf32_is_emulated: bool = False) -> Translation:
    """The number of a hipblasComputeType_t."""
    return _core.to_hipblaslt(text(answer, "tf32"), boolean(tf32_is_emulated, "tf32_is_emulated"))


def to_onednn(answer: str, major: int, minor: int) -> Translation:
    """The number of a dnnl_fpmath_mode_t, for that version of oneDNN."""
    return _core.to_onednn(text(answer, "tf32"), count(major, "major"), count(minor, "minor"))


def to_xla(answer: str) -> Translation:
    """For a dot: the numbers of XLA's precision and algorithm, and JAX's name for the two."""
    return _core.to_xla(text(answer, "tf32"))


def to_xla_level(answer: str) -> Translation:
    """The same for a convolution, which takes no algorithm."""
    return _core.to_xla_level(text(answer, "tf32"))


def to_stablehlo(answer: str) -> Translation:
    """dot_general's precision, and the text of its algorithm attribute."""
    return _core.to_stablehlo(text(answer, "tf32"))


def to_triton(answer: str, target: str = "nvidia", *, has_bf16_passes: bool = True) -> Translation:
    """tl.dot's input_precision. `target` is "nvidia", "gfx942" or "other_amd".

    Use "nvidia_rounded" for a kernel that rounds its operands to tf32 itself.
    """
    passes = boolean(has_bf16_passes, "has_bf16_passes")
    return _core.to_triton(text(answer, "tf32"), text(target, "nvidia"), passes)
