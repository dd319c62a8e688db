"""save_compressed, judged by compressed-tensors and by transformers."""

import copy
import pathlib

import mixprec
import pytest
import torch
import transformers
from checkpoints import (
    PRESETS,
    assert_as_the_library,
    config_in,
    kl,
    run_without_mixprec,
    tensors_in,
)
from compressed_tensors.utils.match import match_name
from mixprec.torch import apply, save_compressed, tune

transformers.logging.set_verbosity_error()
SIZES = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 2, "vocab_size": 96}
SIZES |= {"num_hidden_layers": 2, "num_key_value_heads": 2, "initializer_range": 0.08}
BATCHES = list(torch.randint(96, (6, 4, 32), generator=torch.Generator().manual_seed(0)))
Q = "model.layers.0.self_attn.q_proj"


def build(kind=transformers.LlamaConfig, **options):
    torch.manual_seed(1)
    return transformers.AutoModelForCausalLM.from_config(
        kind(**SIZES | options), dtype=torch.bfloat16
    ).eval()


def mixtral():
    return build(transformers.MixtralConfig, num_local_experts=3)


def with_recipe(recipe, *rules):
    skip = {"match": "lm_head", "recipe": "none"}
    return {"dtype": "bfloat16", "recipe": recipe, "modules": [skip, *rules]}


ROUTER = {"match": "mlp.gate", "recipe": "none"}


def recipes_in(policy, model):
    plans = mixprec.Policy(policy).resolve([name for name, _ in model.named_modules()])
    has_weight = (
        x for x, m in model.named_modules() if any(p.ndim > 1 for p in m.parameters(False))
    )
    return {name: plans[name].recipe for name in has_weight if "embed" not in name}


@torch.no_grad()
def logits_of(model):
    return [model(x).logits.float() for x in BATCHES]


def test_every_recipe_is_stored_as_the_library_does_and_loads(tmp_path, subtests):
    model, folders = build(), [tmp_path / name for name in PRESETS]
    before, attention = copy.deepcopy(model.state_dict()), model.model.layers[0].self_attn
    fused = [x.weight.detach() for x in (attention.q_proj, attention.k_proj, attention.v_proj)]
    written = [save_compressed(model, with_recipe(x.name), x, BATCHES) for x in folders]
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    exact = logits_of(copy.deepcopy(model).float())
    for folder, policy, (logits, tokens) in zip(
        folders, written, run_without_mixprec(folders, BATCHES), strict=True
    ):
        with subtests.test(folder.name):
            assert_as_the_library(tensors_in(folder), Q, folder.name, fused[0], fused)
            with apply(
                model, policy, simulate="sm_90" if "block" in folder.name else "sm_100", exact=False
            ):
                assert kl(logits, exact) == pytest.approx(kl(logits_of(model), exact), 0.15)
            assert len(tokens) > 8
            assert mixprec.Policy(folder / "mixprec.json") == policy
            for names in (model, [x.rpartition(".")[0] for x in tensors_in(folder)], ()):
                imported = mixprec.import_quantization(folder / "config.json", names).policy
                assert recipes_in(imported, model) == recipes_in(policy, model)


@pytest.mark.parametrize("recipe", [x for x in PRESETS if x.endswith("_weights") and "nv" not in x])
def test_the_simulation_has_the_checkpoints_own_weights(recipe, tmp_path):
    model, name = build(), "model.layers.1.mlp.down_proj"
    policy = save_compressed(model, with_recipe(recipe), tmp_path)
    loaded, unit = (
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path),
        torch.eye(256).bfloat16(),
    )
    loaded(BATCHES[0])
    with apply(model, policy, simulate="sm_90"):
        assert torch.equal(model.get_submodule(name)(unit), loaded.get_submodule(name)(unit))


def test_a_mixture_of_experts(tmp_path, subtests):
    model, recipes = (
        mixtral(),
        ["int4_weights", "int8_weights", "fp8_rowwise_weights", "fp8_rowwise", "none"],
    )
    policies = [
        with_recipe("int8_weights", ROUTER, {"match": "experts", "recipe": x}) for x in recipes
    ]
    folders = [tmp_path / x for x in recipes]
    written = [
        save_compressed(model, *pair, max_shard_bytes=200_000)
        for pair in zip(policies, folders, strict=True)
    ]
    exact, weight = (
        logits_of(copy.deepcopy(model).float()),
        model.model.layers[1].mlp.experts.gate_up_proj[2, 256:].detach(),
    )
    for folder, policy, (logits, _) in zip(
        folders, written, run_without_mixprec(folders, BATCHES), strict=True
    ):
        with subtests.test(folder.name):
            stored, up = tensors_in(folder), "model.layers.1.block_sparse_moe.experts.2.w3"
            if folder.name != "none":
                assert_as_the_library(stored, up, folder.name, weight, [weight])
            with apply(model, policy, simulate="sm_90", exact=False):
                assert kl(logits, exact) < 1.5 * kl(logits_of(model), exact)
            config = config_in(folder)
            lists = [config["ignore"], *(x["targets"] for x in config["config_groups"].values())]
            for layer in {
                x.rpartition(".")[0] for x in stored if "norm" not in x and "embed" not in x
            }:
                assert sum(any(match_name(layer, x) for x in one) for one in lists) == 1, layer
            for names in (model, [x.rpartition(".")[0] for x in stored], ()):
                imported = mixprec.import_quantization(folder / "config.json", names).policy
                assert recipes_in(imported, model) == recipes_in(policy, model)


def test_what_the_format_cannot_hold_is_refused(tmp_path, subtests):
    def rule(match, **settings):
        return with_recipe("int8_weights", {"match": match, **settings})

    gpt2 = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2, vocab_size=96)
    )
    first_experts = {"match": "layers.1.mlp.experts", "recipe": "int4_weights"}
    llama, experts = build(), mixtral()
    for model, policy, cause in [
        (
            llama,
            with_recipe("mxfp6"),
            "q_proj.* no such format; the nearest recipe that fits is mxfp8",
        ),
        (
            build(hidden_size=192),
            with_recipe("int4_weights"),
            r"192 is no multiple of 128.*block=\[1,64\]",
        ),
        (
            llama,
            rule("k_proj", recipe="int4_weights"),
            "k_proj.* servers fuse it.*give it int8_weights",
        ),
        (llama, rule("down_proj", dtype="float32"), "down_proj.* loads in one dtype"),
        (llama, with_recipe("nvfp4"), "static scales; pass batches"),
        (llama, with_recipe("mxfp4") | {"dtype": "float16"}, "only in a bfloat16 model"),
        (llama, {"dtype": "bfloat16"}, "nothing to compress"),
        (build(tie_word_embeddings=True), {"recipe": "int8"}, "lm_head.* tied.* fits is none"),
        (gpt2, with_recipe("int8"), "c_attn.* no plain nn.Linear"),
        (experts, with_recipe("nvfp4_weights", ROUTER), "fused experts; .* fits is int4_weights"),
        (experts, with_recipe("int8_weights", ROUTER, first_experts), "all experts in one format"),
        (torch.nn.Linear(2, 2), with_recipe("int8"), "a model of transformers"),
    ]:
        with subtests.test(cause), pytest.raises(mixprec.Error, match=cause):
            save_compressed(model, policy, tmp_path / "out")
        assert not (tmp_path / "out").exists()


def test_a_failed_save_leaves_the_earlier_one_whole(tmp_path, monkeypatch):
    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    model = build()
    save_compressed(model, with_recipe("int8"), tmp_path)
    before, replace = contents(), pathlib.Path.replace
    for last in range(6):
        calls = iter(range(99))

        def fail(*args, last=last, calls=calls):
            if next(calls) == last:
                raise KeyboardInterrupt
            return replace(*args)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(pathlib.Path, "replace", fail)
            save_compressed(model, with_recipe("int4_weights"), tmp_path, max_shard_bytes=100_000)
        assert contents() == before
    save_compressed(model, with_recipe("int4_weights"), tmp_path, max_shard_bytes=100_000)
    assert "model.safetensors" not in contents()  # A loader would prefer it to the shards.
    with pytest.raises(mixprec.Error, match="quantised already"):
        save_compressed(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), {}, tmp_path)


def test_tune_reports_the_error_of_a_model_that_is_wholly_in_16_bits():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "vocab_size": 96}
    config = transformers.BertConfig(num_hidden_layers=2, **sizes)
    model = transformers.BertModel(config, add_pooling_layer=False).eval()
    before = copy.deepcopy(model.state_dict())
    result = tune(model, BATCHES[:3], {}, max_bits=16, destination="compressed-tensors")
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    with torch.no_grad():
        exact, loaded = model(BATCHES[2])[0], model.bfloat16()(BATCHES[2])[0]
    assert result.error == pytest.approx(float((loaded - exact).norm() / exact.norm()), 0.05)


@pytest.mark.slow
def test_tune_for_this_destination(tmp_path, subtests):
    cases = {
        "groups": (build(hidden_size=192, tie_word_embeddings=True), {"max_bits": 6}),
        "static": (
            build(),
            {"max_bits": 6, "ladder": ["nvfp4", "fp8", "bfloat16"], "simulate": "sm_100"},
        ),
        "experts": (mixtral(), {"max_bits": 5}),
    }
    results = {}
    for name, (model, options) in cases.items():
        results[name] = tune(
            model, BATCHES, {}, metric="kl", destination="compressed-tensors", **options
        )
        assert results[name].meets_budget and results[name].raised
        assert (
            save_compressed(model, results[name].policy, tmp_path / name, BATCHES[:4])
            == results[name].policy
        )
    loaded = run_without_mixprec([tmp_path / name for name in cases], BATCHES[4:])
    for (name, (model, _)), (logits, _) in zip(cases.items(), loaded, strict=True):
        with subtests.test(name):
            assert kl(logits, logits_of(model.float())[4:]) == pytest.approx(
                results[name].error, 0.15
            )
    with pytest.raises(mixprec.Error, match="load the model in that dtype"):
        tune(build(), BATCHES, {"dtype": "float16"}, max_bits=6, destination="compressed-tensors")
    with pytest.raises(mixprec.Error, match="rung mxfp6 does not export"):
        tune(
            build(),
            BATCHES,
            {},
            max_bits=7,
            ladder=["mxfp6", "bfloat16"],
            destination="compressed-tensors",
        )
