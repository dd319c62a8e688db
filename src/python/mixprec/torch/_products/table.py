"""The one table of products. Flags, casts, the simulation and the costs all read it."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from mixprec.torch._products import matrices
from mixprec.torch._products.attention import attention
from mixprec.torch._products.convolution import convolution

ATTENTION_LAYER = "multi_head_attention_forward"
"""A Python function that is made of other products."""

Lowering = Callable[..., Tensor]
"""It takes a Multiplier, and then the op's own arguments."""


class Product(NamedTuple):
    node: str
    """The op of the precision tree that it reads."""
    lowering: Lowering | None
    """Without one, PyTorch makes it of other rows. A whole recurrent layer is one kernel."""


_ROWS: list[tuple[str, str, Lowering | None]] = [
    ("matmul", "linear", matrices.linear),
    ("matmul", "addmm", matrices.addmm),
    ("matmul", "matmul mm bmm mv dot", matrices.matmul),
    ("matmul", "baddbmm addmv", matrices.add_product),
    ("matmul", "addbmm", matrices.addbmm),
    ("matmul", "bilinear", matrices.bilinear),
    ("matmul", "_euclidean_dist", matrices.distances),
    ("matmul", "_grouped_mm transformers::grouped_mm_fallback", matrices.experts),
    ("matmul", "scaled_dot_product_attention", attention),
    ("matmul", f"einsum tensordot cdist grouped_mm lstm_cell gru_cell {ATTENTION_LAYER}", None),
    ("conv", "convolution", convolution),
    ("conv", "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d", None),
    ("rnn", "lstm gru rnn_tanh rnn_relu", None),
]

PRODUCTS = {op: Product(node, lowering) for node, ops, lowering in _ROWS for op in ops.split()}
"""By the names that op_name gives."""
