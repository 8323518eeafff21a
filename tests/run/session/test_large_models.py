"""Models larger than their limit: filters, int4 products, experts, and tiles of an image."""

import random
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from session_kit import (
    MIB,
    assert_close,
    assert_like_stock,
    noise,
    options,
    tightest,
    within,
)
from shrink_graphs import Graph

import onnx_memopt

MICROSOFT = "com.microsoft"


def int4_product(g, x, depth, columns, zero_points=False, bias="", block=32):
    blocks = depth // block
    return g.MatMulNBits(
        x,
        g.rng.integers(0, 256, (columns, blocks, block // 2), "uint8"),
        g.weight(columns * blocks, fan_in=20 * depth),
        g.rng.integers(0, 256, columns * ((blocks + 1) // 2), "uint8") if zero_points else "",
        "",
        bias,
        domain=MICROSOFT,
        K=depth,
        N=columns,
        bits=4,
        block_size=block,
        accuracy_level=4,
    )


def int4_stack(layers, width):
    g = Graph()
    x = g.input(["rows", width])
    for _ in range(layers):
        x = g.Tanh(int4_product(g, x, width, width))
    return g.model(x)


def mixture(quantized, experts=24, width=256, layers=2, weighed=False):
    g = Graph()
    x = g.input([1, "rows", width])
    for _ in range(layers):
        scores = g.MatMul(g.Reshape(x, [-1, width]), g.weight(width, experts, fan_in=width))
        shapes = (experts, 2 * width, width), (experts, width, width)
        if quantized:
            first, second = (
                (
                    g.rng.integers(0, 256, (count, rows, columns // 2), "uint8"),
                    abs(g.weight(count, rows, fan_in=20 * width)),
                )
                for count, rows, columns in shapes
            )
            node, operands = g.QMoE, (*first, "", *second)
            operands += (*[""] * 7, g.Sigmoid(scores)) if weighed else ()
        else:
            first, second = (g.weight(*shape, fan_in=width) for shape in shapes)
            node, operands = g.MoE, (first, "", second)
        gating = {"activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
        x = g.Add(x, node(x, scores, *operands, domain=MICROSOFT, k=2, **gating))
    return g.model(x)


@pytest.mark.parametrize("seed", range(12))
def test_filters_that_are_converted_as_a_stream_give_stock_results(seed):
    choose = random.Random(seed).choice
    dtype, axes = choose(["float32", "float32", "float16"]), choose([1, 2, 2, 2, 3])
    g = Graph(seed, opset=17, dtype=dtype)
    before = 48
    x = g.input([1, before] + [6] * axes)
    for after in (64, 32, 32, choose([3, 21, 32])):
        size = choose([1, 3])
        x = g.conv(x, before, after, [size] * axes, pads=[size // 2] * 2 * axes)
        if choose([True, False]):
            gains = g.weight(after)
            gains[choose(range(after))] = 0
            x = g.BatchNormalization(x, gains, *g.weight(2, after), abs(g.weight(after)) + 1)
        if choose([True, False]):
            x = g.Mul(x, g.weight(after, *[1] * axes) * choose([1, 1, 1, 0]))
        x, before = g.Tanh(x), after
    model = g.model(x).SerializeToString()
    session = onnx_memopt.InferenceSession(model, options(), memory="64MiB")
    feeds = {"x": noise(1, 48, *[6] * axes).astype(dtype)}
    assert_like_stock(session, model, feeds, 1e-2 if dtype == "float16" else 1e-5)


def test_float16_filters_are_rounded_as_in_onnx_runtime():
    g = Graph(opset=17, dtype="float16")
    filters = g.weight(16, 64, 1, 1)
    filters[:3, 0, 0, 0] = np.nan, np.inf, 60000
    y = g.Mul(g.Conv(g.input([1, 64, 8, 8]), filters), 2 + abs(g.weight(16, 1, 1)))
    model = g.model(y).SerializeToString()
    session = onnx_memopt.InferenceSession(model, options(), memory="16MiB")
    assert_like_stock(session, model, {"x": np.eye(64, dtype="float16").reshape(1, 64, 8, 8)}, 0)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("depth", [4096, 2052])
def test_a_first_load_keeps_a_limit_below_one_layers_filters(dtype, depth, child, cache, tmp_path):
    g = Graph(opset=17, dtype=dtype)
    x = g.conv(g.input([1, depth, 5, 5]), depth, 256, 3)
    model = g.model(g.BatchNormalization(x, *g.weight(3, 256), abs(g.weight(256)) + 1))
    feeds = {"x": noise(1, depth, 5, 5).astype(dtype)}
    peak, was_refused = child(model, feeds, within(16, tolerance=1e-2))
    assert not was_refused
    assert peak <= 16
    (weights,) = cache.glob("*.data")
    assert weights.stat().st_size < 1.02 * (tmp_path / "m.onnx").stat().st_size


def as_constant(g, weight):
    return g.Constant(value=onnx.numpy_helper.from_array(weight))


def as_bfloat16(g, weight):
    codes = (weight.view("uint32") >> 16).astype("uint16").tobytes()
    g.initializers.append(
        onnx.helper.make_tensor("codes", onnx.TensorProto.BFLOAT16, weight.shape, codes, raw=True)
    )
    return g.Cast("codes", to=1)


SPELLINGS = {
    "constant": as_constant,
    "identity": lambda g, weight: g.Identity(weight),
    "float16": lambda g, weight: g.Cast(weight.astype("float16"), to=1),
    "bfloat16": as_bfloat16,
    "transposed": lambda g, weight: g.Transpose(weight.T),
    "cast to its own type": lambda g, weight: g.Cast(weight, to=1),
    "transposed first": lambda g, weight: g.Cast(g.Transpose(weight.T.astype("float16")), to=1),
    "all": lambda g, weight: g.Transpose(g.Cast(as_constant(g, weight.T.astype("f2")), to=1)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_first_load_keeps_a_limit_however_a_weight_is_spelt(spelling, child):
    g = Graph(opset=17)
    x, weight = g.input([2, 1500]), SPELLINGS[spelling](g, g.weight(1500, 3000))
    model = g.model(g.Add(g.MatMul(x, weight), g.Gemm(x, weight, alpha=0.5)))
    peak, was_refused = child(model, {"x": noise(2, 1500)}, within(12))
    assert not was_refused
    assert peak <= 12


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("ir_version", [3, 10])
@pytest.mark.parametrize("order", [[1, 0], [0, 1]])
def test_a_large_transposed_table_serves_all_its_readers(dtype, ir_version, order):
    g = Graph(opset=8 if ir_version == 3 else 17, dtype=dtype)
    table = as_constant(g, g.weight(800, 800, fan_in=800))
    rows = g.Gather(table, g.input([2, 3], "ids", "int64"))
    for_products, for_others = g.Transpose(table, perm=order), g.Transpose(table, perm=order)
    others = g.MatMul(rows, for_others), g.Gather(for_others, [5])
    model = g.model(g.MatMul(rows, for_products), *others, ir_version=ir_version)
    session = onnx_memopt.InferenceSession(model.SerializeToString(), memory="32MiB")
    feeds = {"ids": np.arange(6).reshape(2, 3)}
    assert_like_stock(session, model.SerializeToString(), feeds, 2e-3)


@pytest.mark.parametrize("extras", [False, True])
def test_one_int4_product_larger_than_the_limit(extras, child):
    g = Graph()
    bias = g.weight(50_001) if extras else ""
    y = int4_product(g, g.input(["rows", 1056]), 1056, 50_001, zero_points=extras, bias=bias)
    peak, was_refused = child(g.model(y), {"x": noise(3, 1056)}, within(24))
    assert not was_refused
    assert peak <= 24


def small_blocks(dtype):
    g = Graph(dtype=dtype)
    y = int4_product(g, g.input([1, 2048]), 2048, 6000, block=16)
    return g.model(y), noise(1, 2048).astype(dtype)


def grouped_filters(layers, groups, size):
    g = Graph()
    x, steps = g.input([1, 512, 1, 1], dtype="uint8"), (0.02, np.uint8(128))
    for _ in range(layers):
        filters = g.rng.integers(-99, 99, (512, 512 // groups, size, size), "int8")
        operands = *steps, filters, 0.02, np.int8(0), 0.5, np.uint8(128)
        x = g.QLinearConv(x, *operands, group=groups, auto_pad="SAME_UPPER")
    return g.model(x), np.ones((1, 512, 1, 1), "uint8")


PACKED_MUCH_LARGER = {
    "small blocks": lambda: small_blocks("float32"),
    "float16 scales": lambda: small_blocks("float16"),
    "narrow groups": lambda: grouped_filters(2, 256, 31),
    "small filters": lambda: grouped_filters(12, 128, 3),
}


@pytest.mark.parametrize("name", PACKED_MUCH_LARGER)
def test_packing_keeps_the_least_limit_that_is_accepted(name, child, tmp_path):
    processor = Path("/proc/cpuinfo").read_text()
    if name == "float16 scales" and "asimd" in processor and "asimdhp" not in processor:
        pytest.skip("ONNX Runtime's kernel has instructions that this processor lacks")
    model, x = PACKED_MUCH_LARGER[name]()
    onnx.save(model, tmp_path / "m.onnx")
    limit = tightest(tmp_path / "m.onnx", {"x": x})[1] / MIB + 0.1
    peak, was_refused = child(model, {"x": x}, within(f"{limit:.2f}", tolerance=1e-2))
    assert not was_refused
    assert peak <= limit


def test_an_int4_product_with_a_computed_bias():
    g = Graph()
    y = int4_product(g, g.input([2, 64]), 64, 48, bias=g.Neg(g.input([48], "bias")))
    model = g.model(y).SerializeToString()
    session = onnx_memopt.InferenceSession(model, options(), memory="16MiB")
    assert_like_stock(session, model, {"x": noise(2, 64), "bias": noise(48)})


def test_packed_weights_are_not_private_to_a_process(child):
    script = """
        from resident import status
        meter, before = Meter(), status("RssAnon")
        session = onnx_memopt.InferenceSession("m.onnx", options())
        for _ in range(2):
            session.run(None, feeds)
        maps = open("/proc/self/maps").read().splitlines()
        files = sorted(int(line.split()[4]) for line in maps if ".packed/" in line)
        print([status("RssAnon") - before, files])"""
    model, feeds = int4_stack(16, 2048), {"x": noise(1, 2048)}
    (first, inodes), (second, same) = (child(model, feeds, script) for _ in range(2))
    assert max(first, second) < 10  # Of 40 MiB or more.
    assert len(inodes) == 16
    assert inodes == same


@pytest.mark.parametrize("damage", [lambda old: old[::-1], lambda old: old[:100]])
def test_damaged_packed_weights_are_not_used(damage, cache, tmp_path):
    onnx.save(int4_stack(3, 1024), path := tmp_path / "m.onnx")
    feeds = {"x": noise(2, 1024)}
    onnx_memopt.InferenceSession(path, options(), memory="64MiB").run(None, feeds)
    files = [*cache.glob("*.packed/*")]
    assert files
    for file in files:
        file.write_bytes(damage(file.read_bytes()))
    assert_like_stock(onnx_memopt.InferenceSession(path, options(), memory="64MiB"), path, feeds)


def test_packed_weights_leave_with_the_cache_and_never_come_from_bytes(cache, tmp_path, memopt):
    onnx.save(int4_stack(2, 1024), path := tmp_path / "m.onnx")
    for source, is_kept in ((path.read_bytes(), False), (path, True)):
        session = onnx_memopt.InferenceSession(source, options(), memory="64MiB")
        session.run(None, {"x": noise(1, 1024)})
        assert any(cache.glob("*.packed/*")) == is_kept
    assert "kernels have packed" in memopt("cache").stdout
    memopt("cache", "--clear")
    assert not any(cache.iterdir())
    assert_like_stock(session, path, {"x": noise(5, 1024)})


@pytest.mark.parametrize("quantized", [True, False])
@pytest.mark.parametrize("rows", [noise(1, 1, 256), noise(1, 150, 256), np.zeros((1, 3, 256), "f")])
def test_only_the_routed_experts_take_memory(quantized, rows, child):
    model = mixture(quantized, experts=96 if quantized else 24)
    peak, was_refused = child(model, {"x": rows}, within(10))
    assert not was_refused
    assert peak <= 10


def test_router_weights_follow_their_tokens(child):
    model = mixture(quantized=True, experts=96, weighed=True)
    peak, was_refused = child(model, {"x": noise(1, 40, 256)}, within(8))
    assert not was_refused
    assert peak <= 8


def upscaler(seed, channels=16, depth=5):
    """Its first features wait for the end of its trunk, and its halos are too wide for strips."""
    g = Graph(seed, opset=17)
    x = first = g.conv(g.input(["n", 1, "h", "w"]), 1, channels, 3, pads=[1] * 4)
    for _ in range(3):
        y = x
        for _ in range(depth):
            wide = g.Concat(x, g.Tanh(y), axis=1)
            y = g.conv(wide, 2 * channels, channels, 3, pads=[2] * 4, dilations=[2, 2])
        x = g.Add(x, y)
    large = g.Resize(g.Add(first, x), "", np.float32([1, 1, 2, 2]))
    return g.model(g.conv(large, channels, 1, 3, pads=[1] * 4))


def test_an_upscaler_runs_in_tiles_with_room_for_two_of_its_features(child):
    peak, was_refused = child(upscaler(0), {"x": noise(1, 1, 331, 401)}, within(23))
    assert not was_refused
    assert peak <= 23


@pytest.mark.parametrize("seed", range(6))
def test_tiles_of_any_size_give_stock_results(seed):
    choose = random.Random(seed)
    model = upscaler(seed, choose.choice([5, 16]), choose.randint(1, 3)).SerializeToString()
    shape = choose.randint(1, 2), 1, choose.randint(90, 200), choose.randint(90, 200)
    feeds = {"x": noise(*shape)}
    assert_close(tightest(model, feeds)[0], ort.InferenceSession(model, options()).run(None, feeds))
