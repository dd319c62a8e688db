"""Finds each op's cast policy in the installed PyTorch, by running it. No accelerator is needed.

Run as a script, by `./dev record`, it writes what it finds into the library's tables.
"""

import pathlib
import re
import textwrap
import warnings

import torch

ROOT = pathlib.Path(__file__).resolve().parents[2]
# xla's table is registered by torch_xla, which is not a peer here, so its column is kept.
DEVICES = ["cpu", "cuda", "xpu", "mps", "mtia", "maia"]
SHORT = {
    "unlisted": "kNo",
    "lower_precision_fp": "kLow",
    "fp32": "kF32",
    "fp32_set_opt_dtype": "kOpt",
    "fp32_append_dtype": "kApp",
    "promote": "kPro",
    "banned": "kBan",
}
PLAIN = {"int": 1, "float": 1.0, "number": 1, "bool": False, "str": ""}


class Shell(torch.Tensor):
    """A tensor with a dtype and a device, but no data. It can only be cast."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, dtype, device):
        return cls._make_wrapper_subclass(cls, (1,), dtype=dtype, device=device)

    @classmethod
    def __torch_dispatch__(cls, func, types, args, kwargs):
        return Shell(kwargs["dtype"], args[0].device)


class ArrivedError(Exception):
    """The overload that autocast went on to call, its tensors' dtypes and its dtype argument."""


def arrival(op, device, dtypes):
    """Calls `op` under autocast. Its tensors take `dtypes` in turn, and the last one repeats."""
    left = list(dtypes)

    def value(kind):
        if kind == "Tensor":
            return Shell(left.pop(0) if len(left) > 1 else left[0], torch.device(device, 0))
        if kind.startswith("List["):
            return [value(kind[5:-1]), value(kind[5:-1])]
        return None if kind.startswith("Optional[") else PLAIN[kind]

    given = {one.name: value(str(one.type)) for one in op._schema.arguments}
    try:
        with torch._C._IncludeDispatchKeyGuard(torch._C._parse_dispatch_key("Tracer")):
            torch.set_autocast_enabled(device, True)
            torch.set_autocast_dtype(device, torch.float16)
            op._op(**given)
    except ArrivedError as arrived:
        return arrived.args
    except RuntimeError as error:
        assert "unsafe to autocast" in str(error), error
        return None
    finally:
        torch.set_autocast_enabled(device, False)


def policy_of(op, device):
    half, full = torch.float16, torch.float32
    from_full = arrival(op, device, [full])
    if from_full is None:
        return "banned"
    if from_full[1] == {half}:
        return "lower_precision_fp"
    reached, dtypes, dtype_argument = arrival(op, device, [half])
    if dtypes == {full}:
        return "fp32"
    if dtype_argument:
        return "fp32_set_opt_dtype" if reached is op else "fp32_append_dtype"
    return "promote" if arrival(op, device, [half, full])[1] == {full} else "unlisted"


def catch(op):
    def kernel(*args, **kwargs):
        values = torch.utils._pytree.tree_leaves((args, kwargs))
        dtypes = {one.dtype for one in values if isinstance(one, torch.Tensor)}
        raise ArrivedError(op, dtypes, any(one is torch.float32 for one in values))

    return kernel


def observed():
    """For each device type, the policy of each op that PyTorch lists, by mixprec's name for it."""
    listing = torch._C._dispatch_get_registrations_for_dispatch_key
    names = {
        device: [n[6:] for n in listing(f"Autocast{device.upper()}") if n.startswith("aten::")]
        for device in DEVICES
    }
    names["cuda"] = [name for name in names["cuda"] if name != "_cudnn_rnn"]  # It needs a GPU.
    # Older releases have overloads for named tensors, which mixprec leaves out.
    names = {device: [n for n in own if "name" not in n] for device, own in names.items()}
    # The tracer's key comes right after autocast's, so a kernel there sees what autocast passes on.
    with (
        warnings.catch_warnings(action="ignore"),
        torch.library._scoped_library("aten", "IMPL") as library,
    ):
        for family in {name.partition(".")[0] for own in names.values() for name in own}:
            packet = getattr(torch.ops.aten, family)
            for op in (getattr(packet, overload) for overload in packet.overloads()):
                library.impl(op, catch(op), "Tracer")
        return {
            device: {name: policy_of(overload_of(name), device) for name in own}
            for device, own in names.items()
        }


def overload_of(name):
    family, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, family), overload or "default")


def rows_header():
    path = ROOT / "include/mixprec/detail/aten_rows.h"
    text, tables = path.read_text(), observed()
    on_xla = {
        (f, o): rule
        for f, o, rule in re.findall(r'{"(\w+)", "(\w+)",.* (\w+)}},', text)
        if rule != "kNo"
    }
    listed = {(*name.split("."), "default")[:2] for table in tables.values() for name in table}
    lines = []
    for family, overload in sorted(listed | on_xla.keys()):
        name = f"{family}.{overload}".removesuffix(".default")
        cells = "".join(
            f"{SHORT[tables[device].get(name, 'unlisted')] + ',':6}" for device in DEVICES
        )
        start = f'  {{"{family}", "{overload}",'
        lines.append(f"{start:58}{{{cells}{on_xla.get((family, overload), 'kNo')}}}}},\n")
    return path, re.sub(r'(?m)(^  {".*\n)+', "".join(lines), text)


def names_header():
    path = ROOT / "include/mixprec/detail/aten_names.h"
    schemas = [one for one in torch._C._jit_get_all_schemas() if one.name.startswith("aten::")]
    hidden = {
        f"{one.name[6:]}.{one.overload_name}"
        for one in schemas
        if any(argument.is_out for argument in one.arguments)
        and not {"out"} & {*one.overload_name.split("_")}
        and one.overload_name not in ("grad_input", "output")
    }
    ops = {
        name[6:].partition(".")[0]
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("aten::")
    }
    text = path.read_text()
    for constant, words in (("kOtherOutOverloads", hidden), ("kAtenOps", ops)):
        # An op that PyTorch has dropped stays known, since files may still name it.
        before = re.search(rf"{constant} =([^;]*)", text)[1].replace('"', "").split()
        lines = "".join(
            f'\n    "{line} "' for line in textwrap.wrap(" ".join(sorted({*words, *before})), 92)
        )
        text = re.sub(rf"({constant} =)[^;]*", rf"\1{lines}", text)
    return path, text


if __name__ == "__main__":
    version = ".".join(torch.__version__.split(".")[:2])
    for path, text in (rows_header(), names_header()):
        path.write_text(re.sub(r"PyTorch \d+\.\d+", f"PyTorch {version}", text))
    print("Recorded. If a policy changed, raise kOpTableRevision in op_tables.h.")
