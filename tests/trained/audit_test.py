"""Audits and simulations of trained models."""

import math

import pytest
import torch
import transformers
from catalogue import FLAN_T5, GPT2, MINILM, RESNET, SMOLLM2, cases, error_of, windows
from mixprec.torch import apply, audit

FLOAT16 = {"dtype": "float16"}
BFLOAT16 = {"dtype": "bfloat16"}


def with_recipe(name):
    return {**BFLOAT16, "recipe": name}


@pytest.mark.parametrize("trained", cases(FLAN_T5))
def test_flan_t5_overflows_first_in_block_1(trained):
    model, _ = trained.load()
    shifted = model.prepare_decoder_input_ids_from_labels
    batches = [
        {"input_ids": x, "decoder_input_ids": shifted(x)} for x in windows(trained.name, 4, 48)
    ]
    report = audit(model.float(), batches, FLOAT16)
    assert report.suspects[0] == trained.paths[1]
    assert (report.error, report.modules[trained.paths[1]].op) == (math.inf, "linear")
    # transformers keeps every `wo` in float32.
    assert {*report.to_mend} < {*trained.paths}
    assert report.mended.output < 0.01


@pytest.mark.parametrize("trained", cases(GPT2))
def test_gpt2_has_no_overflow(trained):
    model, _ = trained.load()
    report = audit(model, windows(trained.name, 2, 64), FLOAT16)
    assert any(one.overflow for one in report.modules.values())  # The cube in its GELU.
    assert {one.verdict for one in report.modules.values()} == {"fine"}
    assert (report.to_mend, report.rules) == ([], [])
    assert report.headline.startswith("Nothing needs mending")


@pytest.mark.parametrize(
    ("trained", "policy"),
    [
        pytest.param(MINILM, with_recipe("nvfp4"), id="MiniLM in nvfp4"),
        pytest.param(RESNET, BFLOAT16, id="ResNet in bfloat16", marks=pytest.mark.slow),
        pytest.param(GPT2, BFLOAT16, id="GPT-2 in bfloat16", marks=pytest.mark.slow),
    ],
)
@torch.no_grad()
def test_the_first_suspect_is_among_the_three_best_modules_to_raise(trained, policy):
    model, batch = trained.load()
    if trained is not RESNET:
        batch = {"input_ids": windows(trained.name, 1, 32, rows=4)[0]}
    report = audit(model.float(), [batch], policy, simulate="B200")
    exact = model(**batch)

    def error_with(name):
        raised = {**policy, "modules": [{"match": f"^{name}", "dtype": "float32"}]}
        with apply(model, raised, simulate="B200", exact=False):
            return error_of(model(**batch), exact)

    # A module with children would raise them all.
    layers = [n for n, m in model.named_modules() if [*m.parameters()] and not [*m.children()]]
    truth = sorted(layers, key=error_with)
    assert report.suspects[0] in truth[:3]


@pytest.mark.parametrize("trained", cases(SMOLLM2, slow=True))
@pytest.mark.parametrize("recipe", ["none", "mxfp8", "nvfp4"])
@torch.no_grad()
def test_the_fast_simulation_has_the_exact_ones_kl(trained, recipe):
    model, (tokens,) = trained.load()[0].float(), windows(trained.name, 1, 128, rows=6)
    want, divergences = model(tokens).logits.log_softmax(-1), []
    for exact in (False, True):
        with apply(model, with_recipe(recipe), simulate="B200", exact=exact):
            got = model(tokens).logits.float().log_softmax(-1)
        divergences.append(float((want.exp() * (want - got)).sum(-1).mean()))
    assert divergences[0] == pytest.approx(divergences[1], rel=0.05)


def test_a_tokenizers_output_and_a_model_with_nothing_wrong():
    model, _ = MINILM.load()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM.name)
    tokens = tokenizer(
        ["A short one.", "One that has more words."], padding=True, return_tensors="pt"
    )
    report = audit(model, tokens, FLOAT16)
    assert (report.to_mend, report.coverage, report.notes) == ([], 1, [])
    with torch.no_grad():
        exact = model(**tokens)
        with torch.autocast("cpu", torch.float16):
            got = model(**tokens)
    assert report.error == pytest.approx(error_of(got, exact), rel=0.25)
