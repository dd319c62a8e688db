"""Saving a model as a compressed-tensors checkpoint, which vLLM, SGLang and transformers load."""

import collections
import contextlib
import copy
import os
import pathlib
import shutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import nn

from mixprec import _core
from mixprec._errors import Error, few, positive, warn, warn_of, wrong_type
from mixprec._files import drafts
from mixprec._libraries import is_made_up, library
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.torch._exporting.layers import Kind, export_model
from mixprec.torch._exporting.loaded import narrowed_parameters
from mixprec.torch._exporting.scales import largest_of
from mixprec.torch._exporting.schemes import Scheme, Tensors, write_config
from mixprec.torch._exporting.shards import Shards, earlier_files
from mixprec.torch._measuring.trials import Trials
from mixprec.torch._simulating.operands import Largest

DESTINATION = "compressed-tensors"
POLICY_FILE = "mixprec.json"
SHARD_BYTES = 2**31


def save_compressed(
    model: nn.Module,
    policy: PolicyLike,
    directory: str | os.PathLike[str],
    batches: Iterable[Any] | None = None,
    *,
    tokenizer: Any = None,
    max_shard_bytes: int = SHARD_BYTES,
    inputs: Callable[[Any], Any] | None = None,
    max_batches: int | None = None,
) -> Policy:
    """Writes a transformers model with each layer in its recipe, whole or not at all.

    A recipe whose inputs have a scale for the whole tensor needs `batches`, which are as for
    `audit`. By default the tokenizer is that of the model's source. This gives the policy that was
    written beside the weights, which names the format's own scales. The model is left as it was.
    """
    with drafted(
        model, policy, directory, batches, tokenizer, max_shard_bytes, inputs, max_batches
    ) as (_, written):
        return written


@contextlib.contextmanager
def drafted(
    model: nn.Module,
    policy: PolicyLike,
    directory: str | os.PathLike[str],
    batches: Iterable[Any] | None,
    tokenizer: Any = None,
    max_shard_bytes: int = SHARD_BYTES,
    inputs: Callable[[Any], Any] | None = None,
    max_batches: int | None = None,
) -> Iterator[tuple[pathlib.Path, Policy]]:
    """Gives a finished checkpoint to check. It moves to `directory` unless the block raises."""
    if not isinstance(directory, str | os.PathLike):
        raise wrong_type(directory, "the path of a folder")
    trials = Trials(model, () if batches is None else batches, None, False, inputs, max_batches)
    source: Any = trials.model
    folder, most_bytes = pathlib.Path(directory), int(positive(max_shard_bytes, "max_shard_bytes"))
    _check_source(source, folder)
    layout = export_model(source)
    plan = _core.plan_export(Policy(policy)._native, DESTINATION, layout)
    checkpoint = _Checkpoint(source, layout, plan)
    static = [name for name, scheme in checkpoint.schemes.items() if scheme.needs_batches]
    if static and batches is None:
        raise Error(f"the inputs of {few(static, 3)} have static scales; pass batches to find them")
    largest = largest_of(trials, layout, trials.batches if static else ())
    if idle := [name for name in static if not largest[name].input]:
        raise Error(f"{few(idle, 3)} never ran on the batches, so no scale for the input is known")
    warn_of(plan.findings)
    tokenizer = _tokenizer_of(source) if tokenizer is None else tokenizer
    written, is_new = Policy._of(plan.policy), not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with drafts(folder, "config.json", earlier_files(folder)) as draft:
            checkpoint.write(draft, largest, most_bytes)
            (draft / POLICY_FILE).write_text(written.to_json(), encoding="utf-8")
            for shard in draft.glob("*.safetensors"):  # That library makes its files private.
                shutil.copymode(draft / POLICY_FILE, shard)
            if tokenizer is not None:
                tokenizer.save_pretrained(draft)
            yield draft, written
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _check_source(model: Any, folder: pathlib.Path) -> None:
    if not isinstance(model, library("transformers").PreTrainedModel):
        raise wrong_type(model, "a model of transformers; for another, use torchao_config")
    if getattr(model.config, "quantization_config", None) is not None:
        raise Error("the model is quantised already; load its original")
    if absent := [name for name, x in model.named_parameters() if x.is_meta]:
        raise Error(f"the weight {absent[0]!r} is not loaded; load the model without offloading")
    with contextlib.suppress(OSError):
        if model.name_or_path and folder.samefile(model.name_or_path):
            raise Error(f"the model was loaded from {str(folder)!r}; choose another folder")


def _tokenizer_of(model: Any) -> Any:
    """A model of pictures or sounds has a processor in its place."""
    if not model.name_or_path:
        return None
    with contextlib.suppress(OSError, ValueError):
        processors = library("transformers").AutoProcessor
        found = processors.from_pretrained(model.name_or_path, trust_remote_code=False)
        if not is_made_up(found):
            return found
    warn("the model's tokenizer was not found, so none is saved; pass tokenizer=")
    return None


class _Checkpoint:
    """A model's tensors under the names that transformers stores them by."""

    def __init__(self, model: Any, layout: _core.ExportModel, plan: _core.ExportPlan) -> None:
        self.model, self.dtype = model, getattr(torch, plan.dtype)
        self.modules = collections.defaultdict[str, Tensors](dict)
        for name, tensor in model.state_dict().items():
            if name not in model.all_tied_weights_keys:
                self.modules[name.rpartition(".")[0]][name] = tensor
        self.schemes: dict[str, Scheme] = {}
        self.ignored: list[str] = []
        self.has_plain_experts = False
        by_recipe: dict[str, Scheme] = {}
        for layer, recipe in zip(layout.layers, plan.recipes, strict=True):
            shapes = {name: x.to("meta") for name, x in self.modules[layer.name].items()}
            matrices = [name for name, x in self._as_stored(shapes).items() if _is_matrix(name, x)]
            stored = [name.removesuffix(".weight") for name in matrices]
            if recipe.weight is None:
                self.has_plain_experts |= layer.kind is Kind.EXPERTS
                self.ignored += dict.fromkeys([layer.name, *stored])
                continue
            if not stored or (layer.kind is not Kind.EXPERTS and len(stored) > 1):
                raise Error(
                    f"cannot export {layer.name!r} as {recipe.name}, since transformers stores it "
                    "in another form; the nearest recipe that fits is none"
                )
            if recipe.name not in by_recipe:
                by_recipe[recipe.name] = Scheme(recipe)
            scheme = self.schemes[layer.name] = by_recipe[recipe.name]
            if layer.kind is Kind.EXPERTS:
                scheme.add_experts(stored[0].rpartition(".experts.")[0] + ".experts")
            else:
                scheme.add_layer(layer.name, *stored)
        if not self.schemes:
            raise Error("the policy gives no layer a recipe, so there is nothing to compress")

    def _as_stored(self, tensors: Tensors) -> Tensors:
        loading = library("transformers.core_model_loading")
        stored: Tensors = loading.revert_weight_conversion(self.model, tensors)
        return stored

    def write(self, folder: pathlib.Path, largest: dict[str, Largest], most_bytes: int) -> None:
        shards = Shards(folder, most_bytes)
        narrow = narrowed_parameters(self.model)
        for module, own in self.modules.items():
            tensors = {name: x.to(self.dtype) if name in narrow else x for name, x in own.items()}
            scheme = self.schemes.get(module)
            for name, tensor in self._as_stored(tensors).items():
                if scheme is None or not _is_matrix(name, tensor):
                    shards.add(name, tensor)
                    continue
                for part, packed in scheme.compressed(
                    tensor.to(self.dtype), largest.get(module)
                ).items():
                    shards.add(name.removesuffix("weight") + part, packed)
        shards.finish()
        config = copy.deepcopy(self.model.config)
        for one in (config, *filter(None, (getattr(config, x, None) for x in config.sub_configs))):
            one.dtype = self.dtype
        config.architectures = [type(self.model).__name__]
        if self.model._auto_class is not None:  # Its code came with it, and must go along.
            library("transformers.dynamic_module_utils").custom_object_save(
                self.model, folder, config
            )
        config.save_pretrained(folder)
        if self.model.can_generate():
            self.model.generation_config.save_pretrained(folder)
        schemes = list(dict.fromkeys(self.schemes.values()))
        write_config(folder, schemes, self.ignored, has_plain_experts=self.has_plain_experts)


def _is_matrix(name: str, tensor: torch.Tensor) -> bool:
    return name.endswith(".weight") and tensor.ndim == 2
