"""On trained models, `apply` gives the same bits as the edit that people make by hand."""

import contextlib
import copy
import functools

import mixprec.torch
import pytest
import torch
from catalogue import FLAN_T5, GPT2, MINILM, RESNET, SMOLLM2, cases
from hand_casts import CastWhereItRaises
from models import differing, keep_in_float32, llama_by_hand, wide

pytestmark = pytest.mark.filterwarnings("error::mixprec.PolicyWarning")


def policy(trained, dtype):
    return {
        "autocast": {"cpu": {"enabled": True, "dtype": dtype}},
        "modules": [{"match": trained.patterns, "dtype": "float32"}],
    }


def by_hand(model, trained):
    """A copy with the edit. A module that is stored in 16 bits gets float32 weights of its own."""
    edited = copy.deepcopy(model)
    for path in trained.paths:
        module = edited.get_submodule(path)
        if any(weight.dtype != torch.float32 for weight in module.parameters()):
            edited.set_submodule(path, copy.deepcopy(module).float())
    return keep_in_float32(edited, trained.paths)


def result(model, batch):
    output = model(**batch)
    return output if isinstance(output, torch.Tensor) else output[0]


@pytest.mark.parametrize(
    "trained", cases(GPT2, FLAN_T5, MINILM) + cases(RESNET, SMOLLM2, slow=True)
)
@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, pytest.param(torch.float16, marks=pytest.mark.slow)], ids=str
)
@torch.no_grad()
def test_results(trained, dtype):
    model, batch = trained.load()
    edited = by_hand(model, trained)
    with torch.autocast("cpu", dtype):
        stock, expected = ({"y": result(one, batch)} for one in (model, edited))
    assert expected["y"].isfinite().all()
    assert not torch.equal(expected["y"].float(), stock["y"].float())
    with mixprec.torch.apply(model, policy(trained, dtype)) as applied:
        assert differing({"y": result(model, batch)}, expected) == []
        assert applied.report().never_fired == []
    with torch.autocast("cpu", dtype):
        assert differing({"y": result(model, batch)}, stock) == []


@pytest.mark.parametrize("trained", cases(MINILM) + cases(GPT2, FLAN_T5, RESNET, slow=True))
def test_gradients(trained):
    def gradients(model, region):
        torch.manual_seed(0)  # For dropout.
        with region():
            loss = result(model.train(), batch).float().square().mean()
        loss.backward()
        found = {name: x.grad for name, x in model.named_parameters() if x.grad is not None}
        assert len(found) > 50
        return found | dict(model.named_buffers())

    model, batch = trained.load()
    bfloat16 = functools.partial(torch.autocast, "cpu", torch.bfloat16)
    expected = gradients(by_hand(model, trained), bfloat16)
    with mixprec.torch.apply(model, policy(trained, torch.bfloat16)):
        assert differing(gradients(model, torch.enable_grad), expected) == []


@pytest.mark.parametrize("trained", cases(GPT2, FLAN_T5, SMOLLM2, slow=True))
def test_generated_text(trained):
    def generate(model):
        options = {"return_dict_in_generate": True, "output_logits": True, "do_sample": False}
        output = model.generate(**batch, max_new_tokens=8, **options)
        return {"tokens": output.sequences, "logits": torch.stack(output.logits)}

    model, batch = trained.load()
    batch.pop("decoder_input_ids", None)
    with torch.autocast("cpu", torch.bfloat16):
        expected = generate(by_hand(model, trained))
    with mixprec.torch.apply(model, policy(trained, torch.bfloat16)):
        assert differing(generate(model), expected) == []


@pytest.mark.parametrize("trained", cases(RESNET))
@torch.no_grad()
def test_the_pictures_are_still_recognised(trained):
    model, batch = trained.load()
    with mixprec.torch.apply(model, policy(trained, torch.bfloat16)):
        cat, coffee = model(**batch).argmax(1).tolist()
    # ImageNet's classes for house cats, and for an espresso and a cup.
    assert cat in range(281, 286) and coffee in (967, 968)


@pytest.mark.parametrize("trained", cases(SMOLLM2))
@pytest.mark.parametrize("cache", [pytest.param(None, marks=pytest.mark.slow), "static"])
def test_llama_json_on_a_model_that_is_stored_in_bfloat16(trained, cache):
    def generate(model):
        options = {"return_dict_in_generate": True, "output_logits": True, "do_sample": False}
        options["cache_implementation"] = cache
        output = model.generate(**batch, max_new_tokens=12, disable_compile=True, **options)
        return {"tokens": output.sequences, "logits": torch.stack(output.logits)}

    model, batch = trained.load()
    assert model.dtype == torch.bfloat16
    with torch.autocast("cpu"), CastWhereItRaises() if cache else contextlib.nullcontext():
        expected = generate(llama_by_hand(copy.deepcopy(model)))
    with mixprec.torch.apply(model, "examples/policies/llama.json") as applied:
        found = generate(model)
        assert (applied.report().never_fired, applied.report().not_held) == ([], [])
    assert differing(found, expected) == []
    assert model.dtype == torch.bfloat16


@pytest.mark.parametrize("trained", cases(FLAN_T5))
@pytest.mark.parametrize("region", [None, "float16"])
@torch.no_grad()
def test_t5_is_finite_in_float16_with_its_overflowing_layers_wide(trained, region):
    def note(name, module, inputs, output):
        largest[name] = float(output.abs().max())

    model, batch = trained.load()
    largest = {}
    layers = {name: one for name, one in model.named_modules() if name.endswith(".wo")}
    hooks = [one.register_forward_hook(functools.partial(note, k)) for k, one in layers.items()]
    exact = result(model, batch)
    for hook in hooks:
        hook.remove()
    overflowing = [name for name in layers if largest[name] > torch.finfo(torch.float16).max]
    assert 0 < len(overflowing) < 8

    def error(model):
        return float((result(model, batch) - exact).norm() / exact.norm())

    # In float16, T5's own code clamps an infinity, which gives finite nonsense.
    assert not error(copy.deepcopy(model).half()) < 0.05
    with mixprec.torch.apply(model, wide(*overflowing, region=region)):
        model.half()
        stored = {name for name, x in model.named_parameters() if x.dtype == torch.float32}
        assert stored == {f"{name}.weight" for name in overflowing}
        assert error(model) < 0.005
