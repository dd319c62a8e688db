"""The commands' options."""

import argparse
import dataclasses
import math
import pathlib
import re
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from mixprec._commands import COMMANDS
from mixprec._errors import shown

CHECKPOINT = "compressed-tensors"
NO_RECIPES = "an ONNX file takes no recipes; give it dtypes, as in --ladder float16,float32"


class Metric(NamedTuple):
    noun: str
    argument: str | None
    """What `tune` calls it."""
    max_error: float
    """The default budget."""


METRICS = {
    "kl": Metric("KL divergence", "kl", 0.02),
    "relative": Metric("relative error", None, 0.01),
}


def _positive(kind: type[int] | type[float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"found {text}; expected a number above 0")
        return kind(text)

    return number


def _path(text: str) -> pathlib.Path:
    if not text:
        raise argparse.ArgumentTypeError("found an empty path")
    return pathlib.Path(text)


def _rungs(text: str) -> list[str]:
    return re.split(r"[,\s]+", text.strip(", "))


def _option(
    summary: str, default: object = None, *, of: str = "", is_kept: bool = False, **parsing: Any
) -> Any:
    """`of` lists the commands that have it, if not all do. The next command repeats a kept one."""
    facts = {"of": of.split() or COMMANDS, "is_kept": is_kept, "help": summary, "parsing": parsing}
    return dataclasses.field(default=default, metadata=facts)


@dataclasses.dataclass(frozen=True)
class Options:
    command: str
    model: str
    data: pathlib.Path | None = _option(
        "a text, JSON Lines or .npz file, or a folder of pictures or sounds; by default a text "
        "model gets a small built-in sample",
        is_kept=True,
        type=_path,
        metavar="PATH",
    )
    policy: list[pathlib.Path] | None = _option(
        "a policy file; repeat it to lay one over another",
        action="append",
        type=_path,
        metavar="FILE",
    )
    max_error: float | None = _option("the budget of error", type=_positive(float), metavar="X")
    max_bits: float | None = _option(
        "the budget of mean bits for a weight", of="tune export", type=_positive(float), metavar="X"
    )
    ladder: list[str] | None = _option(
        "dtypes and recipes, the cheapest first, as in nvfp4,fp8,bfloat16",
        of="tune export",
        type=_rungs,
        metavar="RUNGS",
    )
    metric: str | None = _option(
        "by default kl for a language model, and otherwise relative",
        of="tune export",
        is_kept=True,
        choices=METRICS,
    )
    destination: str | None = _option(
        f"what the file must export to; by default {CHECKPOINT} wherever there are recipes",
        of="tune",
        choices=[CHECKPOINT, "torchao", "none"],
    )
    hardware: str | None = _option(
        "the chip to simulate, such as H100", is_kept=True, metavar="NAME"
    )
    output: pathlib.Path | None = _option(
        "what to write; by default it is named after the model, in this folder",
        type=_path,
        metavar="PATH",
    )
    json: bool = _option("print JSON", False, action="store_true")
    batches: int = _option(
        "how many to take from the data (%(default)s)",
        12,
        is_kept=True,
        type=_positive(int),
        metavar="N",
    )
    batch_size: int = _option(
        "the examples in each (%(default)s)", 2, is_kept=True, type=_positive(int), metavar="N"
    )
    tokens: int = _option(
        "the most in a passage (%(default)s)", 128, is_kept=True, type=_positive(int), metavar="N"
    )
    field: str = _option(
        "the key of the text in JSON Lines (%(default)s)", "text", is_kept=True, metavar="KEY"
    )
    processor: str | None = _option(
        "the name or folder of the tokenizer or preprocessor, if it is not beside the model",
        is_kept=True,
        metavar="NAME",
    )
    trust_remote_code: bool = _option(
        "run the code that comes with the model", False, is_kept=True, action="store_true"
    )

    def next_command(self, command: str, *words: object) -> str:
        """For the same model and data."""
        kept = list[object]()
        for one in _FIELDS:
            value = getattr(self, one.name)
            if one.metadata["is_kept"] and command in one.metadata["of"] and value != one.default:
                kept += [_flag(one)] if value is True else [_flag(one), value]
        return shlex.join(["mixprec", command, self.model, *map(str, [*words, *kept])])


_FIELDS = [one for one in dataclasses.fields(Options) if one.metadata]


def _flag(option: dataclasses.Field[Any]) -> str:
    return "--" + option.name.replace("_", "-")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mixprec: error: {shown(message)} (see {self.prog} --help)\n")


def parse(command: str, words: list[str]) -> Options:
    parser = _Parser(
        f"mixprec {command}",
        usage="%(prog)s MODEL [OPTION...]",
        description=COMMANDS[command],
        epilog="Exit status: 0; 1 for a refusal or a missed budget; 2 for wrong usage.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "model", metavar="MODEL", help="a name on Hugging Face, a model's folder or an .onnx file"
    )
    for one in _FIELDS:
        if command in one.metadata["of"]:
            parser.add_argument(
                _flag(one),
                default=one.default,
                help=one.metadata["help"],
                **one.metadata["parsing"],
            )
    given = Options(command, **vars(parser.parse_args(words)))
    if given.max_error and given.max_bits:
        parser.error("give one budget: either --max-error or --max-bits")
    if command == "export" and given.policy and (given.max_bits or given.ladder):
        parser.error("--policy is exported as it is; give --max-bits and --ladder to mixprec tune")
    return given
