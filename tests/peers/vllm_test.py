"""The scheme that vLLM's own parser picks for each layer. No kernel runs, so no GPU is needed."""

from unittest import mock

import pytest
import torch
from checkpoints import PRESETS, config_in
from compressed_test import BATCHES, ROUTER, build, mixtral, with_recipe
from mixprec.torch import save_compressed

parser = pytest.importorskip(
    "vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors",
    reason="vLLM is not installed",
)
PARTS = "self_attn.qkv_proj", "self_attn.o_proj", "mlp.gate_up_proj", "mlp.down_proj"
LAYERS = [*(f"model.layers.{i}.{part}" for i in (0, 1) for part in PARTS), "lm_head"]
SCHEMES = {"mxfp8": "W8A8Mxfp8", "mxfp4": "W4A4Mxfp4", "nvfp4": "W4A4Fp4", "int8": "W8A8Int8"}
SCHEMES |= {f"{name}_weights": SCHEMES[name] for name in ("mxfp8", "mxfp4", "nvfp4")}
SCHEMES |= dict.fromkeys(["int4_weights", "int8_weights"], "WNA16")


def schemes(model, policy, folder, layers=LAYERS):
    """For an sm_100. Only the names of the classes are kept, since making one picks a kernel."""
    save_compressed(model, policy, folder, BATCHES[:1])
    config = parser.CompressedTensorsConfig.from_config(config_in(folder))
    config.packed_modules_mapping = {
        "qkv_proj": ["q_proj", "k_proj", "v_proj"],
        "gate_up_proj": ["gate_proj", "up_proj"],
    }
    methods = {"__init__": lambda *_, **__: None, "get_min_capability": staticmethod(lambda: 0)}
    prefix = "CompressedTensors"
    classes = {
        x: type(x[len(prefix) :], (), methods) for x in vars(parser) if x.startswith(prefix + "W")
    }
    chip = mock.patch.object(
        parser.current_platform, "get_device_capability", lambda: mock.Mock(to_int=lambda: 100)
    )
    with mock.patch.multiple(parser, **classes), chip:
        found = [config.get_scheme(torch.nn.Linear(1, 1), name) for name in layers]
    return [one and type(one).__name__ for one in found]


@pytest.mark.parametrize("recipe", PRESETS)
def test_each_recipe(recipe, tmp_path):
    expected = SCHEMES.get(recipe, "W8A16Fp8" if recipe.endswith("_weights") else "W8A8Fp8")
    assert schemes(build(), with_recipe(recipe), tmp_path) == [expected] * 8 + [None]


def test_mixed_checkpoints(tmp_path):
    rules = {
        "layers.0.mlp": "nvfp4",
        "layers.1.self_attn": "fp8_rowwise",
        "layers.1.mlp.down_proj": "none",
    }
    policy = with_recipe("int4_weights", *({"match": k, "recipe": x} for k, x in rules.items()))
    expected = [*["WNA16"] * 2, *["W4A4Fp4"] * 2, *["W8A8Fp8"] * 2, "WNA16", None, None]
    assert schemes(build(), policy, tmp_path) == expected
    layers = [f"model.layers.0.block_sparse_moe.{x}" for x in ("gate", "experts.0.gate_proj")]
    for recipe, scheme in ("int4_weights", "WNA16"), ("none", None):
        policy = with_recipe("int8", ROUTER, {"match": "experts", "recipe": recipe})
        assert schemes(mixtral(), policy, tmp_path, layers) == [None, scheme]
