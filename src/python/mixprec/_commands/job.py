"""A model with its data and its policy, and the defaults that suit it."""

import functools
import os
import pathlib
from typing import TYPE_CHECKING

from mixprec._commands import data
from mixprec._commands.ending import Ending
from mixprec._commands.options import METRICS, Options
from mixprec._commands.paths import is_onnx
from mixprec._errors import Error
from mixprec._libraries import need
from mixprec._policies.policy import Policy
from mixprec.measure._progress import Progress
from mixprec.measure._tune import rungs_of
from mixprec.measure._tuned import TuneResult

if TYPE_CHECKING:
    from mixprec._commands.graph import Graph
    from mixprec._commands.pretrained import Pretrained

FLOAT16 = Policy({"dtype": "float16"})
FOR_GRAPHS = ["onnx", "onnx_ir", "onnxruntime"]


class Job:
    """What is cheap to check is checked at once. The model is loaded when it is first needed."""

    def __init__(self, options: Options, progress: Progress) -> None:
        self.options, self.progress, self.ending = options, progress, Ending()
        self.policy = Policy.load(*options.policy or ())
        recipes = self.on_chip(self.policy).resolve().recipes
        self.asks_for_recipes = any(name != "none" for name in recipes) or any(
            rung.has_recipe for rung in rungs_of(options.ladder or [])
        )
        self.data = data.read(options)

    def on_chip(self, policy: Policy) -> Policy:
        chip = self.options.hardware
        return policy if chip is None else policy.for_hardware(chip)

    @functools.cached_property
    def model(self) -> "Graph | Pretrained":
        options = self.options
        self.progress.start("loading the model")
        model = _graph(options) if is_onnx(options.model) else _pretrained(options, self.progress)
        try:
            self.ending.data = self.data.describe(model.take(self.data))
        except Error:
            # The built-in sample does not fit this model, and a plain export can go without it.
            is_plain = options.command == "export" and options.policy and not options.max_error
            if options.data or not is_plain:
                raise
        self.ending.add_notes(*model.notes)
        return model

    @property
    def is_to_compress(self) -> bool:
        """Unless the user says otherwise, a language model is, and any other is made safe."""
        if self.options.policy or self.options.ladder:
            return self.asks_for_recipes
        return self.model.is_language_model and self.model.takes_recipes

    @property
    def metric(self) -> str:
        return self.options.metric or ("kl" if self.model.is_language_model else "relative")

    @property
    def max_error(self) -> float | None:
        """That of a search."""
        budget = self.options.max_error or METRICS[self.metric].max_error
        return None if self.options.max_bits else budget

    def tune(self, model: "Graph | Pretrained", destination: str | None) -> TuneResult:
        """`model` is the job's own, or its export."""
        options, ending, metric = self.options, self.ending, METRICS[self.metric]
        if len(model.batches) < 3:
            raise Error(
                f"a search needs 3 batches and has {len(model.batches)}; give more --data, or "
                "raise --batches"
            )
        result = model.tune(
            self.policy if options.policy or options.ladder or destination else FLOAT16,
            destination,
            max_error=self.max_error,
            max_bits=options.max_bits,
            ladder=options.ladder,
            metric=metric.argument,
            progress=True,
        )
        ending.ok = result.meets_budget
        ending.verdict = result.headline.replace("The error", f"The {metric.noun}", 1)
        ending.add_notes(f"{len(result.raised)} module(s) left the first rung.", *result.notes)
        fields = {name: x for name, x in vars(result).items() if not name.startswith("_")}
        fields |= {"policy": result.policy.to_dict(), "curve": [x._asdict() for x in result.curve]}
        ending.details |= {"metric": self.metric, "measured": result.error, "tuned": fields}
        return result


def _graph(options: Options) -> "Graph":
    if not os.path.isfile(options.model):
        raise Error(f"there is no file {options.model!r}; check its path")
    need(*FOR_GRAPHS, purpose="an ONNX model")
    from mixprec._commands.graph import Graph

    return Graph(pathlib.Path(options.model), options)


def _pretrained(options: Options, progress: Progress) -> "Pretrained":
    need("torch", "numpy", "transformers", purpose="a model of Hugging Face")
    from mixprec._commands.pretrained import Pretrained

    return Pretrained(options, progress)
