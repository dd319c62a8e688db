"""A policy on two gloo ranks, under DDP and FSDP2. Each rank runs this file."""

import copy
import sys
import warnings

import mixprec
import mixprec.torch
import pytest
import torch
from models import (
    BFLOAT16,
    batch_for,
    build,
    by_hand,
    chain,
    differing,
    keep_in_float32,
    rules,
    step,
    wide,
)
from torch import distributed, nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

DDP = nn.parallel.DistributedDataParallel


def test_fsdp_groups_are_blocks_and_the_parts_that_differ():
    model, _ = build("llama")
    groups = mixprec.torch.fsdp_groups(model, "examples/policies/llama.json", model.model.layers)
    names = {module: name.removeprefix("model.") for name, module in model.named_modules()}
    wide_ones = [names[module] for module, one in groups if one.param_dtype == torch.float32]
    norms = [f"layers.{i}.{one}_layernorm" for i in range(2) for one in ("input", "post_attention")]
    assert wide_ones == ["layers.0.self_attn", *norms, ""]
    assert [names[module] for module, _ in groups if names[module] not in wide_ones] == [
        "layers.0",
        "layers.1",
    ]
    stored = {"dtype": "bfloat16", "storage": "bfloat16"}
    assert len(mixprec.torch.fsdp_groups(model, stored, model.model.layers)) == 3
    with pytest.raises(mixprec.Error, match="parts of the model"):
        mixprec.torch.fsdp_groups(model, stored, chain()[0])


@pytest.mark.slow
def test_two_ranks_train_and_compare_policies(shell):
    path = shell.write("policy.json", rules("llama"))
    script = f"{sys.executable} {__file__} $rank {path} {shell.folder}/store"
    both = f"rank=0; {script} & rank=1; {script}; second=$?; wait $! && exit $second"
    done = shell.run("sh", "-c", both, env={"GLOO_SOCKET_IFNAME": "lo"})
    difference = "modules.1 is lm_head: dtype=float16 on rank 0, but absent on rank 1"
    assert done.stdout.count(difference) == 2
    assert done.stdout.count("cuda.matmul is ieee on rank 0, but tf32 on rank 1") == 2
    assert done.stdout.count("rank 1: missing.json: cannot open") == 2


def run_rank(rank, path, store):
    warnings.simplefilter("error", mixprec.PolicyWarning)
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    mixprec.torch.check_ranks(path)
    own = [
        {"modules": [{"match": "lm_head", "dtype": "float16"}]},
        {"fp32_precision.cuda.matmul": "tf32"},
    ]
    for layers in [[path, own[rank]], [[path, "missing.json"][rank]]]:
        try:
            mixprec.torch.check_ranks(mixprec.Policy(*layers) if len(layers) > 1 else layers[0])
        except mixprec.Error as error:
            print(error, flush=True)

    check_ddp(rank, path)
    check_ddp_with_16_bit_weights(rank)
    for family, stored, applies_first in [
        ("llama", torch.float32, False),
        ("llama", torch.bfloat16, True),
        ("gpt2", torch.bfloat16, False),
    ]:
        check_fsdp(rank, family, stored, applies_first)
    check_fsdp_with_one_dtype(rank)
    distributed.destroy_process_group()


def train(model, rank, region=torch.enable_grad):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    for _ in range(4):
        losses.append(step(model, batch_for("llama", seed=rank), region)["loss"])
        optimizer.step()
    assert losses[-1] < losses[0]
    return {name: weight.detach().clone() for name, weight in model.named_parameters()}


def check_ddp(rank, path):
    expected = train(DDP(by_hand(build("llama")[0], "llama")), rank, BFLOAT16)
    model = DDP(build("llama")[0])
    with mixprec.torch.apply(model, path):
        assert differing(train(model, rank), expected) == []


def check_ddp_with_16_bit_weights(rank):
    """The dtypes change under a DDP that has already run, and back."""
    model = DDP(build("llama")[0].bfloat16())
    train(model, rank)
    edited = copy.deepcopy(model.module)
    edited.lm_head.float()
    expected = train(DDP(keep_in_float32(edited, ["lm_head"])), rank)
    with mixprec.torch.apply(model.module, wide("lm_head")):
        assert differing(train(model, rank), expected) == []
    expected = train(DDP(copy.deepcopy(model.module)), rank)
    assert differing(train(model, rank), expected) == []


def blocks_of(model):
    return model.model.layers if hasattr(model, "model") else model.transformer.h


def check_fsdp(rank, family, stored, applies_first):
    """Two ranks with a batch each give what one gives that has both."""
    policy = wide("0.mlp", "lm_head", "{*norm,ln_f}", region="bfloat16")
    (model, _), (alone, _) = (build(family, tie_word_embeddings=family == "gpt2") for _ in "ab")
    batches = [batch_for(family, seed) for seed in range(2)]
    mixprec.torch.apply(alone.to(stored).eval(), policy)
    model.to(stored).eval()
    applied = mixprec.torch.apply(model, policy) if applies_first else None
    groups = mixprec.torch.fsdp_groups(model, policy, blocks_of(model))
    mesh = distributed.init_device_mesh("cpu", (2,))
    for module, mp_policy in groups:
        fully_shard(module, mesh=mesh, mp_policy=mp_policy)
    applied = applied or mixprec.torch.apply(model, policy)
    gathered = {module: one.param_dtype for module, one in groups}
    first, second = blocks_of(model)
    assert (gathered[first.mlp if first.mlp in gathered else first], gathered[second]) == (
        torch.float32,
        torch.bfloat16,
    )
    optimizers = [torch.optim.SGD(one.parameters(), lr=0.5) for one in (model, alone)]
    for _ in range(2):
        output, steps = model(**batches[rank]), [step(alone, batch) for batch in batches]
        assert torch.equal(output.logits, steps[rank]["logits"]), (family, stored)
        output.loss.backward()
        for i, (ours, theirs) in enumerate(
            zip(model.parameters(), alone.parameters(), strict=True)
        ):
            mean = sum(one[f"gradient {i}"].float() for one in steps) / 2
            # Only the order of some float32 sums differs.
            found = ours.grad.full_tensor()
            torch.testing.assert_close(
                found, mean.to(ours.dtype), rtol=torch.finfo(ours.dtype).eps * 4, atol=1e-7
            )
            theirs.grad = found.to(theirs.dtype)
        if stored != torch.float32 and not applies_first:
            break  # A weight that was sharded in 16 bits is updated in 16 bits.
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert applied.report().not_held == []


def check_fsdp_with_one_dtype(rank):
    """It runs, and says that the float32 modules got rounded weights."""
    for applies_first in (False, True):
        model, batch = build("llama")
        mp_policy = MixedPrecisionPolicy(torch.bfloat16)
        with warnings.catch_warnings(record=True, action="always") as heard:
            if applies_first:
                mixprec.torch.apply(model, wide("*norm"))
            for module in (*blocks_of(model), model):
                fully_shard(
                    module, mesh=distributed.init_device_mesh("cpu", (2,)), mp_policy=mp_policy
                )
            if not applies_first:
                mixprec.torch.apply(model, wide("*norm"))
            assert step(model, batch)["loss"].isfinite()
        assert any("ran with 16-bit weights" in str(one.message) for one in heard)


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), *sys.argv[2:])
