"""What an audit or a search of a PyTorch model could not see."""

import torch
from torch import nn

from mixprec._errors import few
from mixprec.measure._runner import Measurements
from mixprec.torch._measuring.trials import Trials
from mixprec.torch._tensors import name_of

# Attention layers use these without calling them.
_NOT_CALLED = (nn.Dropout, nn.modules.linear.NonDynamicallyQuantizableLinear)


def notes_on(
    trials: Trials,
    measured: Measurements,
    rounded: list[str],
    own_casts: dict[str, torch.dtype],
    learning_rate: float | None,
) -> list[str]:
    """`rounded` names the reference's 16-bit tensors. Only training has a learning rate."""
    notes = list(trials.notes)
    notes += unseen(trials, measured, trains=learning_rate is not None)
    if rounded:
        notes.append(
            f"{len(rounded)} tensor(s), such as {rounded[0]}, were already in 16 bits, so what "
            "that rounding lost is not in the error. To see it, pass the original as reference=."
        )
    if own_casts:
        dtypes = " and ".join(sorted({name_of(dtype) for dtype in own_casts.values()}))
        notes.append(
            f"The code of {few(list(own_casts), 3)} casts to {dtypes} at full precision too, so "
            "what that loses is not in the error."
        )
    if learning_rate is not None and any(x.lost_updates for x in measured.modules.values()):
        notes.append(
            f"A weight's update was taken to be {learning_rate:g}; learning_rate sets that."
        )
    return notes


def unseen(trials: Trials, measured: Measurements, trains: bool) -> list[str]:
    notes = []
    scripts = [
        x for module, x in trials.names.items() if isinstance(module, torch.jit.ScriptModule)
    ]
    if scripts:
        names = few(_topmost(scripts), 3)
        notes.append(f"TorchScript ran as it is, and was not measured or counted: {names}.")
    if idle := _idle(trials, measured):
        hint = "" if trains else " Pass loss= to run the model as it trains."
        notes.append(f"These modules never ran: {few(idle, 3)}.{hint}")
    return notes


def _topmost(names: list[str]) -> list[str]:
    given = set(names)
    return [name for name in names if not name or name.rpartition(".")[0] not in given]


def _idle(trials: Trials, measured: Measurements) -> list[str]:
    """A module whose tensors another has too, such as a shared embedding, is left out."""
    ran = {*measured.order, *measured.modules}
    used = {x for m, name in trials.names.items() if name in ran for x in m._parameters.values()}
    return _topmost(
        [
            name
            for module, name in trials.names.items()
            if name not in ran
            and not isinstance(module, (*_NOT_CALLED, torch.jit.ScriptModule))
            and type(module).forward is not nn.Module.forward
            and not any(trials.names[part] in ran for part in module.modules())
            and not any(x in used for x in module.parameters())
        ]
    )
