"""Which linear layers have a recipe, for the libraries that execute one."""

import functools
from collections.abc import Callable

from torch import nn

from mixprec import _core
from mixprec._errors import boolean, printable
from mixprec._policy import Policy, PolicyLike

ModuleFilter = Callable[[nn.Module, str], bool]


def recipe_filters(
    policy: PolicyLike, hardware: str, *, training: bool = True
) -> dict[str, ModuleFilter]:
    """For each recipe in the policy, a `(module, name) -> bool` filter as torchao takes it.

    A filter passes the nn.Linear layers that have its recipe, if `hardware` can run it on their
    shape: in the forward pass and, with `training`, for the gradients too.
    """
    view = Policy(policy).for_hardware(hardware)
    products = ("forward", "input_grad", "weight_grad")[: 3 if boolean(training, "training") else 1]

    def passes(recipe: str, module: nn.Module, name: str) -> bool:
        if not isinstance(module, nn.Linear):
            return False
        own, shape = view.for_module(name), (0, module.in_features, module.out_features)
        decisions = [own.recipe(hardware, shape, product=p, region="bfloat16") for p in products]
        return all(one.runs and one.requested == recipe for one in decisions)

    document = view.to_dict()
    asked = [
        Policy({"recipe": one["recipe"]})
        for one in (document, *document.get("modules", ()))
        if "recipe" in one
    ]
    names = [_core.requested_recipe(one._native) for one in asked]
    return {name: functools.partial(passes, name) for name in names if name != "none"}


def is_linear(module: nn.Module) -> bool:
    """Transformers' Conv1D, which GPT-2 uses, is a linear layer by another name."""
    return isinstance(module, nn.Linear) or type(module).__name__ == "Conv1D"


def recipes_not_run(model: nn.Module, view: Policy) -> dict[str, str]:
    """The recipe of each linear layer that has one, unless another library has taken the layer."""
    found = {}
    for name, module in model.named_modules():
        if is_linear(module) and not _is_converted(module):
            found[printable(name)] = _core.requested_recipe(view.for_module(name)._native)
    return {name: recipe for name, recipe in found.items() if recipe != "none"}


def _is_converted(module: nn.Module) -> bool:
    parts = (module, module._parameters.get("weight"))
    return any(
        type(part).__module__.startswith(("torchao", "transformer_engine")) for part in parts
    )
