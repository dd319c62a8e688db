"""Which modules are linear layers that can take a recipe."""

from torch import nn

from mixprec import _core


def linear_shape(module: nn.Module) -> _core.ProductShape | None:
    """None unless it is a linear layer that no library for recipes has taken over."""
    weight = dict(module._parameters.items()).get("weight")  # TorchScript's has no get.
    parts = (module, weight)
    if any(type(part).__module__.startswith(("torchao", "transformer_engine")) for part in parts):
        return None
    if isinstance(module, nn.Linear):
        return _core.ProductShape(0, module.in_features, module.out_features)
    # Transformers' Conv1D, which GPT-2 uses, is a linear layer by another name.
    if type(module).__name__ == "Conv1D" and weight is not None and weight.ndim == 2:
        return _core.ProductShape(0, weight.size(0), weight.size(1))
    return None
