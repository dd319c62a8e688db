"""Where a command writes. An output is checked before the work, and is never one of the inputs."""

import os
import pathlib
from collections.abc import Iterable

from mixprec._commands.options import Options
from mixprec._errors import Error


def is_onnx(path: str | pathlib.Path) -> bool:
    return str(path).lower().endswith(".onnx") and not os.path.isdir(path)


def name_of(model: str) -> str:
    path = pathlib.Path(os.path.abspath(model))
    return path.stem if is_onnx(model) else path.name


def output_file(options: Options, ending: str, suffixes: Iterable[str]) -> pathlib.Path:
    """By default it is the model's name with that ending."""
    output = _output(options, ending)
    if output.is_dir():
        raise Error(f"{str(output)!r} is a folder; give --output the name of a file")
    if output.suffix.lower() not in suffixes:
        raise Error(f"{output.name!r} names no format here; end it in {' or '.join(suffixes)}")
    return output


def output_folder(options: Options, ending: str) -> pathlib.Path:
    output = _output(options, ending)
    if output.exists() and not output.is_dir():
        raise Error(f"{str(output)!r} is a file; give --output a folder, or a name in .onnx")
    return output


def _output(options: Options, ending: str) -> pathlib.Path:
    output = options.output or pathlib.Path(name_of(options.model) + ending)
    folder = output.absolute().parent
    if not os.access(folder, os.W_OK) or not folder.is_dir():
        raise Error(f"cannot write into {str(folder)!r}; make it, or choose another --output")
    for path in filter(None, [options.model, options.data, *(options.policy or ())]):
        if output.exists() and os.path.exists(path) and output.samefile(path):
            raise Error(f"{str(output)!r} is one of the inputs; choose another --output")
    return output
