"""Which linear layers have a recipe, for the libraries that execute one."""

import functools
from collections.abc import Callable

from torch import nn

from mixprec import _core
from mixprec._errors import boolean, few, printable, warn, warn_of, wrong_type
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.torch._exporting.layers import export_model, is_plain_linear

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
    counts from the end needs `model`. With that, a layer that has a recipe and passes no filter
    gives a warning.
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
        if not is_plain_linear(module):
            return False
        plan = resolved[printable(name)]
        shape = _core.ProductShape(0, module.in_features, module.out_features)
        region = plan.default_dtype if plan.names_dtype else "bfloat16"
        return plan.recipe == recipe and plan.recipe_runs_in_torch(region, shape, training)

    if model is not None:
        recipes = {x.name: resolved[x.name].recipe for x in export_model(model).layers}
        left = [
            k
            for k, x in recipes.items()
            if x != "none" and not passes(x, model.get_submodule(k), k)
        ]
        if left:
            why = "only an nn.Linear of a shape that the chip takes is converted"
            warn(f"no filter passes {few(left)}, since {why}")
    return _Filters(
        {name: functools.partial(passes, name) for name in resolved.recipes if name != "none"}
    )
