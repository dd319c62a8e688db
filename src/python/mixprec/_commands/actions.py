"""What each command does, and the defaults that suit a model."""

import contextlib
import dataclasses
import json
import math
import os
import pathlib
import shlex
import statistics
import tempfile
from typing import TYPE_CHECKING, Any

from mixprec._commands import data
from mixprec._commands.options import CHECKPOINT, MAX_ERRORS, Options
from mixprec._errors import Error
from mixprec._libraries import need
from mixprec._policies.policy import Policy
from mixprec.measure._progress import Progress
from mixprec.measure._report import FORMATS
from mixprec.measure._tune import rungs_of, split
from mixprec.measure._tuned import TuneResult
from mixprec.measure._words import advice, scope

if TYPE_CHECKING:
    from mixprec._commands.graph import Graph
    from mixprec._commands.pretrained import Pretrained

_FLOAT16 = {"dtype": "float16"}
_FOR_GRAPHS = ["onnx", "onnx_ir", "onnxruntime"]
_METRIC_NAMES = {"kl": "KL divergence", "relative": "relative error"}


@dataclasses.dataclass
class Ending:
    """What a command tells its user."""

    ok: bool = True
    verdict: str = ""
    data: str | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    files: list[str] = dataclasses.field(default_factory=list)
    next: str | None = None
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    """More keys for --json."""


class _MissedError(Exception):
    """An export's check failed, so its draft is thrown away."""


class Run:
    """What can be checked cheaply is checked before a model is loaded."""

    def __init__(self, options: Options, progress: Progress) -> None:
        self.options, self.progress, self.ending = options, progress, Ending()
        self.policy = Policy.load(*options.policy or ())
        self.policy._chip_or_none(options.hardware)
        self.has_recipes = any(x.has_recipe for x in rungs_of(options.ladder or [])) or any(
            name != "none" for name in self._for_chip(self.policy).resolve().recipes
        )
        self.is_graph = _is_onnx(options.model)
        if options.output is not None:
            self._checked(options.output)
        self.data = data.read(options)

    def audit(self) -> None:
        options, ending = self.options, self.ending
        output = self._output(".audit.html")
        if output.suffix.lower() not in FORMATS:
            raise Error(f"{output.name!r} names no format; end it in one of {', '.join(FORMATS)}")
        subject = self._subject()
        limit = {} if options.max_error is None else {"max_error": options.max_error}
        policy = self.policy if options.policy else Policy(_FLOAT16)
        report = subject.audit(policy, progress=True, **limit)
        report.save(output)
        ending.ok, ending.verdict = report.is_sound, f"{report.title}: {report.headline}"
        ending.notes += scope(report)
        if report.rules:
            ending.notes += ["The report has rules to add to the policy.", *advice(report)]
        ending.files, ending.details["report"] = [str(output)], json.loads(report.to_json())
        policies = [word for path in options.policy or () for word in ("--policy", path)]
        if report.is_sound and policies:
            ending.next = options.next_command("export", *policies)
        elif not report.is_sound and not policies and self._is_to_compress(subject):
            ending.next = options.next_command("tune", "--ladder", "float16,float32")
        else:
            ending.next = options.next_command("tune", *policies)

    def tune(self) -> None:
        options, output = self.options, self._output(".mixprec.json")
        if output.suffix.lower() != ".json":
            raise Error(f"tune writes a policy file; end {output.name!r} in .json")
        subject = self._subject()
        destination = options.destination or (
            CHECKPOINT if self._is_to_compress(subject) else "none"
        )
        result = self._tuned(subject, None if destination == "none" else destination)
        if result.meets_budget:
            result.save(output)
            self.ending.files = [str(output)]
            exports = destination == CHECKPOINT or (destination == "none" and not self.has_recipes)
            self.ending.next = options.next_command(
                "export" if exports else "audit", "--policy", output
            )

    def export(self) -> None:
        output = self.options.output
        if self.is_graph and output is not None and not _is_onnx(output):
            raise Error(f"an ONNX model exports as one; end {output.name!r} in .onnx")
        subject = self._subject()
        is_checkpoint = self._is_to_compress(subject) if output is None else not _is_onnx(output)
        with contextlib.suppress(_MissedError):
            if is_checkpoint and not self.is_graph:
                self._export_checkpoint(subject, self._output("-mixprec", is_folder=True))
            else:
                self._export_graph(subject, self._output(".mixprec.onnx"))

    def _export_checkpoint(self, subject: Any, output: pathlib.Path) -> None:
        need("compressed_tensors", purpose="a checkpoint")
        from mixprec.torch._exporting.compressed import drafted

        policy = self._for_chip(self._to_export(subject, CHECKPOINT))
        seen, held_out = split(subject.batches)
        self.progress.start("writing the checkpoint")
        with drafted(subject.model, policy, output, seen or None, subject.own_processor()) as (
            draft,
            _,
        ):
            errors = subject.errors_of(
                draft, self._checking(held_out or seen), self._metric(subject)
            )
            size = sum(path.stat().st_size for path in draft.glob("*.safetensors"))
            self._judge(subject, "As transformers loads it, the checkpoint", errors)
        self.ending.verdict += f" Its weights take {size / 1e6:,.0f} MB."
        self.ending.files, self.ending.details["bytes"] = [str(output)], size
        load = f"{subject.loader.__name__}.from_pretrained({json.dumps(str(output))}"
        trust = ", trust_remote_code=True" if self.options.trust_remote_code else ""
        self.ending.next = _python(f"import transformers; transformers.{load}{trust})")

    def _export_graph(self, subject: Any, output: pathlib.Path) -> None:
        need(*_FOR_GRAPHS, *[] if self.is_graph else ["onnxscript"], purpose="an ONNX file")
        from mixprec._commands.graph import Graph

        with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
            graph = subject
            if not self.is_graph:
                self.progress.start("exporting the model to ONNX")
                file = pathlib.Path(scratch, f"{self._name()}.onnx")
                batches = subject.to_onnx(file)
                graph = Graph(file, self.options)
                graph.batches, graph.is_language_model = batches, subject.is_language_model
            policy = self._to_export(graph, None)
            if self.options.policy:
                seen, held_out = split(graph.batches)
                errors = graph.errors(policy, self._checking(held_out or seen), self._metric(graph))
                self._judge(graph, "With each value rounded as the file says, the model", errors)
            self.progress.start("writing the model")
            self.ending.files = [*map(str, graph.write(policy, output))]
        if "bfloat16" not in policy.to_json():  # onnxruntime's CPU has no products in it.
            load = f"InferenceSession({json.dumps(str(output))})"
            self.ending.next = _python(f"import onnxruntime; onnxruntime.{load}")

    def _to_export(self, subject: Any, destination: str | None) -> Policy:
        if self.options.policy:
            return self.policy
        result = self._tuned(subject, destination)
        if not result.meets_budget:
            raise _MissedError
        return result.policy

    def _checking(self, batches: list[Any]) -> Any:
        self.progress.start("checking the result", len(batches))
        return self.progress.over(batches)

    def _judge(self, subject: Any, what: str, errors: list[float]) -> None:
        """A file that was tuned here is held to the same budget, and any file must be finite."""
        ending, name = self.ending, self._metric_name(subject)
        if not errors:
            ending.verdict = "The result was not checked, since that needs --data."
            return
        error = statistics.fmean(errors)
        budget = ending.details.get("tuned", {}).get("max_error") or self.options.max_error
        ending.notes[:0] = [ending.verdict] if ending.verdict else []
        ending.ok = math.isfinite(error) and error <= (budget or math.inf)
        ending.verdict = f"{what} has a {_METRIC_NAMES[name]} of {error:.2g}"
        if not math.isfinite(error):
            ending.verdict = f"{what} fails, or gives a result that is not finite"
        elif budget:
            ending.verdict += (
                f", which is {'within' if ending.ok else 'over'} the budget of {budget:g}"
            )
        ending.verdict += "."
        ending.details |= {"metric": name, "error": error}
        if not ending.ok:
            ending.next = self.options.next_command("tune")
            raise _MissedError

    def _tuned(self, subject: "Graph | Pretrained", destination: str | None) -> TuneResult:
        options, ending, name = self.options, self.ending, self._metric_name(subject)
        if len(subject.batches) < 3:
            raise Error(
                f"a search needs 3 batches and has {len(subject.batches)}; give more --data, or "
                "raise --batches"
            )
        is_bare = not (options.policy or options.ladder or destination)
        result = subject.tune(
            Policy(_FLOAT16) if is_bare else self.policy,
            destination,
            max_error=None if options.max_bits else options.max_error or MAX_ERRORS[name],
            max_bits=options.max_bits,
            ladder=options.ladder,
            metric=self._metric(subject),
            progress=True,
        )
        ending.ok = result.meets_budget
        ending.verdict = result.headline.replace("The error", f"The {_METRIC_NAMES[name]}", 1)
        ending.notes += [_raised(result), *result.notes]
        fields = {k: x for k, x in vars(result).items() if not k.startswith("_")}
        fields |= {"policy": result.policy.to_dict(), "curve": [x._asdict() for x in result.curve]}
        ending.details |= {"metric": name, "error": result.error, "tuned": fields}
        return result

    def _subject(self) -> "Graph | Pretrained":
        options, model = self.options, self.options.model
        subject: Graph | Pretrained
        self.progress.start("loading the model")
        if self.is_graph:
            if not os.path.isfile(model):
                raise Error(f"there is no file {model!r}; check its path")
            need(*_FOR_GRAPHS, purpose="an ONNX model")
            from mixprec._commands.graph import Graph

            subject = Graph(pathlib.Path(model), self.options)
        else:
            need("torch", "numpy", "transformers", purpose="a model of Hugging Face")
            from mixprec._commands.pretrained import Pretrained

            subject = Pretrained(self.options, self.progress)
        try:
            subject.take(self.data)
            self.ending.data = str(self.data)
        except Error:
            # The built-in sample does not fit this model, and a plain export can go without it.
            if (
                options.command != "export"
                or not options.policy
                or options.data
                or options.max_error
            ):
                raise
        self.ending.notes = list(subject.notes)
        return subject

    def _is_to_compress(self, subject: "Graph | Pretrained") -> bool:
        if self.options.policy or self.options.ladder:
            return self.has_recipes
        return subject.is_language_model and subject.has_recipes

    def _metric_name(self, subject: "Graph | Pretrained") -> str:
        return self.options.metric or ("kl" if subject.is_language_model else "relative")

    def _metric(self, subject: "Graph | Pretrained") -> str | None:
        return "kl" if self._metric_name(subject) == "kl" else None

    def _for_chip(self, policy: Policy) -> Policy:
        chip = self.options.hardware
        return policy if chip is None else policy.for_hardware(chip)

    def _name(self) -> str:
        path = pathlib.Path(os.path.abspath(self.options.model))
        return path.stem if self.is_graph else path.name

    def _output(self, suffix: str, is_folder: bool = False) -> pathlib.Path:
        output = self._checked(self.options.output or pathlib.Path(self._name() + suffix))
        if output.exists() and output.is_dir() != is_folder:
            found = "a file" if is_folder else "a folder"
            raise Error(f"{str(output)!r} is {found}; choose another --output")
        return output

    def _checked(self, output: pathlib.Path) -> pathlib.Path:
        options, folder = self.options, output.absolute().parent
        if not os.access(folder, os.W_OK) or not folder.is_dir():
            raise Error(f"cannot write into {str(folder)!r}; make it, or choose another --output")
        for path in filter(None, [options.model, options.data, *(options.policy or ())]):
            if output.exists() and os.path.exists(path) and output.samefile(path):
                raise Error(f"{str(output)!r} is one of the inputs; choose another --output")
        return output


def _is_onnx(path: str | pathlib.Path) -> bool:
    return str(path).lower().endswith(".onnx") and not os.path.isdir(path)


def _raised(result: TuneResult) -> str:
    return f"{len(result.raised)} module(s) were raised from the first rung."


def _python(code: str) -> str:
    return shlex.join(["python", "-c", code])
