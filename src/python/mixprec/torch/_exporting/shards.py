"""Writing a checkpoint's tensors, with one shard in memory at a time."""

import json
import pathlib

from torch import Tensor

from mixprec._libraries import library

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"


def earlier_files(folder: pathlib.Path) -> list[str]:
    """Those of an earlier checkpoint's weights, which a loader might take for the new ones."""
    return [SINGLE, INDEX, *(path.name for path in folder.glob("model-*-of-*.safetensors"))]


class Shards:
    def __init__(self, folder: pathlib.Path, most_bytes: int) -> None:
        self.folder, self.most_bytes = folder, most_bytes
        self._written: list[list[str]] = []
        self._held: dict[str, Tensor] = {}
        self._held_bytes = self._total_bytes = 0

    def add(self, name: str, tensor: Tensor) -> None:
        if self._held and self._held_bytes + tensor.nbytes > self.most_bytes:
            self._write()
        is_view = tensor.untyped_storage().nbytes() != tensor.nbytes  # safetensors refuses those.
        self._held[name] = tensor.detach().to("cpu", copy=is_view).contiguous()
        self._held_bytes += tensor.nbytes
        self._total_bytes += tensor.nbytes

    def finish(self) -> None:
        self._write()
        count, places = len(self._written), dict[str, str]()
        for i, names in enumerate(self._written):
            file = SINGLE if count == 1 else f"model-{i + 1:05}-of-{count:05}.safetensors"
            (self.folder / f"{i}.shard").rename(self.folder / file)
            places |= dict.fromkeys(names, file)
        if count > 1:
            index = {"metadata": {"total_size": self._total_bytes}, "weight_map": places}
            (self.folder / INDEX).write_text(json.dumps(index, indent=2), encoding="utf-8")

    def _write(self) -> None:
        path = self.folder / f"{len(self._written)}.shard"
        library("safetensors.torch").save_file(self._held, path, {"format": "pt"})
        self._written.append(list(self._held))
        self._held, self._held_bytes = {}, 0
