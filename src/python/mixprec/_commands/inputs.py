"""From examples to batches of arrays, as the model's own tokenizer or preprocessor makes them."""

import importlib.util
from typing import Any

from mixprec._commands.data import ARRAYS, PICTURES, SOUNDS, TEXT, Data, picture, sound
from mixprec._commands.options import Options
from mixprec._errors import Error, few
from mixprec._libraries import is_made_up, library, need

Batch = dict[str, Any]

_READERS = {
    TEXT: ("AutoTokenizer", []),
    PICTURES: ("AutoImageProcessor", ["PIL"]),
    SOUNDS: ("AutoFeatureExtractor", ["soundfile", "soxr"]),
}
"""The class of transformers that prepares each kind of data, and the other packages for it."""
_KINDS = {
    "input_ids": TEXT,
    "pixel_values": PICTURES,
    "input_features": SOUNDS,
    "input_values": SOUNDS,
}
"""By the name of a model's input."""


def check_kind(data: Data, options: Options, inputs: list[str]) -> None:
    """A model's only input may take pictures or sounds, whatever its name."""
    kind = next((_KINDS[name] for name in inputs if name in _KINDS), ARRAYS)
    if data.kind in (kind, ARRAYS) or (kind == ARRAYS and data.kind != TEXT and len(inputs) == 1):
        return
    wanted = f"an .npz file with {few(inputs)}"
    if kind != ARRAYS:
        wanted = f"{'a text file' if kind == TEXT else f'a folder of {kind}'}, or {wanted}"
    found = "" if options.data is None else f" and not {data.kind}"
    raise Error(f"the model takes {kind}{found}; give --data {wanted}")


def batches_of(
    data: Data, options: Options, home: str, rows: int | None = None, tokens: int | None = None
) -> list[Batch]:
    """`home` is where the model keeps its processor, and the last two are sizes that it fixes."""
    size = rows or max(1, len(data.examples) // options.batches)
    groups = [data.examples[i * size : (i + 1) * size] for i in range(options.batches)]
    groups = [group for group in groups if len(group) == size]
    if not groups:
        raise Error(
            f"the model takes {size} examples at once; give more --data or --batch-size {size}"
        )
    numpy = library("numpy")
    if data.kind == ARRAYS:
        return [
            {name: numpy.stack([x[name] for x in group]) for name in group[0]} for group in groups
        ]
    processor = _processor(data.kind, options.processor or home, options)
    prepared = (_prepared(processor, data.kind, group, options, tokens) for group in groups)
    return [{name: numpy.asarray(x) for name, x in batch.items()} for batch in prepared]


def _processor(kind: str, source: str, options: Options) -> Any:
    name, packages = _READERS[kind]
    need("transformers", *packages, purpose=f"reading {kind}")
    noun = "tokenizer" if kind == TEXT else f"preprocessor for {kind}"
    lacking = Error(f"{source!r} has no {noun}; name a model that has it with --processor")
    try:
        found = getattr(library("transformers"), name).from_pretrained(
            source, trust_remote_code=options.trust_remote_code
        )
    except (OSError, ValueError, TypeError) as error:
        if "trust_remote_code" in str(error):
            raise Error(f"the {noun} has code of its own; pass --trust-remote-code") from None
        raise lacking from None
    if is_made_up(found):
        raise lacking
    return found


def _prepared(
    processor: Any, kind: str, examples: list[Any], options: Options, tokens: int | None
) -> Any:
    if kind == PICTURES:
        tensors = "pt" if importlib.util.find_spec("torch") else "np"  # Some give only PyTorch's.
        return processor([*map(picture, examples)], return_tensors=tensors)
    if kind == SOUNDS:
        rate = processor.sampling_rate
        # A model with a window of its own, such as Whisper, pads every sound to that.
        padding = {} if hasattr(processor, "n_samples") else {"padding": True}
        sounds = [sound(path, rate) for path in examples]
        return processor(sounds, sampling_rate=rate, return_tensors="np", **padding)
    processor.pad_token = processor.pad_token or processor.eos_token
    return processor(
        examples,
        padding="max_length" if tokens else True,
        padding_side="right",
        truncation=True,
        max_length=tokens or min(options.tokens, processor.model_max_length),
        return_tensors="np",
    )
