"""A policy under the libraries that people wrap models in, against the edit made by hand."""

import copy
import logging

import accelerate
import diffusers
import lightning
import mixprec.torch
import peft
import pytest
import torch
import transformers
from families import tiny_vae
from models import BFLOAT16, build, by_hand, differing, keep_in_float32, rules, step, wide
from torch import nn

F32, BF16 = torch.float32, torch.bfloat16
LLAMA = "examples/policies/llama.json"

pytestmark = pytest.mark.filterwarnings("error::mixprec.PolicyWarning")
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)


@pytest.fixture(autouse=True)
def forget_accelerates_state():
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


def weights(model):
    return {name: x.detach().clone() for name, x in model.named_parameters()}


@pytest.mark.parametrize("bf16", [pytest.param(False, marks=pytest.mark.slow), True])
def test_trainer_before_under_and_after_a_policy(tmp_path, bf16):
    def train(model, bf16=bf16):
        quiet = {"report_to": [], "disable_tqdm": True, "logging_strategy": "no", "save_steps": 2}
        arguments = transformers.TrainingArguments(
            tmp_path, use_cpu=True, bf16=bf16, max_steps=2, learning_rate=0.01, **quiet
        )
        data = [{"input_ids": x, "labels": x} for x in batch["input_ids"]]
        trainer = transformers.Trainer(model, arguments, train_dataset=data)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        return trainer

    model, batch = build("llama")
    first = train(model)
    edited = by_hand(build("llama")[0], "llama")
    edited.load_state_dict(model.state_dict())
    accelerate.state.AcceleratorState._reset_state()
    train(edited, bf16=True)
    accelerate.state.AcceleratorState._reset_state()
    with mixprec.torch.apply(model, LLAMA):
        second = train(model)
        assert differing(weights(model), weights(edited)) == []
        first.train()
        second.train()
        ours = step(model, batch)
    edited.load_state_dict(model.state_dict())
    assert differing(ours, step(edited, batch, BFLOAT16)) == []
    train(model)
    assert "logits" in differing(step(model, batch), ours)


@pytest.mark.parametrize("prepares_first", [False, True])
def test_accelerates_prepare_in_either_order(prepares_first):
    (model, batch), accelerator = (
        build("llama"),
        accelerate.Accelerator(cpu=True, mixed_precision="bf16"),
    )
    edited = by_hand(build("llama")[0], "llama")
    expected = step(edited, batch, lambda: torch.autocast("cpu", torch.float16))
    model = accelerator.prepare(model) if prepares_first else model
    with mixprec.torch.apply(model, {**rules("llama"), "dtype": "float16"}):
        model = model if prepares_first else accelerator.prepare(model)
        assert differing(step(model, batch), expected) == []
        accelerator.unwrap_model(model, keep_fp32_wrapper=False)
        assert differing(step(model, batch), expected) == []
    assert differing(step(model, batch), step(build("llama")[0], batch)) == []


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize("offloads_first", [False, True])
@pytest.mark.parametrize("region", [None, "bfloat16"])
@torch.no_grad()
def test_accelerates_offloading(family, offloads_first, region):
    model, batch = build(family)
    policy = wide("lm_head", "0.mlp", region=region)
    stock = model.bfloat16().eval()(**batch).logits
    with mixprec.torch.apply(model, policy):
        expected = model(**batch).logits
    if offloads_first:
        accelerate.cpu_offload(model, "cpu")
    with mixprec.torch.apply(model, policy) as applied:
        if not offloads_first:
            accelerate.cpu_offload(model, "cpu")
        for _ in range(2):
            assert torch.equal(model(**batch).logits, expected)
        assert model.lm_head.weight.is_meta and applied.report().not_held == []
    assert torch.equal(model(**batch).logits, stock)


class Lit(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.gate, self.out = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 8)
        self.own = nn.Parameter(torch.randn(8, 8))
        self.cast = lambda x: x

    def training_step(self, batch):
        hidden = self.body(batch["x"] @ self.own)
        return self.out(self.cast(hidden * self.gate(hidden))).float().square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


def fit(model, precision):
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    batches = [{"x": x} for x in torch.randn(3, 4, 8, generator=torch.manual_seed(1))]
    trainer = lightning.Trainer(accelerator="cpu", precision=precision, max_epochs=1, **quiet)
    trainer.fit(model, iter(batches))
    return weights(model)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_lightning(precision):
    expected = fit(keep_in_float32(Lit(), ["gate"]), "bf16-mixed")
    with mixprec.torch.apply(model := Lit(), wide("gate", region="bfloat16")):
        assert differing(fit(model, precision), expected) == []


def test_lightnings_true_precision():
    edited = keep_in_float32(Lit(), ["gate"])
    edited.gate._apply = lambda *_, **__: edited.gate
    edited.cast = torch.Tensor.bfloat16
    with mixprec.torch.apply(model := Lit(), wide("gate")):
        found = fit(model, "bf16-true")
    assert (found["gate.weight"].dtype, found["out.weight"].dtype) == (F32, BF16)
    assert differing(found, fit(edited, "bf16-true")) == []


@pytest.mark.parametrize("wraps_first", [False, True])
def test_peft_trains_and_merges(wraps_first):
    def with_lora(model):
        torch.manual_seed(0)
        config = peft.LoraConfig(r=4, target_modules=["up_proj"], init_lora_weights=False)
        return peft.get_peft_model(model, config)

    model, batch = build("llama")
    edited = with_lora(by_hand(build("llama")[0], "llama"))
    model = with_lora(model) if wraps_first else model
    with mixprec.torch.apply(model, LLAMA):
        model = model if wraps_first else with_lora(model)
        with BFLOAT16():
            loss = edited(**batch).loss
        loss.backward()
        model(**batch).loss.backward()
        ours, theirs = (
            {name: x.grad for name, x in one.named_parameters() if x.requires_grad}
            for one in (model, edited)
        )
        assert len(ours) == 4 and differing(ours, theirs) == []
        model, edited = model.merge_and_unload(), edited.merge_and_unload()
        assert differing(weights(model), weights(edited)) == []
        with BFLOAT16():
            expected = edited(**batch).logits
        assert torch.equal(model(**batch).logits, expected)


@pytest.mark.parametrize("stored", [pytest.param(F32, marks=pytest.mark.slow), BF16], ids=str)
def test_a_diffusers_pipeline(stored, tmp_path):
    def picture(pipeline):
        pipeline.set_progress_bar_config(disable=True)
        options = {"height": 16, "width": 16, "num_inference_steps": 2, "output_type": "pt"}
        prompts = dict.fromkeys(["prompt_embeds", "negative_prompt_embeds"], text)
        return pipeline(**prompts, generator=torch.manual_seed(0), **options).images

    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        sample_size=64,
        block_out_channels=(8, 16),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=8,
    )
    scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    unused = dict.fromkeys(["text_encoder", "tokenizer", "safety_checker", "feature_extractor"])
    pipeline = diffusers.StableDiffusionPipeline(
        tiny_vae(), unet=unet, scheduler=scheduler, requires_safety_checker=False, **unused
    )
    text, edited = torch.randn(1, 3, 8), copy.deepcopy(pipeline).to(dtype=stored)
    edited.unet.mid_block = copy.deepcopy(unet.mid_block)
    edited.vae.decoder.conv_out = copy.deepcopy(pipeline.vae.decoder.conv_out)
    keep_in_float32(edited.unet, ["mid_block"])
    keep_in_float32(edited.vae, ["decoder.conv_out"])
    edited.unet.forward = BFLOAT16()(edited.unet.forward)
    edited.vae.decode = BFLOAT16()(edited.vae.decode)
    for module in edited.unet.modules():
        if isinstance(module, nn.GroupNorm) and module.weight.dtype == BF16:
            module.forward = lambda x, own=module: nn.functional.group_norm(
                x, own.num_groups, own.weight.to(x.dtype), own.bias.to(x.dtype), own.eps
            )
    with (
        mixprec.torch.apply(pipeline.unet, wide("^mid_block", region="bfloat16")),
        mixprec.torch.apply(pipeline.vae, wide("decoder.conv_out", region="bfloat16")),
    ):
        assert torch.equal(picture(pipeline.to(dtype=stored)), picture(edited))
        pipeline.save_pretrained(tmp_path)
    assert type(diffusers.DiffusionPipeline.from_pretrained(tmp_path, **unused).unet) is type(unet)
