"""Whatever ONNX Runtime runs, a session runs with the same values, however little memory it has."""

import platform
import random

import numpy as np
import onnx
import onnxruntime as ort
import open_models
import pytest
from conftest import HEADER
from random_models import random_model
from session_kit import (
    MIB,
    assert_close,
    assert_like_stock,
    noise,
    options,
    save_with_weights,
    tightest,
)
from shrink_graphs import Graph, RandomChain, quantized_image_network
from test_onnx_operator_tests import operator_tests

import onnx_memopt

INT64, BOOL = onnx.TensorProto.INT64, onnx.TensorProto.BOOL
RANDOM = ("Bernoulli", "Dropout", "RandomUniformLike")


def described(session):
    values = [*session.get_inputs(), *session.get_outputs()]
    return [(value.name, value.type, value.shape) for value in values]


def stock_cases():
    """ONNX's operator tests that ONNX Runtime runs."""
    for name, model, inputs, _ in operator_tests():
        try:
            feeds = {
                info.name: onnx.numpy_helper.to_array(tensor)
                for info, tensor in zip(model.graph.input, inputs, strict=True)
            }
            stock = ort.InferenceSession(model.SerializeToString(), options())
            yield name, model, feeds, stock, stock.run(None, feeds)
        except Exception:
            continue


def test_onnx_operator_tests():
    faults, count = [], 0
    for name, model, feeds, stock, expected in stock_cases():
        count += 1
        has_only_tensors = all(kind.startswith("tensor") for _, kind, _ in described(stock))
        # With a limit it runs a node at a time, and without one a small model runs whole.
        for memory in (None, "64MiB") if has_only_tensors and feeds else (None,):
            try:
                session = onnx_memopt.InferenceSession(model, options(), memory=memory)
                assert described(session) == described(stock)
                found = session.run(None, feeds)
                if not any(node.op_type in RANDOM for node in model.graph.node):
                    assert_close(
                        found, expected, 1e-3 if "float16" in str(described(stock)) else 1e-5
                    )
            except Exception as error:
                faults.append(f"{name} with {memory}: {str(error)[:300]}")
    assert faults == []
    assert count > 1000


def assert_holds_at_any_limit(model, feeds, threads=1, tolerance=1e-4):
    data = model.SerializeToString()
    expected = ort.InferenceSession(data, options()).run(None, feeds)
    found, least = tightest(data, feeds, threads)
    assert_close(found, expected, tolerance)
    loops = onnx_memopt.session_reports()[-1]["splits"]
    for memory in (least + 100_000, least + MIB, "least", None):
        session = onnx_memopt.InferenceSession(data, options(threads), memory=memory)
        assert_close(session.run(None, feeds), expected, tolerance)
    return loops


def test_random_chains_of_windows():
    split = 0
    for seed in range(40):
        model = RandomChain(seed).model()
        shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
        split += bool(assert_holds_at_any_limit(model, {"x": noise(*shape)}, 1 + seed % 2))
    # Fewer are split on Arm, where channels are not padded to blocks.
    assert split > (15 if platform.machine() == "aarch64" else 20)


@pytest.mark.parametrize("seed", range(24))
def test_random_images_of_any_size(seed):
    rng = random.Random(seed)
    kinds = ["residual", "group_norm", "excite", "peak", "down_and_up", "stride", "depthwise",
             "running_sum", "softmax"]  # fmt: skip
    steps = rng.choices(kinds, k=rng.randint(1, 3))
    model = open_models.image_network(seed, rng.choice([8, 16, 20, 32]), steps)
    shape = [rng.choice([1, 1, 3]), 3, rng.randint(16, 120), rng.randint(16, 120)]
    assert_holds_at_any_limit(model, {"x": noise(*shape)}, 1 + seed % 2, 1e-3)


@pytest.mark.parametrize("seed", range(24))
def test_random_quantized_images_keep_every_code(seed):
    rng = random.Random(seed)
    model = quantized_image_network(rng, rng.choice([8, 16, 20]))
    shape = [rng.choice([1, 1, 3]), 3, rng.randint(90, 160), rng.randint(90, 160)]
    assert assert_holds_at_any_limit(model, {"x": noise(*shape)}, 1 + seed % 2, tolerance=0)


@pytest.mark.parametrize("scales", [(1, 1, 1, 1.5), (1, 1, 3, 2), (1, 2, 1.5, 1), (1, 4, 2, 1)])
def test_interpolated_integers_keep_every_code(scales):
    g = Graph(opset=17)
    image = g.Expand(g.QuantizeLinear(g.input([1, 96, 96, 1]), 2.0, np.uint8(201)), [1, 96, 96, 96])
    resized = g.Resize(image, "", np.float32(scales), mode="linear")
    model = g.model(g.ReduceSum(g.Cast(resized, to=1), [3]))
    assert_holds_at_any_limit(model, {"x": noise(1, 96, 96, 1)}, tolerance=0)


def test_an_axis_that_keeps_its_length_is_interpolated_as_in_the_whole():
    g = Graph(opset=17)
    wide = g.Mul(g.input([1, 1, 4, 3000]), g.weight(16, 4, 1))
    halved = g.Resize(wide, "", np.float32([1, 1, 0.5, 1]), mode="linear")
    model = g.model(g.ReduceMax(g.Softmax(halved, axis=1), axes=[1]))
    assert assert_holds_at_any_limit(model, {"x": noise(1, 1, 4, 3000)}, tolerance=0)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (0, 5), (7, 1), (1, 301), (5, 97)])
def test_attention_at_any_length(shape, causal):
    ids = np.random.default_rng(0).integers(0, 300, shape)
    loops = assert_holds_at_any_limit(open_models.encoder(causal=causal), {"ids": ids})
    assert loops or ids.size < 100


def test_dynamic_quantization_takes_the_range_of_the_whole():
    model = open_models.image_network(steps=["quantized"])
    assert assert_holds_at_any_limit(model, {"x": noise(1, 3, 150, 131)})


def test_what_follows_a_length_that_the_data_decides_is_split():
    assert assert_holds_at_any_limit(open_models.vocoder(), {"lengths": np.full(50, 3)})


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_long_recurrence_carries_its_state_from_call_to_call(kind):
    model, feeds = open_models.recurrent(kind), {"x": noise(20001, 1, 8)}
    session = onnx_memopt.InferenceSession(model, memory="12MiB")
    assert_like_stock(session, model.SerializeToString(), feeds)


@pytest.mark.parametrize("rows", [1, 2, 33, 200])
def test_weights_are_cut_too(rows):
    assert assert_holds_at_any_limit(open_models.perceptron(512, 2), {"x": noise(rows, 512)})


@pytest.mark.parametrize("shape", [(3, 777), (1, 1000), (2, 2, 1002), (1024,)])
def test_weights_of_any_width_are_cut(shape):
    g, width = Graph(opset=17), shape[-1]
    model = g.model(g.dense(g.Tanh(g.dense(g.input(shape), width, width)), width, width))
    feeds = {"x": noise(*shape)}
    assert assert_holds_at_any_limit(model, feeds)
    assert tightest(model.SerializeToString(), feeds)[1] < 4 * width**2


def test_a_graph_that_is_optimized_in_sections():
    assert_holds_at_any_limit(open_models.wide_convolutions(256, 4), {"x": noise(1, 256, 9, 7)})


def suit_onnxruntime(graph):
    """It wants a subgraph to make its own outputs, and a Loop's first two inputs declared."""
    for node in graph.node:
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            suit_onnxruntime(body)
            for slot, output in enumerate(body.output):
                copy = f"{node.output[0]}/{slot}"
                body.node.append(onnx.helper.make_node("Identity", [output.name], [copy]))
                output.name = copy
            if node.op_type == "Loop":
                body.input[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(INT64, []))
                body.input[1].type.CopyFrom(onnx.helper.make_tensor_type_proto(BOOL, []))


def test_random_control_flow():
    count = 0
    for seed in range(50):
        model = onnx.parser.parse_model(HEADER + random_model(seed))
        suit_onnxruntime(model.graph)
        data, numbers = model.SerializeToString(), np.random.default_rng(seed)
        rows = {"a": 2, "b": 3}
        runs = [{k: numbers.standard_normal((n, 16), "f4") for k, n in rows.items()} for _ in "123"]
        try:
            stock = ort.InferenceSession(data, options())
            expected = [stock.run(None, feeds) for feeds in runs]
        except Exception:
            continue  # It cannot run every valid Scan.
        count += 1
        for memory in (None, "32MiB"):
            session = onnx_memopt.InferenceSession(data, options(), memory=memory)
            assert_close([session.run(None, feeds) for feeds in runs], expected)
    assert count > 30


def test_a_chain_of_small_steps_serves_every_shape_and_names_the_node_that_fails():
    g = Graph(opset=17)
    x = g.input(["batch", "rows", 128])
    for _ in range(8):
        x = g.Add(x, g.Reshape(g.Tanh(g.dense(g.Flatten(x, axis=2), 128, 128)), g.Shape(x)))
    data = g.model(g.Gather(x, g.input([1], "at", "int64")), g.Flatten(x)).SerializeToString()
    session = onnx_memopt.InferenceSession(data, options(2), memory="32MiB")
    for shape in [(1, 1), (1, 1), (2, 3), (3, 2), (1, 100), (2, 3)]:
        assert_like_stock(session, data, {"x": noise(*shape, 128), "at": np.int64([0])})
    with pytest.raises(onnx_memopt.Error, match=r"node \d+ \(Gather"):
        session.run(None, {"x": noise(2, 3, 128), "at": np.int64([5])})


LOOKUPS = {
    """y, mask = com.microsoft.EmbedLayerNormalization(
        ids, "", table, places, "", gain, gain)""": lambda: {
        "table": noise(20000, 128),
        "places": noise(16, 128),
        "gain": noise(128),
    },
    "y = com.microsoft.GatherBlockQuantized<block_size = 32>(table, ids, scales)": lambda: {
        "table": np.random.default_rng(0).integers(0, 256, (20000, 512), "uint8"),
        "scales": noise(20000, 32),
    },
}


@pytest.mark.parametrize("node", LOOKUPS, ids=["embedding", "quantized"])
def test_a_fused_lookup_reads_only_its_rows(node, text_model):
    path = text_model(f"g (int32[b,n] ids) => (float[b,n,?] y) {{ {node} }}")
    session = onnx_memopt.InferenceSession(
        save_with_weights(path, **LOOKUPS[node]()), memory="4MiB"
    )
    assert_like_stock(session, path, {"ids": np.int32([[7, 19999, 7], [0, 1, 300]])})
    with pytest.raises(onnx_memopt.Error, match="20000"):
        session.run(None, {"ids": np.int32([[20000]])})
