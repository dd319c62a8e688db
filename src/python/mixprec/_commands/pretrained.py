"""A model of transformers with its batches."""

import contextlib
import inspect
import io
import pathlib
import sys
from collections.abc import Iterable
from typing import Any

import torch

import mixprec.torch
from mixprec._commands import inputs
from mixprec._commands.data import ARRAYS, Data
from mixprec._commands.options import Options
from mixprec._errors import Error, few
from mixprec._libraries import library
from mixprec._policies.policy import Policy
from mixprec.measure._progress import Progress
from mixprec.measure._report import AuditReport
from mixprec.measure._tune import rungs_of
from mixprec.measure._tuned import TuneResult
from mixprec.torch._exporting.layers import Kind, export_model
from mixprec.torch._measuring import metrics
from mixprec.torch._state.full_precision import FULL_PRECISION

_NEW_TOKENS = 16
_CHIPS = ("sm_90", "sm_100")


class Pretrained:
    def __init__(self, options: Options, progress: Progress) -> None:
        self.options, self.progress = options, progress
        self.batches: list[inputs.Batch] = []
        self.notes: list[str] = []
        config = _config_of(options.model, options.trust_remote_code)
        self.loader = _class_for(config)
        try:
            self.module, found = self.loader.from_pretrained(
                options.model,
                config=config,
                output_loading_info=True,
                trust_remote_code=options.trust_remote_code,
            )
        except OSError as error:
            raise Error(
                f"cannot load the weights ({_first_sentence(error)}); check the download, or for "
                "an ONNX model give the path of its .onnx file"
            ) from None
        if missing := sorted(found["missing_keys"]):
            self.notes.append(f"The checkpoint lacks {few(missing, 3)}, so that is random.")
        self.is_language_model = self.module.can_generate() and not config.is_encoder_decoder
        self.takes_recipes = any(
            one.kind in (Kind.LINEAR, Kind.EXPERTS) for one in export_model(self.module).layers
        )
        self._takes = inspect.signature(self.module.forward).parameters

    def take(self, data: Data) -> int:
        """Gives the number of examples that are in its batches."""
        main = self.module.main_input_name
        inputs.check_kind(data, self.options, [main])
        batches = inputs.batches_of(data, self.options, self.options.model)
        if len(batches[0]) == 1:  # One array is the main input, whatever its name.
            batches = [{main: x} for batch in batches for x in batch.values()]
        if main not in batches[0]:
            raise Error(f"the data has {few(list(batches[0]))}; name the model's input {main}")
        taken = {main, *self._takes} - {"labels"}
        if data.kind == ARRAYS and (others := [name for name in batches[0] if name not in taken]):
            self.notes.append(f"The model was not given {few(others)}.")
        self.progress.start("preparing the inputs", len(batches))
        for batch in self.progress.over(batches):
            self.batches.append(self._arguments({k: x for k, x in batch.items() if k in taken}))
        return sum(len(batch[main]) for batch in batches)

    def _arguments(self, arrays: inputs.Batch) -> inputs.Batch:
        tensors = {name: torch.as_tensor(x) for name, x in arrays.items()}
        batch = {name: x if x.is_floating_point() else x.long() for name, x in tensors.items()}
        arguments = with_floats_in(self.module.dtype, batch)
        has_decoder = self.module.config.is_encoder_decoder and "decoder_input_ids" in self._takes
        if has_decoder and "decoder_input_ids" not in arguments:
            arguments["decoder_input_ids"] = self._own_answer(arguments)
        return arguments | ({"use_cache": False} if "use_cache" in self._takes else {})

    def _own_answer(self, batch: inputs.Batch) -> Any:
        """A decoder gets what the model itself would say, or in a classifier its input."""
        if not self.module.can_generate():
            return batch.get("input_ids")
        greedy = {"do_sample": False, "num_beams": 1, "return_dict_in_generate": True}
        return self.module.generate(**batch, **greedy, max_new_tokens=_NEW_TOKENS).sequences

    def audit(self, policy: Policy, **arguments: Any) -> AuditReport:
        chip = self.options.hardware
        return mixprec.torch.audit(self.module, self.batches, policy, simulate=chip, **arguments)

    def tune(self, policy: Policy, destination: str | None, **arguments: Any) -> TuneResult:
        chip = self.options.hardware or _chip_for(self.options.ladder or [])
        arguments |= {"simulate": chip, "destination": destination}
        return mixprec.torch.tune(self.module, self.batches, policy, **arguments)

    def own_processor(self) -> Any:
        """What to save with a checkpoint, where that is not simply the source's."""
        if self.options.processor is None and not self.options.trust_remote_code:
            return None
        return library("transformers").AutoProcessor.from_pretrained(
            self.options.processor or self.options.model,
            trust_remote_code=self.options.trust_remote_code,
        )

    @torch.no_grad()
    def errors_of(
        self, checkpoint: pathlib.Path, batches: Iterable[inputs.Batch], metric: str | None
    ) -> list[float]:
        """As transformers loads and runs it, against this model at full precision."""
        errors = []
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # compressed-tensors draws bars.
                loaded = self.loader.from_pretrained(
                    checkpoint, trust_remote_code=self.options.trust_remote_code
                )
        except (AttributeError, ValueError) as error:
            raise Error(
                f"transformers cannot load a {type(self.module).__name__} that is compressed "
                f"({type(error).__name__}); give an --output that ends in .onnx"
            ) from None
        with mixprec.torch.apply(self.module, FULL_PRECISION):
            for batch in batches:
                with contextlib.redirect_stderr(io.StringIO()):
                    got = loaded(**with_floats_in(loaded.dtype, batch))
                errors.append(metrics.error_by(metric, got, self.module(**batch), batch))
        return errors


def _chip_for(ladder: list[str]) -> str | None:
    """The first that runs all of its recipes, if it has any."""
    names = [rung.name for rung in rungs_of(ladder) if rung.has_recipe]
    policies = [Policy({"dtype": "bfloat16", "recipe": name}) for name in names]
    fitting = (chip for chip in _CHIPS if all(one.recipe(chip).runs for one in policies))
    return next(fitting, _CHIPS[-1]) if names else None


def with_floats_in(dtype: torch.dtype, batch: inputs.Batch) -> inputs.Batch:
    return {
        name: x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x
        for name, x in batch.items()
    }


def _config_of(name: str, trusts_its_code: bool) -> Any:
    transformers = library("transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if sys.stderr.isatty():
        library("huggingface_hub.utils").enable_progress_bars()  # Those of downloads.
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=trusts_its_code)
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise Error(
                f"{name!r} has code of its own; read that, and pass --trust-remote-code to run it"
            ) from None
        if pathlib.Path(name).exists():
            raise Error(
                f"{name!r} is no folder that transformers can load ({_first_sentence(error)}); "
                "give one that save_pretrained wrote, or an .onnx file"
            ) from None
        raise Error(
            f"{name!r} is no folder, and could not be had from Hugging Face "
            f"({_first_sentence(error)}); check the name, the network and `hf auth login`"
        ) from None
    if getattr(config, "quantization_config", None) is not None:
        raise Error(
            f"{name!r} is quantised already; give its original, with the policy that "
            "`mixprec import` reads from its config.json"
        )
    config._attn_implementation = None  # A config can name a kernel to download and run.
    return config


def _first_sentence(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")


def _class_for(config: Any) -> Any:
    """The one that the checkpoint was saved from, with its head."""
    transformers, saved_from = library("transformers"), (config.architectures or [""])[0]
    if config._auto_class is not None:  # Its own code was trusted, and has made this config.
        autos = [k for k, x in config.auto_map.items() if str(x).endswith(f".{saved_from}")]
        return getattr(transformers, autos[-1] if autos else "AutoModel")
    if config.model_type == "timm_wrapper":
        return transformers.AutoModelForImageClassification
    return getattr(transformers, saved_from, transformers.AutoModel)
