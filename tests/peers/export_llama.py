"""Exports a small Llama for onnx_test.py, whose environment cannot have PyTorch in it.

Usage: export_llama.py OUT.onnx POLICY.json. It prints PyTorch's dtypes under the policy.
"""

import sys

import mixprec.torch
import models
import torch
from torch.onnx._internal.torchscript_exporter import onnx_proto_utils


class Logits(models.transformers.LlamaForCausalLM):
    def forward(self, tokens):
        mask = torch.full((12, 12), torch.finfo(torch.float32).min).triu(1)[None, None]
        return super().forward(tokens, attention_mask=mask).logits


model, batch = models.build("llama", 4, attn_implementation="eager")
model.eval().__class__ = Logits
# This last step of the exporter imports onnx, and has nothing to do for such a model.
onnx_proto_utils._add_onnxscript_fn = lambda model_bytes, _: model_bytes
torch.onnx.export(model, (batch["input_ids"],), sys.argv[1], dynamo=False, opset_version=18)

for name in ("lm_head", "model.layers.0.mlp.up_proj"):
    model.get_submodule(name).register_forward_hook(lambda _, __, out: print(out.dtype))
model.model.norm.register_forward_hook(lambda *_: print(torch.ones(2).half().softmax(0).dtype))
with mixprec.torch.apply(model, sys.argv[2]), torch.autocast("cpu"):
    model(batch["input_ids"])
