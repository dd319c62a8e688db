"""Searches on trained models."""

import statistics

import pytest
import torch
from catalogue import FLAN_T5, MINILM, cases, error_of, windows
from mixprec.torch import apply, tune


@pytest.mark.parametrize("trained", cases(FLAN_T5))
def test_flan_t5_is_finite_on_fresh_text(trained):
    model = trained.load()[0].float()
    shifted = model.prepare_decoder_input_ids_from_labels
    texts = windows(trained.name, 15, 48, seed=1)
    batches = [{"input_ids": x, "decoder_input_ids": shifted(x)} for x in texts]
    result = tune(model, batches[:3], {"dtype": "float16"}, max_error=0.01)
    assert result.meets_budget
    # transformers keeps every `wo` in float32.
    assert {trained.paths[i] for i in (1, 8, 11)} <= {*result.raised} < {*trained.paths}
    with apply(model, result.policy), torch.no_grad():
        assert all(model(**batch).logits.isfinite().all() for batch in batches[3:])


@pytest.mark.parametrize("trained", cases(MINILM, slow=True))
def test_a_budget_holds_on_fresh_text_with_the_chips_own_sums(trained):
    model, batches = trained.load()[0], windows(trained.name, 20, 32, rows=2, seed=99)
    ladder = ["nvfp4", "mxfp8", "bfloat16"]
    result = tune(model, batches[:12], {}, max_error=0.15, ladder=ladder, simulate="B200")
    assert (result.meets_budget, result.passes <= 12, 4.5 < result.bits < 12) == (True, True, True)
    with torch.no_grad():
        exact = [model(batch) for batch in batches[12:]]
        with apply(model, result.policy, simulate="B200"):
            assert statistics.mean(map(error_of, map(model, batches[12:]), exact)) <= 0.15
