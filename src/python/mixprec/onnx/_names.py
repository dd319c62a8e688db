"""The PyTorch module that each node came from, as far as its exporter has left a trace."""

import ast
import collections
import contextlib
import itertools
import re
from collections.abc import Iterator

import onnx_ir as ir

from mixprec import _core
from mixprec._errors import printable

Path = tuple[str, ...]
_REPEAT = re.compile(r"_[1-9]\d*$")


def label_of(node: ir.Node) -> str:
    return node.name or node.outputs[0].name or node.op_type


def modules_of(nodes: list[ir.Node]) -> list[_core.Module]:
    paths = _Scopes([node for node in nodes if "/" in label_of(node)]).paths
    paths |= {node: path for node in nodes if (path := _recorded_path(node)) is not None}
    real, real_ends = set(paths.values()), {path[-1:] for path in paths.values()}
    modules = []
    for node in nodes:
        label, names = label_of(node), list[Path]()
        if node in paths:
            # Its scope as it is written is a name too, unless that could mean another module.
            written, names = _scope_of(label), [paths[node]]
            is_taken = written[-1:] != paths[node][-1:] and written[-1:] in real_ends
            names += [written] if written and written not in real and not is_taken else []
        if node.domain or "pkg.onnxscript.rewriter.rule_name" in node.metadata_props:
            names = [*_parts_of_fused(node, is_named=node in paths), *names]
        texts = [*dict.fromkeys(".".join(path) for path in names)] or [label]
        own = [label, f"{texts[0]}/{label.rpartition('/')[2]}"] if names else []
        modules.append(
            _core.Module(
                printable(texts[0]),
                other_names=[*map(printable, texts[1:])],
                node_names=[*map(printable, own)],
            )
        )
    return modules


def _recorded_path(node: ir.Node) -> Path | None:
    """The newer exporter lists the modules that were running, and then the op."""
    with contextlib.suppress(ValueError, SyntaxError, LookupError, TypeError):
        return _split(str(ast.literal_eval(node.metadata_props["pkg.torch.onnx.name_scopes"])[-2]))
    return None


def _split(name: str) -> Path:
    return tuple(filter(None, name.split(".")))


def _scope_of(name: str) -> Path:
    """The older exporter repeats a container's name, as in /layers/layers.0/Gemm."""
    parts = itertools.pairwise([*name.split("/")[:-1], ""])
    return _split(".".join(x for x, following in parts if not following.startswith(x + ".")))


def weight_behind(value: ir.Value | None) -> ir.Value | None:
    while value is not None and not value.is_initializer():
        maker = value.producer()
        value = maker.inputs[0] if maker and maker.op_type in ("Identity", "Transpose") else None
    return value


def _owners(node: ir.Node) -> Iterator[tuple[Path, ir.Value]]:
    """The modules whose parameters it takes, by those that have kept their names."""
    for value in node.inputs:
        if value is not None and weight_behind(value) is not None and "/" not in str(value.name):
            yield _split(str(value.name))[:-1], value


def _parts_of_fused(node: ir.Node, *, is_named: bool) -> list[Path]:
    """Conv and BatchNorm, for one, leave the name of one and the weight of the other."""
    parts = [path for path, value in _owners(node) if len(value.uses()) == 1]
    parts += [] if is_named else [_scope_of(str(value.name)) for value in node.outputs]
    return [path for path in parts if path]


class _Scopes:
    """Names such as /mlp/up_1/MatMul leave out a module that was not called, as a ModuleDict is.

    They also number a module's later calls. The weights tell those from a sibling of that name.
    """

    def __init__(self, nodes: list[ir.Node]) -> None:
        scopes = {node: _scope_of(label_of(node)) for node in nodes}
        self._weights = collections.defaultdict[Path, set[ir.Value]](set)
        self._is_repeat: dict[Path, bool] = {}
        self._whole: dict[Path, Path] = {}
        called = {node: self._called(node, scope) for node, scope in scopes.items()}
        found = {
            (scopes[node], path): whole
            for node, path in called.items()
            for owner, _ in _owners(node)
            if (whole := self._completed(path, owner)) is not None
        }
        self.paths = {
            node: found.get((scopes[node], path)) or self._by_ancestor(path)
            for node, path in called.items()
        }

    def _called(self, node: ir.Node, scope: Path) -> Path:
        """The scope without the number of the call. The nodes must come in order."""
        weights = {x for x in map(weight_behind, node.inputs) if x and len(x.shape or ()) > 1}
        first = _first_call(scope)
        if first != scope and first in self._weights and label_of(node).startswith("/"):
            if weights:
                self._is_repeat[scope] = bool(weights & self._weights[first])
            scope = first if self._is_repeat.get(scope, True) else scope
        self._weights[scope] |= weights
        return scope

    def _completed(self, path: Path, owner: Path) -> Path | None:
        """The owner, if the path is that with some segments left out."""
        path = path if path[-1:] == owner[-1:] else _first_call(path)
        if not path or path[-1:] != owner[-1:]:
            return None
        ends, rest = {}, iter(enumerate(owner[:-1]))
        for length, segment in enumerate(path[:-1], 1):
            if (place := next((i for i, x in rest if x == segment), None)) is None:
                return None
            ends[path[:length]] = owner[: place + 1]
        for start, whole in (ends | {path: owner}).items():
            self._whole.setdefault(start, whole)
        return owner

    def _by_ancestor(self, path: Path) -> Path:
        length = next((n for n in range(len(path), 0, -1) if path[:n] in self._whole), 0)
        return self._whole.get(path[:length], ()) + path[length:]


def _first_call(scope: Path) -> Path:
    return (*scope[:-1], _REPEAT.sub("", scope[-1])) if scope else scope
