"""Reading --data into examples."""

import dataclasses
import importlib.resources
import json
import pathlib
import random
import re
import zipfile
from collections.abc import Sequence
from typing import Any, TypeVar

from mixprec._commands.options import Options
from mixprec._errors import Error, few
from mixprec._libraries import library

_Item = TypeVar("_Item")

TEXT, PICTURES, SOUNDS, ARRAYS = "text", "pictures", "sounds", "arrays"
_SUFFIXES = {
    PICTURES: [".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"],
    SOUNDS: [".aif", ".aiff", ".flac", ".mp3", ".ogg", ".opus", ".wav"],
}
_JSON_LINES = (".json", ".jsonl", ".ndjson")
_CHARACTERS_IN_A_TOKEN = 4
_MOST_SECONDS = 30


@dataclasses.dataclass(frozen=True)
class Data:
    kind: str
    examples: list[Any]
    """Passages, paths, or dicts of arrays. They are drawn from all over the data, and shuffled."""
    source: str

    def describe(self, used: int) -> str:
        noun = {TEXT: "passages", ARRAYS: "examples"}.get(self.kind, self.kind)
        return f"{used} {noun} of {self.source}"


def read(options: Options) -> Data:
    """The same options always give the same examples."""
    path = options.data
    examples: Sequence[Any]
    if path is None:
        sample = importlib.resources.files(__package__).joinpath("sample.txt").read_text("utf-8")
        kind, examples = TEXT, _passages([sample], options.tokens)
    elif not path.exists():
        raise Error(f"there is no {str(path)!r}; give --data a file or a folder")
    elif path.is_dir():
        kind, examples = _files_in(path)
    elif path.suffix.lower() == ".npz":
        kind, examples = ARRAYS, _rows_of(path)
    else:
        is_json = path.suffix.lower() in _JSON_LINES
        texts = _texts_in_lines(path, options.field) if is_json else [_text_of(path)]
        kind, examples = TEXT, _passages(texts, options.tokens)
    if not examples:
        raise Error(f"{str(path)!r} is empty; give --data some examples")
    source = "the built-in sample" if path is None else str(path)
    return Data(kind, _drawn(examples, options.batches * options.batch_size), source)


def _drawn(items: Sequence[_Item], most: int) -> list[_Item]:
    return random.Random(0).sample(items, min(most, len(items)))


def _text_of(path: pathlib.Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Error(
            f"{str(path)!r} is not UTF-8 text; save it as that, or give --data an .npz file or a "
            "folder of pictures or sounds"
        )
    return text


def _texts_in_lines(path: pathlib.Path, field: str) -> list[str]:
    texts = []
    for number, line in enumerate(_text_of(path).split("\n"), 1):
        if not line.strip():
            continue
        where = f"line {number} of {str(path)!r}"
        try:
            record = json.loads(line)
        except ValueError as error:
            cause = getattr(error, "msg", error)
            raise Error(f"{where} is not JSON ({cause}); put one object on each line") from None
        text = record.get(field) if isinstance(record, dict) else record
        if not isinstance(text, str):
            keys = (
                [k for k, x in record.items() if isinstance(x, str)]
                if isinstance(record, dict)
                else []
            )
            cure = (
                f"give --field one of: {few(keys)}" if keys else "put one such object on each line"
            )
            raise Error(f"{where} has no text under {field!r}; {cure}")
        texts.append(text)
    return texts


def _passages(texts: list[str], tokens: int) -> list[str]:
    """Each ends at a space, unless the text has none there. Repeats would spoil the check."""
    most = tokens * _CHARACTERS_IN_A_TOKEN - 1
    passage = re.compile(rf"\S.{{0,{most}}}(?!\S)|\S{{1,{most}}}", re.DOTALL)
    return [*{found.rstrip(): None for text in texts for found in passage.findall(text)}]


def _files_in(folder: pathlib.Path) -> tuple[str, list[pathlib.Path]]:
    """Of the kind that it has most of, in any subfolder. Hidden ones do not count."""
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(x.startswith(".") for x in path.relative_to(folder).parts)
    ]
    found = {k: [x for x in files if x.suffix.lower() in ends] for k, ends in _SUFFIXES.items()}
    kind = max(found, key=lambda one: len(found[one]))
    if not found[kind]:
        ends = " ".join(end for ends in _SUFFIXES.values() for end in ends)
        raise Error(f"{str(folder)!r} has no pictures or sounds ({ends}); for text, name one file")
    return kind, found[kind]


def _rows_of(path: pathlib.Path) -> list[dict[str, Any]]:
    numpy = library("numpy")
    try:
        with numpy.lib.npyio.NpzFile(path, allow_pickle=False) as file:
            arrays = {name: numpy.asarray(x) for name, x in file.items()}
    except (ValueError, zipfile.BadZipFile) as error:
        raise Error(f"cannot read {str(path)!r} ({error}); write it with numpy.savez") from None
    lengths = {x.shape[:1] for x in arrays.values()}
    if len(lengths) > 1 or () in lengths:
        shapes = few([f"{name} {x.shape}" for name, x in arrays.items()])
        raise Error(f"{str(path)!r} has {shapes}; each array's first axis must count the examples")
    return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]


def picture(path: pathlib.Path) -> Any:
    """In RGB, and turned as its camera says."""
    try:
        with library("PIL.Image").open(path) as image:
            if image.mode[0] in "IF":  # Pillow would clip these to 255.
                raise ValueError("it has more than 8 bits for a pixel")
            return library("PIL.ImageOps").exif_transpose(image).convert("RGB")
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {str(path)!r} ({error}); convert it or remove it") from None


def sound(path: pathlib.Path, rate: int) -> Any:
    """Its start, in one channel and at that sampling rate."""
    soundfile = library("soundfile")
    try:
        with soundfile.SoundFile(path) as file:
            samples = file.read(_MOST_SECONDS * file.samplerate, "float32", always_2d=True)
        if not len(samples):
            raise ValueError("it is empty")
    except (soundfile.SoundFileError, ValueError) as error:
        raise Error(f"cannot read {str(path)!r} ({error}); convert it or remove it") from None
    return library("soxr").resample(samples.mean(axis=1), file.samplerate, rate)
