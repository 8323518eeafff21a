"""A limit holds for the real resident memory of a new process, loading included."""

import math
import random

import numpy as np
import onnx
import open_models
import pytest
from session_kit import MIB, noise, save_with_weights, tightest, within
from shrink_graphs import Graph, quantized_image_network

import onnx_memopt


def tokens(*shape):
    return {"ids": np.random.default_rng(0).integers(0, 300, shape)}


LARGE = {
    "batch": lambda: (open_models.encoder(), tokens(48, 300), 12),
    "rows of attention": lambda: (open_models.encoder(), tokens(1, 3001), 16),
    "image": lambda: (open_models.image_network(), {"x": noise(1, 3, 601, 803)}, 24),
    "quantized image": lambda: (
        quantized_image_network(
            random.Random(0), steps=["residual", "join", "depthwise", "mean", "max"]
        ),
        {"x": noise(1, 3, 601, 803)},
        12,
    ),
    "normalization": lambda: (
        open_models.image_network(steps=["group_norm", "group_norm"]),
        {"x": noise(1, 3, 500, 500)},
        16,
    ),
    "audio": lambda: (open_models.vocoder(), {"lengths": np.full(500, 6)}, 12),
    "weights": lambda: (open_models.perceptron(), {"x": noise(8, 1024)}, 10),
    "filters": lambda: (open_models.wide_convolutions(), {"x": noise(1, 256, 14, 14)}, 22),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_input_runs_within_the_limit(name, child):
    model, feeds, limit = LARGE[name]()
    peak, was_refused = child(model, feeds, within(limit, threads=1 + len(name) % 2))
    assert not was_refused
    assert peak <= limit


def test_float16_convolutions_run_in_parts(child):
    """Some Arm processors have kernels of their own for these. Others widen them to float."""
    model = open_models.in_float16(open_models.image_network(steps=["depthwise", "down_and_up"]))
    feeds = {"x": noise(1, 3, 300, 400).astype("float16")}
    peak, was_refused = child(model, feeds, within(8, tolerance=2e-2))
    assert not was_refused
    assert peak <= 8


@pytest.mark.parametrize("operator", ["MatMul", "Gemm"])
def test_a_float16_product_is_read_in_slices(operator, child):
    """Some Arm processors have a kernel for it too."""
    g = Graph(opset=17, dtype="float16")
    model = g.model(getattr(g, operator)(g.input([2, 2048]), g.weight(2048, 3000)))
    feeds = {"x": noise(2, 2048).astype("float16")}
    peak, was_refused = child(model, feeds, within(8, tolerance=2e-2))
    assert not was_refused
    assert peak <= 8


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_at_random_sizes_under_random_limits(seed, child):
    rng = random.Random(seed)
    steps = rng.choices(
        ["residual", "excite", "down_and_up", "running_sum", "softmax", "stride"], k=3
    )
    feeds = {"x": noise(rng.choice([1, 2]), 3, rng.randint(100, 400), rng.randint(100, 400))}
    limit = rng.randint(8, 24)
    peak, _ = child(open_models.image_network(seed, 16, steps), feeds, within(limit, 1 + seed % 2))
    assert peak <= limit


UNCOUNTED = {
    "scan outputs": (
        """(float[65536] x, int64 n) => (float[1,1] y) {
        a = Loop(n, "") <body = b (int64 i, bool c) =>
        (bool again, float[65536] o) { again = Identity(c) o = Neg(x) }> y = ReduceMax(a) }""",
        {"x": noise(65536), "n": np.array(1000)},
    ),
    "indices that the data counts": (
        "(float[n,n] x) => (int64[1,1] y) { a = NonZero(x) y = ReduceMax(a) }",
        {"x": noise(1200, 1200)},
    ),
    "a kernel's own heap": (
        "(float[n] x) => (float[1] y) { a = Unique(x) y = ReduceMax(a) }",
        {"x": np.arange(500000, dtype="float32")},
    ),
    "strings": (
        """(float[1] x, int64[1] n) => (int64 y) {
        s = Cast<to = 8>(x) many = Expand(s, n) y = Size(many) }""",
        {"x": noise(1), "n": np.array([2000000])},
    ),
    "sequences": (
        "(float[n] x) => (int64 y) { s = SplitToSequence(x) y = SequenceLength(s) }",
        {"x": noise(400000)},
    ),
}


@pytest.mark.parametrize("name", UNCOUNTED)
def test_what_cannot_be_split_is_refused_before_it_passes_the_limit(name, child, text_model):
    text, feeds = UNCOUNTED[name]
    peak, was_refused = child(text_model("g " + text), feeds, within(16))
    assert was_refused
    assert peak <= 16


def test_the_report_counts_memory_that_no_plan_knew(child, text_model):
    script = """
        meter = Meter()
        session = onnx_memopt.InferenceSession("m.onnx", options(), memory="400MiB")
        session.run(None, feeds)
        print([meter.peak(), onnx_memopt.session_reports()[-1]["peak"] / MIB])"""
    # Runtimes differ on how many windows this pool has, so only its kernel can tell.
    path = text_model("""g (uint8[1,16,700,988] x) => (uint8[1,1,1,1] y) {
        s = Constant<value = float {0.1}>()  z = Constant<value = uint8 {3}>()
        means = com.microsoft.QLinearAveragePool<ceil_mode = 1, kernel_shape = [3, 3],
            strides = [1, 2], pads = [1, 0, 0, 2]>(x, s, z, s, z)
        y = ReduceMax(means) }""")
    real, reported = child(path, {"x": np.ones((1, 16, 700, 988), "uint8")}, script)
    assert real > 40 and reported > 0.9 * real


def test_int4_weights_larger_than_the_limit(child, text_model):
    product = "com.microsoft.MatMulNBits<K = 1024, N = 1024, bits = 4, block_size = 32>"
    nodes = " ".join(
        f"p{i} = {product}(x{i}, codes{i}, scales) x{i + 1} = Tanh(p{i})" for i in range(40)
    )
    numbers = np.random.default_rng(0)
    weights = {f"codes{i}": numbers.integers(0, 256, (1024, 32, 16), "uint8") for i in range(40)}
    path = text_model(f"g (float[1,1024] x0) => (float[1,1024] x40) {{ {nodes} }}")
    save_with_weights(path, scales=noise(1024 * 32) / 128, **weights)
    peak, was_refused = child(path, {"x0": noise(1, 1024)}, within(12))
    assert not was_refused
    assert peak <= 12


def test_weights_that_are_smaller_than_some_systems_pages(child, tmp_path):
    # Each is of 36 KiB, which is just enough to be streamed, and has a bias that is not.
    onnx.save(open_models.perceptron(96, 150), tmp_path / "m.onnx")
    onnx_memopt.InferenceSession(tmp_path / "m.onnx")  # This fills the cache.
    peak, was_refused = child(tmp_path / "m.onnx", {"x": noise(1, 96)}, within(5))
    assert not was_refused
    assert peak <= 5


def test_callers_and_sessions_share_the_limit_of_the_process(child):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        meter = Meter()
        onnx_memopt.install(memory="24MiB")
        sessions = [ort.InferenceSession("m.onnx", options()) for _ in range(3)]
        with ThreadPoolExecutor(6) as callers:
            found = list(callers.map(lambda session: session.run(None, feeds), sessions * 4))
        for outputs in found:
            assert_close(outputs, found[0])
        print(meter.peak())"""
    assert child(open_models.encoder(), tokens(4, 600), script) <= 24


def test_memory_goes_back_after_a_large_input_and_with_the_session(child):
    script = """
        meter = Meter()
        session = onnx_memopt.InferenceSession("m.onnx", options())
        session.run(None, feeds)
        peak = meter.peak()
        session.run(None, {"x": feeds["x"][:, :, :8, :8].copy()})
        after_small = meter.now()
        del session
        print([peak, after_small, meter.now()])"""
    model = open_models.image_network(steps=["running_sum", "softmax"])
    peak, after_small, at_end = child(model, {"x": noise(1, 3, 900, 900)}, script)
    assert peak > 12 and after_small < 6 and at_end < 4


def test_weights_in_a_folder_in_memory_do_not_go_uncounted(child):
    script = """
        used = lambda: (s := os.statvfs("/dev/shm")).f_frsize * (s.f_blocks - s.f_bfree) / MIB
        before = used()
        session = onnx_memopt.InferenceSession(open("m.onnx", "rb").read(), memory="12MiB")
        assert_like_stock(session, "m.onnx", feeds)
        print(used() - before)"""
    assert child(open_models.perceptron(), {"x": noise(1, 1024)}, script, TMPDIR="/dev/shm") < 1


# Each has a kernel that takes many times its operands from the heap.
ON_THE_HEAP = {
    "many small products": (
        "t = Transpose<perm = [1, 0, 2, 3]>(x)  y = MatMul(x, t)",
        (500, 1, 1, 1),
    ),
    "cubic tables": (
        's = Constant<value_floats = [1.0, 1.0, 1.0, 3.3]>()  y = Resize<mode = "cubic">(x, "", s)',
        (1, 1, 1, 50001),
    ),
    "coordinates": ("at = NonZero(x)  y = Cast<to = 1>(at)", (1, 1, 500, 800)),
    "samples of a box": (
        """box = Constant<value = float[1,4] {0, 0, 599, 599}>()  of = Constant<value_ints = [0]>()
        y = RoiAlign(x, box, of)""",
        (1, 1, 600, 600),
    ),
}


@pytest.mark.parametrize("name", ON_THE_HEAP)
def test_the_least_memory_that_is_accepted_is_kept(name, child, text_model):
    nodes, shape = ON_THE_HEAP[name]
    path, feeds = text_model(f"g (float[a,b,c,d] x) => (y) {{ {nodes} }}"), {"x": noise(*shape)}
    limit = math.ceil(tightest(path, feeds)[1] / MIB)
    peak, was_refused = child(path, feeds, within(limit))
    assert not was_refused
    assert peak <= limit


def test_free_pages_make_room_for_a_streamed_weight(child, text_model):
    # The first node leaves 12 MiB of free pages, and the last reads 10 MiB of weights in one piece.
    path = text_model("""g (float[1] x, int64[1] n, int64[1] at) => (y) {
        wide = Expand(x, n)  one = GatherElements(wide, at)  spread = Add(steps, at)
        other = GatherElements(w, spread)  y = Add(one, other) }""")
    save_with_weights(path, w=noise(5 * MIB // 2), steps=np.arange(0, 5 * MIB // 2, 4096))
    feeds = {"x": noise(1), "n": np.array([3 * MIB]), "at": np.array([1])}
    peak, was_refused = child(path, feeds, within(16))
    assert not was_refused
    assert peak <= 16
