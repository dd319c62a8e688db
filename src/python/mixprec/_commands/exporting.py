"""`mixprec export`. A result is measured before it takes the place of an earlier one."""

import contextlib
import json
import math
import pathlib
import shlex
import statistics
import tempfile
from collections.abc import Iterator
from typing import Any

from mixprec._commands.job import FOR_GRAPHS, Job
from mixprec._commands.options import CHECKPOINT, METRICS, NO_RECIPES
from mixprec._commands.paths import is_onnx, name_of, output_file, output_folder
from mixprec._errors import Error
from mixprec._libraries import need
from mixprec._policies.policy import Policy
from mixprec.measure._tune import split


class _MissedError(Exception):
    """The budget was missed, so any draft is thrown away. The ending says why."""


def export(job: Job) -> None:
    output = job.options.output
    is_checkpoint = not is_onnx(job.options.model) and (
        job.is_to_compress if output is None else not is_onnx(output)
    )
    with contextlib.suppress(_MissedError):
        if is_checkpoint:
            _to_checkpoint(job, output_folder(job.options, "-mixprec"))
        else:
            _to_graph(job, output_file(job.options, ".mixprec.onnx", [".onnx"]))


def _to_checkpoint(job: Job, output: pathlib.Path) -> None:
    need("torch", "transformers", "compressed_tensors", purpose="a checkpoint")
    from mixprec.torch._exporting.compressed import drafted

    model: Any = job.model
    policy, seen = job.on_chip(_policy_for(job, model, CHECKPOINT)), split(model.batches)[0]
    job.progress.start("writing the checkpoint")
    with drafted(model.module, policy, output, seen or None, model.own_processor()) as (draft, _):
        errors = model.errors_of(draft, _held_out(job, model), METRICS[job.metric].argument)
        _judge(job, "As transformers loads it, the checkpoint", errors)
        size = sum(path.stat().st_size for path in draft.glob("*.safetensors"))
    job.ending.verdict += f" Its weights take {size / 1e6:,.0f} MB."
    job.ending.files, job.ending.details["bytes"] = [str(output)], size
    trust = ", trust_remote_code=True" if job.options.trust_remote_code else ""
    load = f"{model.loader.__name__}.from_pretrained({json.dumps(str(output))}{trust})"
    job.ending.next = shlex.join(["python", "-c", f"import transformers; transformers.{load}"])


def _to_graph(job: Job, output: pathlib.Path) -> None:
    if job.asks_for_recipes:
        raise Error(NO_RECIPES)
    with _as_graph(job, output.parent) as graph:
        policy = _policy_for(job, graph, None)
        if job.options.policy:  # Otherwise the search has just checked this very graph.
            errors = graph.errors(policy, _held_out(job, graph), METRICS[job.metric].argument)
            _judge(job, "With each value rounded as the file says, the model", errors)
        job.progress.start("writing the model")
        job.ending.files = [*map(str, graph.write(policy, output))]
    if "bfloat16" not in policy.to_json():  # onnxruntime's CPU has no products in that.
        load = f"import onnxruntime; onnxruntime.InferenceSession({json.dumps(str(output))})"
        job.ending.next = shlex.join(["python", "-c", load])


@contextlib.contextmanager
def _as_graph(job: Job, folder: pathlib.Path) -> Iterator[Any]:
    if is_onnx(job.options.model):
        yield job.model
        return
    need(*FOR_GRAPHS, "onnxscript", purpose="exporting to ONNX")
    from mixprec._commands.graph import Graph
    from mixprec._commands.to_onnx import export_to_onnx

    model: Any = job.model
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        job.progress.start("exporting the model to ONNX")
        file = pathlib.Path(scratch, f"{name_of(job.options.model)}.onnx")
        batches = export_to_onnx(model.module, model.batches, file)
        graph = Graph(file, job.options)
        graph.batches = batches
        yield graph


def _policy_for(job: Job, model: Any, destination: str | None) -> Policy:
    if job.options.policy:
        return job.policy
    result = job.tune(model, destination)
    if not result.meets_budget:
        raise _MissedError
    return result.policy


def _held_out(job: Job, model: Any) -> Iterator[Any]:
    batches = split(model.batches)[1] or model.batches
    job.progress.start("checking the result", len(batches))
    yield from job.progress.over(batches)


def _judge(job: Job, what: str, errors: list[float]) -> None:
    """A policy that was tuned here is held to the same budget, and any result must be finite."""
    ending = job.ending
    if not errors:
        ending.verdict = "The result was not checked, since that needs --data."
        return
    error = statistics.fmean(errors)
    budget = job.options.max_error if job.options.policy else job.max_error
    if ending.verdict:
        ending.notes.insert(0, f"In the search: {ending.verdict}")
    ending.ok = math.isfinite(error) and error <= (budget or math.inf)
    outcome = f"has a {METRICS[job.metric].noun} of {error:.2g}"
    if not math.isfinite(error):
        outcome = "fails, or gives a result that is not finite"
    elif budget:
        outcome += f", which is {'within' if ending.ok else 'over'} the budget of {budget:g}"
    ending.verdict = f"{what} {outcome}."
    ending.details |= {"metric": job.metric, "measured": error}
    if not ending.ok:
        raise _MissedError
