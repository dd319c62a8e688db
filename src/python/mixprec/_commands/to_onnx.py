"""Having PyTorch export a model of transformers to ONNX, in float32."""

import pathlib
from typing import Any

import torch

from mixprec._commands.inputs import Batch
from mixprec._commands.pretrained import with_floats_in
from mixprec._errors import Error
from mixprec._libraries import library
from mixprec.torch._measuring.statistics import output_error

_MOST_ERROR = 1e-3
"""A faithful export differs from PyTorch only by the order in which it adds."""
_BATCHES_TO_CHECK = 3


@torch.no_grad()
def export_to_onnx(model: Any, batches: list[Batch], file: pathlib.Path) -> list[Batch]:
    """Widens the model, checks the file against it, and gives the batches for the file."""
    if not batches:
        raise Error("exporting to ONNX needs an example of the model's inputs; give --data")
    model.float()
    batches = [with_floats_in(torch.float32, batch) for batch in batches]
    example, free_axes = dict(batches[0]), dict[str, Any]()
    for name, x in batches[0].items():
        free_axes[name] = None
        if torch.is_tensor(x):
            example[name] = torch.cat([x, x])  # An axis of length 1 would be taken for a fixed one.
            free_axes[name] = dict.fromkeys(range(2 if x.ndim == 2 else 1), torch.export.Dim.AUTO)
    torch.onnx.export(
        model,
        f=file,
        kwargs=example,
        dynamic_shapes=free_axes,
        output_names=[name for name, x in model(**example).items() if torch.is_tensor(x)],
        external_data=False,
        verbose=False,
    )

    session = library("onnxruntime").InferenceSession(file, providers=["CPUExecutionProvider"])
    feeds = [{x.name: batch[x.name].numpy() for x in session.get_inputs()} for batch in batches]
    for batch, feed in [*zip(batches, feeds, strict=True)][-_BATCHES_TO_CHECK:]:
        error = output_error([*map(torch.from_numpy, session.run(None, feed))], model(**batch))
        if not error <= _MOST_ERROR:
            raise Error(
                f"PyTorch's ONNX export of this model is off by {error:.2g} even in float32; "
                "export it yourself, and give that file as MODEL"
            )
    return feeds
