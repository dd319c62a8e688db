"""Reading compressed checkpoints, with the libraries alone."""

import json
import pathlib
import pickle
import subprocess
import sys

import safetensors.torch
import torch

LOAD = """import pickle, sys
sys.modules["mixprec"] = None
import torch, transformers
folders, batches = pickle.load(sys.stdin.buffer)
results = []
for folder in folders:
    load = transformers.AutoModelForCausalLM.from_pretrained
    model, info = load(folder, output_loading_info=True)
    assert not any(info.values()), (folder, info)
    with torch.no_grad():
        logits = [model(x).logits.float() for x in batches]
    tokens = model.generate(batches[0][:1, :8], max_new_tokens=8, do_sample=False)
    results.append((logits, tokens[0]))
pickle.dump(results, open(sys.argv[1], "wb"))"""


def run_without_mixprec(folders, batches):
    """Each checkpoint's logits, and the tokens that it generates."""
    path = pathlib.Path(folders[0]).with_name("results")
    given = pickle.dumps(([*map(str, folders)], batches))
    done = subprocess.run([sys.executable, "-c", LOAD, path], input=given, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return pickle.loads(path.read_bytes())


def tensors_in(folder):
    files = sorted(folder.glob("*.safetensors"))
    return {k: x for file in files for k, x in safetensors.torch.load_file(file).items()}


def config_in(folder):
    return json.loads((folder / "config.json").read_text())["quantization_config"]


def kl(logits, exact):
    ours, theirs = (torch.cat(x).double().log_softmax(-1) for x in (logits, exact))
    return float((theirs.exp() * (theirs - ours)).sum(-1).mean())


# The library's own preset for each recipe, and how the recipe differs from it.
PRESETS = {
    "fp8": ("FP8", {}),
    "fp8_rowwise": ("FP8_DYNAMIC", {}),
    "fp8_blockwise": ("FP8_BLOCK", {}),
    "mxfp8": ("MXFP8", {}),
    "mxfp4": ("MXFP4", {}),
    "nvfp4": ("NVFP4", {}),
    "int8": ("W8A8", {}),
    "int4_weights": ("W4A16", {}),
    "mxfp8_weights": ("MXFP8A16", {}),
    "mxfp4_weights": ("MXFP4A16", {}),
    "nvfp4_weights": ("NVFP4A16", {}),
}
PRESETS |= {
    f"{name}_weights": (PRESETS[name][0], {"input_activations": None})
    for name in ("fp8", "fp8_rowwise", "fp8_blockwise", "int8")
}


def by_the_library(recipe, weight, fused, group=None):
    """One layer's tensors, as its own steps give them. The weights `fused` share a scale."""
    from compressed_tensors.compressors import compress_module
    from compressed_tensors.quantization import (
        initialize_module_for_quantization,
        preset_name_to_scheme,
    )
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    preset, changes = PRESETS[recipe]
    scheme = preset_name_to_scheme(preset, ["Linear"]).model_copy(update=changes, deep=True)
    args = scheme.weights
    args.group_size = group or args.group_size
    layer = torch.nn.Linear(*weight.shape[::-1], bias=False, dtype=weight.dtype).requires_grad_(
        False
    )
    layer.weight.copy_(weight)
    initialize_module_for_quantization(layer, scheme)
    low, high = torch.cat([x.flatten() for x in fused]).aminmax()
    shared = generate_gparam(low, high) if args.strategy == "tensor_group" else None
    if args.strategy != "tensor":
        height, length = args.block_structure or (1, args.group_size or weight.size(1))
        blocks = weight.unfold(0, height, height).unfold(1, length, length)
        low, high = blocks.flatten(2).aminmax(dim=2)
    layer.weight_scale.data = calculate_qparams(low, high, args, shared)[0]
    if shared is not None:
        layer.weight_global_scale.data = shared
    compress_module(layer)
    return {k: x for k, x in layer.state_dict().items() if k.startswith("weight")}


def assert_as_the_library(stored, name, recipe, weight, fused, group=None):
    for part, expected in by_the_library(recipe, weight, fused, group).items():
        got = stored[f"{name}.{part}"]
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (recipe, name, part)
        assert torch.equal(got.view(torch.uint8), expected.view(torch.uint8)), (recipe, name, part)
