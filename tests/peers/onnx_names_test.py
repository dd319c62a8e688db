"""A pattern finds the nodes of the module that it names, however they were exported."""

import exports
import mixprec
import onnx
import pytest
import torch
from mixprec.onnx import plan
from onnx_models import FLOAT16, normal, parsed, wide
from torch import nn

pytestmark = pytest.mark.filterwarnings("error::mixprec.PolicyWarning")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.q_1 = nn.Linear(4, 4), nn.Linear(4, 4, bias=False)
        self.seq = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.ReLU(), nn.Linear(4, 4)))

    def forward(self, x):
        x = self.seq(self.q_1(self.q(self.q(x))))
        return x @ x.transpose(1, 2)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleDict({"a": nn.Linear(4, 4), "b": Block()})
        self.more = nn.ModuleDict({"a": nn.Linear(4, 4)})
        self.layers = nn.ModuleList([nn.ModuleList([Block()]), nn.Linear(4, 4)])
        self.shared = Block()

    def forward(self, x):
        x = self.more["a"](self.parts["b"](self.parts["a"](x)))
        x = self.layers[1](self.layers[1](self.layers[0][0](x)))
        return self.shared.q(self.shared(self.shared(x)))


@pytest.mark.parametrize("dynamo", [False, True])
def test_each_module_of_an_export(dynamo, tmp_path, subtests):
    torch.manual_seed(1)
    model, batch = Net().eval(), {"x": torch.randn(2, 4, 4)}
    path = exports.exported(model, batch, tmp_path / "net.onnx", dynamo=dynamo)
    names = [
        name for name, x in model.named_modules() if name and any(True for _ in x.parameters())
    ]
    for pattern in [*(f"^{name}" for name in names), "q", "q_1", "shared.*", "layers.{-1}"]:
        with subtests.test(pattern):
            converted = mixprec.onnx.convert(path, wide(pattern))
            assert (
                exports.products_in(converted) == exports.in_torch(model, batch, wide(pattern))[0]
            )


def test_a_convolution_that_is_fused_with_its_norm(tmp_path):
    model = nn.ModuleDict({"conv": nn.Conv1d(2, 2, 1), "norm": nn.BatchNorm1d(2)}).eval()
    model.forward = lambda x: model["norm"](model["conv"](x))
    path = exports.exported(model, {"x": torch.randn(1, 2, 3)}, tmp_path / "net.onnx")
    for policy, dtype in (FLOAT16, "float16"), (wide("conv"), "float32"), (wide("norm"), "float32"):
        assert [one.dtype for one in plan(path, policy).values()] == [dtype]


def test_a_runtimes_fused_node_goes_by_its_result_and_its_weight():
    text = """g (float[2,2] x) => (float[2,2] y) {
        [Fused_0] "/mlp/act/Mul_output_0" = com.microsoft.GemmFastGelu(x, "mlp.up.weight")
        y = Identity("/mlp/act/Mul_output_0") }"""
    model = parsed(text, **{"mlp.up.weight": normal(2, 2)})
    for pattern in "mlp.up", "mlp.act", "Fused_0":
        assert plan(model, wide(pattern))["Fused_0"].dtype == "float32"


def test_functions_are_named_by_their_callers():
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18, "l": 1]>
        g (float[2,2] x) => (float[2,2] y) { [body] h = l.Block(x)  [head] y = l.Block(h) }
        <domain: "l", opset_import: ["l": 1]> Block (a) => (b) { [fc] b = l.Linear(a) }
        <domain: "l", opset_import: ["": 18]> Linear (a) => (b) { [mm] b = MatMul(a, a) }"""
    )
    assert [one.dtype for one in plan(model, wide("^head.fc")).values()] == ["float16", "float32"]


def test_a_nodes_own_name_and_a_dead_pattern():
    text = """g (float[2,2] x) => (float[2,2] y) {
        ["/attn/MatMul"] a = MatMul(x, x)  ["/attn/MatMul_1"] y = MatMul(a, a) }"""
    assert [x.dtype for x in plan(parsed(text), wide("attn/MatMul_1")).values()] == [
        "float16",
        "float32",
    ]
    with pytest.warns(mixprec.PolicyWarning, match='matches no module .did you mean "attn"'):
        plan(parsed(text), wide("atn"))
