"""Finds and mends a float16 overflow in a small Llama.

Usage: python overflow.py [REPORT], where the report's name ends in .html, .json or .svg.
"""

import sys
from typing import Any

import mixprec.torch
import torch
import transformers

torch.manual_seed(0)
library: Any = transformers
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "vocab_size": 96}
model = library.LlamaForCausalLM(library.LlamaConfig(num_hidden_layers=6, **sizes))
# Each projection still fits float16, but their product does not.
for layer in model.model.layers[1:4:2]:
    layer.mlp.gate_proj.weight.data *= 4000
    layer.mlp.up_proj.weight.data *= 4000
    layer.mlp.down_proj.weight.data /= 100

batches = [torch.randint(96, (2, 12)) for _ in range(3)]
policy = {"autocast": {"cpu": {"dtype": "float16"}}}
report = mixprec.torch.audit(model, batches, policy)
print(report, mixprec.torch.tune(model, batches, policy, max_error=0.01), sep="\n\n")
if sys.argv[1:]:
    report.save(sys.argv[1])
