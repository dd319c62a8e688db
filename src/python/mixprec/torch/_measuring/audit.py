"""Finding where a model loses precision under a policy."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

from torch import nn

from mixprec._errors import Error, positive, wrong_type
from mixprec._policies.policy import Policy, PolicyLike
from mixprec.measure._audit import run_audit
from mixprec.measure._report import AuditReport
from mixprec.torch._measuring.runner import Loss, TorchRunner
from mixprec.torch._measuring.trials import Trials


def audit(
    model: nn.Module,
    batches: Iterable[Any],
    policy: PolicyLike,
    *,
    simulate: str | None = None,
    exact: bool = False,
    max_error: float = 0.05,
    loss: Loss | None = None,
    learning_rate: float = 1e-4,
    reference: nn.Module | None = None,
    inputs: Callable[[Any], Any] | None = None,
    max_batches: int | None = None,
    progress: bool | None = None,
) -> AuditReport:
    """Runs `batches` under the policy and at full precision, and says what needs mending.

    A batch is a tensor, a tuple of arguments or a dict of keyword arguments, or else what
    `inputs(batch)` makes one of. Of a DataLoader or a generator, 16 are run by default. With
    `loss(output, batch)` the model runs as it trains, and otherwise in eval mode. `reference` is
    the float32 model, if this one has been rounded. Both are left as they were.
    """
    trials = wide = Trials(model, batches, simulate, exact, inputs, max_batches)
    if loss is not None and not callable(loss):
        raise wrong_type(loss, "a function loss(output, batch)")
    if reference is not None:
        wide = Trials(reference, (), inputs=inputs)
        if wide.aliases != trials.aliases:
            raise Error("the reference has other modules than the model; pass its float32 original")
    runner = TorchRunner(trials, wide, loss, positive(learning_rate, "learning_rate"))
    tried, limit = Policy(policy), positive(max_error, "max_error")
    trials.prepare_for(tried)
    with contextlib.ExitStack() as sessions:
        for one in dict.fromkeys([trials, wide]):
            sessions.enter_context(one.session(trains=loss is not None))
        return run_audit(runner, trials.batches, tried, limit, progress)
