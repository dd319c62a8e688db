"""An ONNX model with its batches."""

import pathlib
from typing import Any

import numpy as np
import onnx_ir as ir

import mixprec.onnx
from mixprec._commands import inputs
from mixprec._commands.data import ARRAYS, Data
from mixprec._commands.options import NO_RECIPES, Options
from mixprec._errors import Error, few
from mixprec._policies.policy import Policy
from mixprec.measure._report import AuditReport
from mixprec.measure._tuned import TuneResult
from mixprec.onnx._load import load
from mixprec.onnx._measuring.calls import errors_under
from mixprec.onnx._save import data_files


class Graph:
    takes_recipes = False

    def __init__(self, file: pathlib.Path, options: Options) -> None:
        self.file, self.options = file, options
        self.batches: list[inputs.Batch] = []
        self.notes: list[str] = []
        graph = load(file).graph
        self._inputs = {str(x.name): _axes(x) for x in graph.inputs if not x.is_initializer()}
        logits = next((_axes(x) for x in graph.outputs if x.name == "logits"), [])
        self.is_language_model = (
            len(logits) == 3
            and "input_ids" in self._inputs
            and "decoder_input_ids" not in self._inputs
        )

    def take(self, data: Data) -> int:
        """Gives the number of examples that are in its batches."""
        inputs.check_kind(data, self.options, list(self._inputs))
        example = self._named(data.examples[0]) if data.kind == ARRAYS else {}
        extra_axes = {
            x.ndim - len(self._inputs[k]) for k, x in example.items() if k in self._inputs
        }
        if extra_axes == {0}:  # Each example is a whole batch already.
            batches = data.examples[: self.options.batches]
            used = len(batches)
        else:
            first = next(iter(self._inputs.values()), [])
            rows, tokens, *_ = [*self._inputs.get("input_ids", first[:1]), None, None]
            batches = inputs.batches_of(data, self.options, self._home(), rows, tokens)
            used = sum(len(next(iter(batch.values()))) for batch in batches)
        self.batches = [self._complete(self._named(batch)) for batch in batches]
        return used

    def _home(self) -> str:
        """The model's folder. Hugging Face keeps ONNX files in a subfolder of that."""
        folder = self.file.absolute().parent
        is_subfolder = folder.name == "onnx" and not any(folder.glob("*.json"))
        return str(folder.parent if is_subfolder else folder)

    def _named(self, batch: inputs.Batch) -> inputs.Batch:
        """One array fits a model's only input, whatever their names."""
        if len(batch) == len(self._inputs) == 1:
            return dict(zip(self._inputs, batch.values(), strict=True))
        return batch

    def _complete(self, batch: inputs.Batch) -> inputs.Batch:
        """With what exported text models take beside a tokenizer's output."""
        full, ids = {k: x for k, x in batch.items() if k in self._inputs}, batch.get("input_ids")
        for name, axes in self._inputs.items():
            if name in full or ids is None:
                continue
            if name == "token_type_ids":
                full[name] = np.zeros_like(ids)
            elif name == "position_ids":
                full[name] = np.broadcast_to(np.arange(ids.shape[1]), ids.shape)
            elif name.startswith("past_key_values."):
                full[name] = np.zeros([len(ids), *(size or 0 for size in axes[1:])], np.float32)
        if missing := [name for name in self._inputs if name not in full]:
            raise Error(
                f"the data has {few(list(batch))} but no {few(missing)}; give --data an .npz file "
                "with an array for each input"
            )
        return full

    def audit(self, policy: Policy, **arguments: Any) -> AuditReport:
        chip = self.options.hardware
        return mixprec.onnx.audit(self.file, self.batches, policy, hardware=chip, **arguments)

    def tune(self, policy: Policy, destination: str | None, **arguments: Any) -> TuneResult:
        if destination is not None:
            raise Error(NO_RECIPES)
        chip = self.options.hardware
        return mixprec.onnx.tune(self.file, self.batches, policy, hardware=chip, **arguments)

    def errors(self, policy: Policy, batches: Any, metric: str | None) -> list[float]:
        return errors_under(self.file, batches, policy, metric, self.options.hardware)

    def write(self, policy: Policy, output: pathlib.Path) -> list[pathlib.Path]:
        """Gives the model's file, and that of its weights if they have one."""
        mixprec.onnx.convert_to_file(self.file, policy, output, hardware=self.options.hardware)
        return [output, *(output.with_name(x.name) for x in data_files(load(output)))]


def _axes(value: ir.Value) -> list[int | None]:
    """None stands for any size."""
    return [size if isinstance(size, int) and size > 0 else None for size in value.shape or ()]
