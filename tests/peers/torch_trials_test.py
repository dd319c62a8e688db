"""What an audit takes, and what it leaves behind."""

import copy
import dataclasses
import itertools
import json
import pathlib
import random
import re
import resource
import signal
import tempfile
import weakref

import families
import mixprec
import models
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from audited import FLOAT16, Does
from mixprec.torch import audit, tune
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


@dataclasses.dataclass
class Result:
    logits: torch.Tensor
    more: dict


class Awkward(nn.Module):
    """Dropout that ignores eval, a tied weight, a layer called twice, and state of every kind."""

    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(32, 16, max_norm=1), nn.BatchNorm1d(16)
        self.twice = self.alias = nn.Linear(16, 16)
        self.add_module("<img src=x>", nn.ReLU(inplace=True))
        self.head = nn.Linear(16, 32)
        self.head.weight = self.embed.weight
        self.register_buffer("calls", torch.zeros(()))
        self.fails_at = []

    def forward(self, tokens, offset):
        self.calls += 1
        self.seen = tokens
        self.twice.bias.data += 1
        self.head.bias.data = self.head.bias.data * 2
        if self.fails_at and self.fails_at.pop():
            raise KeyboardInterrupt
        x = self.norm(self.embed(tokens)) + offset.mul_(2) + self.calls + random.random()
        x = self.alias(self._modules["<img src=x>"](self.twice(x)))
        return Result(self.head(nn.functional.dropout(x, 0.5)), {"x": (x, tokens)})


def test_whatever_runs_can_be_audited(subtests):
    layer, cache = nn.Linear(8, 8), torch.zeros(4, 8).bfloat16()

    def forces(x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(layer(x).sin().sum(), x)[0]

    def inner_step(x):
        return layer(x) @ torch.autograd.grad(layer(x).sum(), layer.weight)[0]

    functions = {
        "forces": forces,
        "weights' gradients": inner_step,
        "index_copy_": lambda x: cache.clone().index_copy_(0, torch.arange(4), layer(x).bfloat16()),
        "lerp_": lambda x: cache.clone().lerp_(layer(x).bfloat16(), 0.5),
        "out": lambda x: torch.add(layer(x).detach(), 1, out=torch.empty(4, 8)),
        "nested": lambda x: layer(torch.nested.nested_tensor([x, x[:2]], layout=torch.jagged)),
        "sparse": lambda x: (torch.eye(4).to_sparse() @ layer(x)).to_sparse(),
        "compiled": torch.compile(lambda x: layer(x).sin()),
        "vmap": torch.func.vmap(layer),
        "inference": torch.inference_mode()(lambda x: layer(x).mul_(2).softmax(-1)),
        "fft": lambda x: torch.fft.irfft(torch.fft.rfft(layer(x).float()).conj()),
        "numpy": lambda x: torch.from_numpy(layer(x).float().detach().numpy() * 2),
        "no rows": lambda x: torch.cat([layer(x[:0]), layer(x)]),
    }
    for name, function in functions.items():
        for options in ({}, {"exact": True}, {"simulate": "H100"}):
            with subtests.test(name, **options):
                model = Does(function)
                model.layer = layer
                report = audit(model, [torch.randn(4, 8)], {"dtype": "bfloat16"}, **options)
                assert 1e-4 < report.error < 0.02
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 2)
    batch = {"src": torch.randn(2, 3, 8), "src_key_padding_mask": torch.eye(2, 3).flip(1).bool()}
    assert "layers.1.linear1" in audit(encoder, [batch], FLOAT16).suspects


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_torchscript_is_named():
    script, x = models.chain(a=nn.Linear(8, 8), b=torch.jit.script(nn.Linear(8, 8)))
    assert "TorchScript" in audit(script, [x], FLOAT16).notes[0]
    simulated = audit(script, [x], FLOAT16, simulate="H100")
    assert not simulated.is_sound and simulated.uncovered[0].modules == ["b"]


def test_other_families(subtests):
    for name, batch in {
        "whisper": {"input_features": torch.randn(2, 8, 16), "labels": torch.ones(2, 5).long()},
        "resnet": torch.randn(2, 3, 32, 32),
        "vae": {"sample": torch.randn(1, 3, 8, 8), "sample_posterior": True},
    }.items():
        model, _ = families.FAMILIES[name]()
        for loss in (None, lambda out, _: out[0].float().square().mean()):
            with subtests.test(name, trains=loss is not None):
                report = audit(model, [batch], {"dtype": "float16"}, simulate="H100", loss=loss)
                assert (report.to_mend, report.coverage) == ([], 1)
                assert report.error < 0.01
                assert loss is None or report.mended.weight_gradients < 0.05


def test_batches_as_people_have_them():
    model, _ = models.chain()
    x, y = torch.randn(12, 8), torch.randint(8, (12,))
    want = audit(model, x.split(4), FLOAT16).error
    loader = DataLoader(TensorDataset(x, y), 4)
    records = [{"input": rows, "id": torch.ones(1)} for rows in x.split(4)]
    for batches in (loader, iter(loader), records):
        assert audit(model, batches, FLOAT16).error == want
    swapped = DataLoader(TensorDataset(y, x), 4)
    assert audit(model, swapped, FLOAT16, inputs=lambda pair: pair[1]).error == want
    assert audit(
        model, loader, FLOAT16, loss=lambda out, pair: F.cross_entropy(out, pair[1])
    ).loss_error

    alive = weakref.WeakSet()

    def endless():
        for _ in itertools.count():
            assert len(alive) <= 2  # The worst one so far, and the last.
            alive.add(batch := torch.randn(4, 8))
            yield batch

    report = audit(model, endless(), FLOAT16)
    assert (report.batches, report.notes) == (
        16,
        ["Only the first 16 batches were run; max_batches sets that."],
    )
    assert audit(model, endless(), FLOAT16, max_batches=2).batches == 2
    with pytest.raises(mixprec.Error, match="return_tensors"):
        audit(model, {"input_ids": [[1, 2]]}, FLOAT16)


def test_an_adapter_that_merges_in_eval_mode_is_unmerged_again():
    class Merging(nn.Linear):
        def train(self, mode=True):
            self.is_merged = not mode
            return super().train(mode)

    model = Merging(2, 2).train()
    audit(model, [torch.ones(2)], FLOAT16)
    assert not model.is_merged


def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path):
    model, x = models.chain()
    file = tmp_path / "kept.json"
    file.write_text("earlier")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    for result in (audit(model, [x], FLOAT16), tune(model, [x], FLOAT16, max_error=1)):
        try:
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (16, limits[1]))
            with pytest.raises(OSError, match="too large"):
                result.save(file)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        assert [one.read_text() for one in tmp_path.iterdir()] == ["earlier"]


def test_a_file_for_another_device_is_a_warning():
    with pytest.warns(mixprec.PolicyWarning, match="cuda have no effect on cpu"):
        audit(nn.Linear(2, 2), [torch.ones(2)], {"autocast": {"cuda": {"dtype": "float16"}}})


def test_files_keep_names_as_text():
    report = audit(Awkward(), [(torch.arange(8), torch.ones(16))], FLOAT16)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("a.json", "a.html"):
            report.save(pathlib.Path(folder, name))
        data, page = (pathlib.Path(folder, name).read_text() for name in ("a.json", "a.html"))
    assert "<img src=x>" in json.loads(data)["modules"]
    assert "&lt;img src=x&gt;" in page
    assert not re.search("<img|http", page)
    assert report.error < 2e-3


def test_nothing_changes_even_after_an_interrupt():
    model, batch = Awkward(), (torch.arange(8), torch.ones(16))
    model.twice.eval()
    model.head.bias.grad = torch.ones(32)

    def state():
        tensors = [
            *model.state_dict().values(),
            *batch,
            model.head.bias.grad,
            torch.get_rng_state(),
        ]
        parts = [(type(m), m.training, len(m._forward_hooks)) for m in model.modules()]
        modes = (
            torch.get_autocast_dtype("cpu"),
            torch.overrides._get_current_function_mode_stack(),
        )
        return (
            [x.tolist() for x in tensors],
            parts,
            modes,
            random.getstate(),
            model.twice.bias.grad,
            hasattr(model, "seen"),
            [(id(x), x.requires_grad, x.data_ptr()) for x in model.parameters()],
        )

    def tune_within_budget():
        assert tune(model, [batch] * 2, FLOAT16, max_error=1e-5).meets_budget

    before = copy.deepcopy(state())
    for call in [
        lambda: audit(model, [batch], FLOAT16, loss=lambda out, _: out.logits.sum()),
        tune_within_budget,
    ]:
        for model.fails_at in ([1], [1, 0]):
            with pytest.raises(KeyboardInterrupt):
                call()
            assert state() == before
        call()
        assert state() == before
