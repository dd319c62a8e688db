"""Which linear layers have a recipe, for the libraries that execute one."""

import functools
from collections.abc import Callable

from torch import nn

from mixprec import _core
from mixprec._errors import boolean, printable, warn_of, wrong_type
from mixprec._policies.policy import Policy, PolicyLike

ModuleFilter = Callable[[nn.Module, str], bool]


class _Filters(dict[str, ModuleFilter]):
    def __missing__(self, name: str) -> ModuleFilter:
        """Two libraries can have the same recipe, which is listed under the first of its names."""
        first = (
            Policy({"recipe": name}).resolve().unruled.recipe
            if name in _core.recipe_names()
            else name
        )
        if first not in self:
            raise KeyError(name)
        return self[first]


def recipe_filters(
    policy: PolicyLike, hardware: str, *, training: bool = True, model: nn.Module | None = None
) -> dict[str, ModuleFilter]:
    """For each recipe in the policy, a `(module, name) -> bool` filter as torchao takes it.

    A filter passes the nn.Linear layers that have its recipe, if PyTorch can run it on `hardware`
    for their shape: in the forward pass and, with `training`, for the gradients too. A pattern that
    counts from the end needs `model`.
    """
    if model is not None and not isinstance(model, nn.Module):
        raise wrong_type(model, "a torch.nn.Module")
    named = [] if model is None else model.named_modules(remove_duplicate=False)
    policy, training = Policy(policy), boolean(training, "training")
    modules = [_core.Module(printable(name)) for name, _ in named]
    resolved = _core.resolve(policy._native, modules, hardware=policy._chip(hardware))
    warn_of(
        one
        for one in resolved.findings
        if one.kind in ("dead_pattern", "needs_names", "torch_refuses")
    )

    def passes(recipe: str, module: nn.Module, name: str) -> bool:
        if not isinstance(module, nn.Linear):
            return False
        plan = resolved[printable(name)]
        shape = _core.ProductShape(0, module.in_features, module.out_features)
        region = plan.default_dtype if plan.names_dtype else "bfloat16"
        return plan.recipe == recipe and plan.recipe_runs_in_torch(region, shape, training)

    return _Filters(
        {name: functools.partial(passes, name) for name in resolved.recipes if name != "none"}
    )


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
