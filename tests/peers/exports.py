"""PyTorch beside its own exports: which dtype each product has, and what error comes of it."""

import itertools
import warnings

import mixprec.onnx
import mixprec.torch
import onnx
import torch
from onnx_models import error, reference
from torch.utils._python_dispatch import TorchDispatchMode


class Positional(torch.nn.Module):
    """The older exporter passes every default by position, which transformers refuses."""

    def __init__(self, model, names):
        super().__init__()
        self.__dict__["call"] = lambda *xs: model.forward(**dict(zip(names, xs, strict=True)))
        self._modules, self._parameters = model._modules, model._parameters
        self._buffers, self.training = model._buffers, model.training

    def forward(self, *inputs):
        return first(self.call(*inputs))


def first(output):
    return output if isinstance(output, torch.Tensor) else output[0]


def exported(model, batch, path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names = {"input_names": list(batch), "output_names": ["output"], "verbose": False}
        torch.onnx.export(Positional(model, batch), (*batch.values(),), path, **names, **options)
    return path


class Products(TorchDispatchMode):
    """Their dtypes, in order. Exporters fold away the outer product of a rotary embedding."""

    def __init__(self):
        super().__init__()
        self.dtypes = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        op = func.overloadpacket.__name__
        is_product = op in ("mm", "addmm", "bmm") and args[-1].shape[-2] > 1
        count = 2 if "scaled_dot_product" in op else int(is_product or op == "convolution")
        self.dtypes += [str(args[1].dtype).removeprefix("torch.") for _ in range(count)]
        return func(*args, **(kwargs or {}))


def products_in(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    types = {x.name: x.type.tensor_type.elem_type for x in (*graph.value_info, *graph.output)}
    counts = {"MatMul": 1, "Gemm": 1, "Conv": 1, "Attention": 2}
    return [
        onnx.helper.tensor_dtype_to_np_dtype(types[node.output[0]]).name
        for node in graph.node
        for _ in range(
            0
            if "rotary_emb" in f"{node.name}{node.metadata_props}"
            else counts.get(node.op_type, 0)
        )
    ]


@torch.no_grad()
def in_torch(model, batch, policy):
    """Its products' dtypes, and its error."""
    exact = first(model(**batch))
    with mixprec.torch.apply(model, policy), Products() as products:
        got = first(model(**batch))
    return products.dtypes, error(got.float(), exact)


def random_file(draw, model, dtypes):
    """No rule parts a convolution from the norm that exporters fuse it with."""
    fused = torch.nn.Conv2d | torch.nn.BatchNorm2d
    has_batch_norm = any(isinstance(x, torch.nn.BatchNorm2d) for x in model.modules())
    names = [
        name
        for name, module in model.named_modules()
        if name and any(x.ndim > 1 for x in module.parameters())
        if not (has_batch_norm and isinstance(module, fused))
    ]

    def pattern():
        parts = draw.choice(names).split(".")
        tail = ".".join(parts[-draw.randint(1, 3) :])
        children = [] if has_batch_norm else [".".join([*parts[:-1], "*"])] * (len(parts) > 1)
        return draw.choice(["^" + ".".join(parts), *[tail] * (not tail[0].isdigit()), *children])

    rules = [
        {"match": pattern(), "dtype": draw.choice([*dtypes, "float32", "float32"])}
        for _ in range(draw.randint(1, 4))
    ]
    return {"dtype": draw.choice(dtypes), "modules": rules}


def compare(model, batch, paths, policies):
    """Asserts that they agree. Gives each ratio of the error in ONNX to that in PyTorch."""
    feed, ratios = {name: x.numpy() for name, x in batch.items()}, []
    with torch.no_grad():
        exact = first(model(**batch))
    for policy, path in itertools.product(policies, paths):
        dtypes, theirs = in_torch(model, batch, policy)
        converted = mixprec.onnx.convert(path, policy)
        assert products_in(converted) == dtypes, (path.name, policy)
        given = {x.name: feed[x.name] for x in converted.graph.input}
        ours = error(reference(converted, **given), exact)
        assert ours <= 1.5 * theirs + 1e-5, (path.name, policy, ours, theirs)
        ratios.append(ours / max(theirs, 1e-5))
    return ratios
