"""Converted models pass ONNX's checks and run, in onnxruntime and in ONNX's reference."""

import pathlib
import sys
import time
import unittest
import warnings

import mixprec
import numpy as np
import onnx
import onnxruntime
from mixprec.onnx import convert, plan
from onnx import TensorProto, numpy_helper
from onnx.parser import parse_model
from onnx.reference import ReferenceEvaluator
from onnxruntime.transformers.float16 import convert_float_to_float16
from support import CACHE, POLICIES, ROOT, Case

onnxruntime.set_default_logger_severity(3)
LIGHT = pathlib.Path(onnx.__file__).parent / "backend/test/data/light"
RANDOM = np.random.default_rng(1)


def parsed(text, opset=18, **weights):
    model = parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "my": 1]> {text}')
    for name, values in weights.items():
        model.graph.initializer.append(
            numpy_helper.from_array(np.asarray(values, np.float32), name)
        )
    return model


def converted(model, policy=None, **options):
    before = model.SerializeToString()
    result = convert(model, policy or {}, **options)
    onnx.checker.check_model(result, full_check=True)
    assert model.SerializeToString() == before
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    return result


def run(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(
        None, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)}
    )[0]


def error(got, exact):
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


def casts(model):
    return sum(node.op_type == "Cast" for node in model.graph.node)


def types_of(model, *ops):
    """The element type of the result of each such node."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {one.name: one.type.tensor_type.elem_type for one in (*graph.value_info, *graph.output)}
    return {n.name or n.output[0]: types[n.output[0]] for n in graph.node if n.op_type in ops}


def with_weights(model):
    """The package's models have one value for all weights, which would hide every error."""
    graph, rest = model.graph, []
    shapes = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    for node in graph.node:
        if node.op_type != "ConstantOfShape":
            rest.append(node)
            continue
        shape = shapes[node.input[0]]
        values = RANDOM.standard_normal(shape, np.float32) / np.sqrt(np.prod(shape[1:]))
        values = values if len(shape) > 1 else 0.5 + np.tanh(values) / 4
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), node.output[0]))
    stored = {one.name for one in graph.initializer}
    inputs = [one for one in graph.input if one.name not in stored]
    graph = onnx.helper.make_graph(rest, "net", inputs, graph.output, graph.initializer)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=7)


class RealModelsTest(Case):
    def setUp(self):
        super().setUp()
        warnings.filterwarnings("ignore", "some elements of a constant")

    def compare(self, name, model, x, wide_products=0):
        start = time.perf_counter()
        ours = converted(model)
        seconds = time.perf_counter() - start
        products = [*types_of(ours, "Conv", "Gemm", "MatMul").values()]
        self.assertEqual(len(products) - products.count(TensorProto.FLOAT16), wide_products)
        plans = plan(model, {})
        blocked = [
            n.name
            for n in model.graph.node
            if n.name and plans[n.name].dtype == "float32" and "fewest" not in plans[n.name].reason
        ]
        start = time.perf_counter()
        theirs = convert_float_to_float16(
            onnx.shape_inference.infer_shapes(model),
            keep_io_types=True,
            op_block_list=["Softmax"],
            node_block_list=blocked,
        )
        their_seconds = time.perf_counter() - start
        off = error(run(ours, x), run(model, x))
        print(
            f"{name}: {casts(ours) - casts(model)} new casts, "
            f"with its check in {seconds:.2f} s, error {off:.1e}; "
            f"onnxruntime's converter: {casts(theirs) - casts(model)} in {their_seconds:.2f} s"
        )
        self.assertLessEqual(casts(ours), casts(theirs))
        self.assertLess(off, 0.02)

    def test_resnet_and_densenet(self):
        image = RANDOM.standard_normal((1, 3, 224, 224), np.float32)
        for name in ("resnet50", "densenet121"):
            model = onnx.load(LIGHT / f"light_{name}.onnx")
            self.assertLessEqual(casts(converted(model)), 2)
            self.compare(name, with_weights(model), image)

    def test_a_llama_from_pytorch(self):
        script, policy = ROOT / "tests/peers/export_llama.py", POLICIES / "portable.json"
        in_torch = self.run_program(
            CACHE["MIXPREC_TORCH_PYTHON"], "-B", script, "llama.onnx", policy
        )
        self.assertEqual(
            in_torch.stdout.split(), ["torch.bfloat16", "torch.float32", "torch.float32"]
        )
        model = onnx.load(self.tmp / "llama.onnx")
        # The one product in float32 gives the rotary embedding's angles, as it does in PyTorch.
        self.compare("llama", model, RANDOM.integers(96, size=(2, 12)), wide_products=1)
        types = types_of(converted(model, policy), "MatMul", "Softmax")
        wide = {name.split("/", 3)[-1] for name, kind in types.items() if kind == TensorProto.FLOAT}
        self.assertEqual(wide, {"MatMul", "self_attn/Softmax"})
        self.assertEqual(types["/lm_head/MatMul"], TensorProto.FLOAT)


class GraphsTest(Case):
    def test_every_op_is_classified(self):
        ops = {one.name for one in onnx.defs.get_all_schemas() if not one.domain}
        self.assertEqual([op for op in ops if mixprec._core.kept_inputs(f"onnx::{op}") is None], [])

    def test_a_spelt_out_rms_norm_near_500(self):
        x = 500 + RANDOM.standard_normal((4, 64), np.float32)
        for square in ("Mul(h, h)", "Pow(h, two)"):
            model = parsed(
                f"""g (float[4,64] x) => (float[4,64] y) {{
                    h = MatMul(x, w)  s = {square}  m = ReduceMean(s)  e = Add(m, eps)  r = Sqrt(e)
                    n = Div(h, r)  y = MatMul(n, w) }}""",
                w=np.eye(64),
                two=2,
                eps=1e-6,
            )
            result = converted(model)
            self.assertEqual({*types_of(result, "MatMul").values()}, {TensorProto.FLOAT16})
            got = ReferenceEvaluator(result).run(None, {"x": x})[0]
            self.assertLess(error(got, x / np.sqrt((x**2).mean())), 1e-3)

    def test_subgraphs_and_shared_weights(self):
        w, x = RANDOM.standard_normal((2, 4, 4), np.float32)
        model = parsed(
            """g (float[4,4] x, bool c) => (float[4,4] y, float[4,4] h, float[4,4] w) {
                h = MatMul(x, w)  s = Softmax(w)
                y = If(c) <then_branch = a () => (float[4,4] t) { u = MatMul(h, w)  t = Add(u, s) },
                           else_branch = b () => (float[4,4] t) { u = Exp(h)  t = Neg(u) }> }""",
            w=w,
        )
        result = converted(model)
        self.assertIn("Cast", [n.op_type for n in result.graph.node[-1].attribute[0].g.node])
        for branch in (np.array(True), np.array(False)):
            self.assertLess(error(run(result, x, branch), run(model, x, branch)), 5e-3)

    def test_opsets_kept_inputs_and_unknown_ops(self):
        text = """g (float[1,1,4,4] x) => (float[1,1,8,8] y) {
            a = Conv(x, w)  b = Resize(a, , scales)  c = Conv(b, w)  d = my.Op(c)  y = Relu(d) }"""
        weights = {"w": np.ones((1, 1, 1, 1)), "scales": [1, 1, 2, 2]}
        result = converted(parsed(text, **weights))
        self.assertEqual([one.data_type for one in result.graph.initializer], [10, 1])
        self.assertEqual(casts(result), 2)
        bfloat16 = {"autocast": {"cuda": {"dtype": "bfloat16"}}}
        with self.assertWarnsRegex(mixprec.PolicyWarning, "Conv cannot run in bfloat16"):
            self.assertEqual(casts(converted(parsed(text, **weights), bfloat16)), 0)
        self.assertEqual(casts(converted(parsed(text, 22, **weights), bfloat16)), 2)

    def test_onnxs_own_test_models_stay_valid(self):
        narrow = {"autocast": {"cuda": {"ops": {}}}}
        for one in onnx.defs.get_all_schemas():
            narrow["autocast"]["cuda"]["ops"][f"onnx::{one.name}"] = "lower_precision_fp"
        warnings.simplefilter("ignore")
        policy, count = mixprec.Policy(narrow), 0
        for path in sorted(LIGHT.parent.glob("node/*/model.onnx")):
            model = onnx.load(path)
            try:
                onnx.checker.check_model(model, full_check=True)
            except onnx.shape_inference.InferenceError:
                continue
            with self.subTest(path.parent.name):
                count += casts(converted(model, policy)) > casts(model)
        self.assertGreater(count, 500)

    def test_module_paths_of_both_exporters(self):
        model = parsed(
            "g (float[2,2] x) => (float[2,2] y) "
            "{ a = MatMul(x, x)  b = MatMul(a, a)  y = MatMul(b, b) }"
        )
        model.graph.node[0].name = "/net/layers/layers.0/MatMul"
        scopes = "['', 'net', 'net.layers.1', 'linear_1']"
        model.graph.node[1].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
        policy = {"modules": [{"match": "^net.layers.*", "dtype": "float32"}]}
        self.assertEqual(
            [one.dtype for one in plan(model, policy).values()], ["float32", "float32", "float16"]
        )

    def test_the_command_with_external_data(self):
        w, x = RANDOM.standard_normal((2, 64, 64), np.float32)
        model = parsed("g (float[64,64] x) => (float[64,64] y) { y = MatMul(x, w) }", w=w)
        onnx.save(model, self.tmp / "in.onnx", save_as_external_data=True, location="a.onnx.data")

        def command(*words, code=0):
            return self.run_program(sys.executable, "-m", "mixprec.onnx", *words, code=code)

        command("in.onnx", "-o", "out.onnx")
        self.assertEqual((self.tmp / "out.onnx.data").stat().st_size, w.nbytes / 2)
        self.assertLess(error(run(onnx.load(self.tmp / "out.onnx"), x), x @ w), 1e-3)
        for target in ("in.onnx", "a.onnx"):
            self.assertIn("part of the input", command("in.onnx", "-o", target, code=1).stderr)
        with self.assertWarnsRegex(mixprec.PolicyWarning, "not loaded"):
            self.assertEqual(casts(convert(model, {})), 3)

    def test_broken_models(self):
        for cause, given in {
            "cannot read": self.write("text.onnx", "this is no model"),
            "not valid": self.write("empty.onnx", ""),
            "topologically": parsed("g (float[2] x) => (float[2] y) { y = Relu(z) }"),
            "ModelProto": 7,
        }.items():
            with self.subTest(cause), self.assertRaisesRegex(mixprec.Error, cause):
                convert(given, {})


if __name__ == "__main__":
    unittest.main()
