"""The ops that multiply and add, by the names that op_name gives."""

ATTENTION_LAYER = "multi_head_attention_forward"
"""A Python function that is made of other products."""

_BY_KIND = {
    "matmul": "linear addmm mm matmul bmm baddbmm addbmm einsum tensordot bilinear mv addmv dot "
    f"_grouped_mm grouped_mm scaled_dot_product_attention lstm_cell gru_cell {ATTENTION_LAYER}",
    "conv": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    "rnn": "lstm gru rnn_tanh rnn_relu",
}

PRODUCTS = {op: kind for kind, ops in _BY_KIND.items() for op in ops.split()}
"""Each with the op of the precision tree that it reads."""
