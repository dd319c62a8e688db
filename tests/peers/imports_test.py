"""Imported configs, beside the matchers of the tools that read them."""

import fnmatch

import mixprec
import pytest
import transformers
from compressed_tensors.utils.match import is_match
from compressed_test import build, mixtral, recipes_in
from mixprec import import_quantization, import_skip_lists
from torch import nn
from transformers.quantizers.quantizers_utils import should_convert_module

WEIGHTS = {"num_bits": 8, "type": "int", "strategy": "channel"}


def quantised(settings, model, names=None):
    policy, _ = import_quantization(
        {"quantization_config": settings}, model if names is None else names
    )
    return {name: x for name, x in recipes_in(policy, model).items() if x != "none"}


def test_an_entry_means_what_its_own_tool_takes_it_for(subtests):
    model = build(
        transformers.Qwen2Config, num_hidden_layers=12, hidden_size=16, intermediate_size=16
    )
    layers = {name: x for name, x in model.named_modules() if isinstance(x, nn.Linear)}
    tools = {
        "ignore": (
            {"config_groups": {"all": {"targets": ["Linear"], "weights": WEIGHTS}}},
            [
                "q_proj",
                "model.layers.1",
                "lm_head",
                "Linear",
                r"re:.*layers\.\d+$",
                r"re:model\.layers\.1",
                r"re:.*\.[0-2]\.mlp",
                r"re:.*(?!up_)\b(up|q)_proj|lm",
            ],
            lambda name, entry: is_match(name, layers[name], entry),
        ),
        "exclude_modules": (
            {"quant_algo": "FP8"},
            ["model.*_proj", "model.layers.[0-2].*", "model.layers.1*", "*.?_proj", "mlp"],
            fnmatch.fnmatch,
        ),
        "modules_to_not_convert": (
            {"quant_method": "fp8"},
            [
                "model.layers.1",
                "_proj",
                "mlp",
                "model.layers.1.",
                "model.*.mlp",
                "model.layers.[0-2]",
                r"model\.layers\.\d\d",
            ],
            lambda name, entry: not should_convert_module(name, [entry]),
        ),
    }
    for key, (settings, entries, skips) in tools.items():
        for entry in entries:
            with subtests.test(f"{key} {entry}"):
                expected = {name for name in layers if not skips(name, entry)}
                assert quantised(settings | {key: [entry]}, model).keys() == expected


def test_the_head_is_skipped_where_transformers_skips_it():
    model = build()
    assert "lm_head" not in quantised({"quant_method": "fp8"}, model)
    assert "lm_head" not in quantised({"quant_method": "fp8"}, model, ())
    awq = {"quantization_config": {"quant_method": "awq", "modules_to_not_convert": ["down_proj"]}}
    assert import_skip_lists(awq).policy.to_dict()["modules"][0]["match"] == [
        "down_proj",
        "lm_head",
    ]


def test_transformers_fp8():
    blocks = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    assert {*quantised(blocks, build()).values()} == {"fp8_blockwise"}
    assert {*quantised(blocks | {"scale_fmt": "ue8m0"}, build()).values()} == {"te_fp8_blockwise"}


@pytest.mark.parametrize("has_names", [True, False])
def test_modelopts_layers_by_their_stored_names(has_names):
    model, block = mixtral(), "model.layers.{}.block_sparse_moe"
    layers = {f"{block.format(0)}.experts.{i}.w{j}": "NVFP4" for i in range(3) for j in (1, 2, 3)}
    layers |= {f"{block.format(1)}.experts": "MXFP8", "model.layers.1.self_attn.o_proj": "FP8"}
    settings = {
        "quant_algo": "MIXED_PRECISION",
        "quantized_layers": {k: {"quant_algo": x} for k, x in layers.items()},
    }
    assert quantised(settings, model, None if has_names else ()) == {
        "model.layers.0.mlp.experts": "nvfp4",
        "model.layers.1.mlp.experts": "mxfp8",
        "model.layers.1.self_attn.o_proj": "fp8",
    }
    routers = {"quant_algo": "FP8", "exclude_modules": [f"{block.format(i)}.gate" for i in (0, 1)]}
    found = quantised(routers, model, [x for x, _ in model.named_modules()] if has_names else ())
    assert "model.layers.0.mlp.experts" in found and not any(x.endswith("gate") for x in found)


def test_what_no_recipe_has_is_listed():
    groups = {"odd": {"targets": ["Linear"], "weights": WEIGHTS | {"symmetric": False}}}
    settings = {"config_groups": groups, "kv_cache_scheme": {"num_bits": 8}, "ignore": ["re:("]}
    policy, lost = import_quantization({"quantization_config": settings}, ["lm_head"])
    assert policy == mixprec.Policy({"dtype": "bfloat16"})
    assert [line.split('"')[1] for line in lost] == ["re:(", "odd", "kv_cache_scheme"]
