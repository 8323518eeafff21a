"""`prepare`, and a session that stands in for ONNX Runtime's."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from session_kit import MIB, assert_like_stock, noise, save_with_weights

import onnx_memopt


@pytest.fixture
def mlp(text_model):
    """With 12 MiB of weights, of which a table has 4."""
    path = text_model("""g (int64[n] ids) => (float[n,256] y) {
        x = Gather(table, ids)   a = MatMul(x, up)   b = Relu(a)   y = MatMul(b, down) }""")
    weights = {
        "table": noise(4096, 256),
        "up": noise(256, 4096) / 16,
        "down": noise(4096, 256) / 64,
    }
    return save_with_weights(path, **weights)


@pytest.mark.parametrize("memory", [None, "least", "6MiB"])
def test_a_prepared_model_gives_stock_results_at_any_length(memory, mlp, memopt, tmp_path):
    flags = [f"--memory={memory}"] if memory else []
    summary = json.loads(memopt("prepare", mlp, "-o", "r.onnx", "--json", *flags).stdout)
    assert summary["total_bytes"] == sum(summary["parts"].values())
    session = onnx_memopt.InferenceSession(tmp_path / "r.onnx")
    for length in (5, 1, 40, 5, 0):
        assert_like_stock(session, mlp, {"ids": np.arange(length) * 97 - 3})
        assert memory != "6MiB" or sum(session.memory_by_part().values()) <= 6 * MIB


def test_blocked_convolutions_with_a_residual_sum(text_model):
    path = text_model("""g (float[1,16,h,w] x) => (y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, k)   b = Relu(a)   c = Conv<pads = [1, 1, 1, 1]>(b, k)
        d = Conv<pads = [1, 1, 1, 1]>(c, k)   e = Add(d, b)   f = Relu(e)
        y = MaxPool<kernel_shape = [2, 2]>(f) }""")
    save_with_weights(path, k=noise(16, 16, 3, 3) / 12)
    for dims in ({"h": 33, "w": 17}, {}):
        session = onnx_memopt.InferenceSession(path, dims=dims)
        assert_like_stock(session, path, {"x": noise(1, 16, 33, 17)})
        assert_like_stock(session, path, {"x": noise(1, 16, 8, 9)})


@pytest.mark.parametrize("scales_shape", [(4100 * 18,), (4100, 18)])
def test_a_large_int4_product_is_packed(scales_shape, text_model, tmp_path):
    path = text_model("""g (float[2,576] x) => (float[2,4100] y) {
        y = com.microsoft.MatMulNBits<K = 576, N = 4100, bits = 4, block_size = 32>(
            x, codes, scales, zeros, , bias) }""")
    numbers = np.random.default_rng(0)
    codes, zeros = (
        numbers.integers(0, 256, shape, "uint8") for shape in ((4100, 18, 16), (4100, 9))
    )
    save_with_weights(path, codes=codes, zeros=zeros, scales=noise(*scales_shape), bias=noise(4100))
    onnx_memopt.prepare(path, tmp_path / "r.onnx", memory="16MiB")
    assert_like_stock(onnx_memopt.InferenceSession(tmp_path / "r.onnx"), path, {"x": noise(2, 576)})


def test_subgraphs_with_constants_of_their_own(text_model):
    path = text_model("""g (bool c, float[3] x) => (float[3] y) {
        y = If(c) <then_branch = t () => (float[3] a) {
                     k = Constant<value_float = 2.0>()  a = Mul(x, k) },
                   else_branch = e () => (float[3] b) { b = Neg(x) }> }""")
    session = onnx_memopt.InferenceSession(path.read_bytes())
    for condition in (True, False):
        assert_like_stock(session, path, {"c": np.array(condition), "x": noise(3)})


def test_it_describes_the_model_as_onnx_runtime_does(mlp):
    ours, stock = onnx_memopt.InferenceSession(mlp), ort.InferenceSession(mlp)
    for listing in ("get_inputs", "get_outputs"):
        described = [
            [(v.name, v.type, v.shape) for v in getattr(s, listing)()] for s in (ours, stock)
        ]
        assert described[0] == described[1]
    assert ours.get_modelmeta().graph_name == stock.get_modelmeta().graph_name
    assert ours.get_modelmeta().custom_metadata_map == {}


def test_outputs_stay_valid_and_threads_may_share_a_session(mlp):
    session = onnx_memopt.InferenceSession(mlp, memory="8MiB")
    feeds = [{"ids": np.arange(1 + i % 7) + i} for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda one: session.run(["y"], one)[0], feeds))
    session = ort.InferenceSession(mlp)
    for one, output in zip(feeds, outputs, strict=True):
        np.testing.assert_allclose(output, session.run(None, one)[0], atol=1e-4)


def test_what_does_not_fit_is_refused_and_the_session_goes_on(mlp, memopt, tmp_path):
    error = memopt("prepare", mlp, "-o", "r.onnx", "--memory=200KiB", status=1).stderr
    assert "The least that was reached" in error
    assert not list(tmp_path.glob("r.onnx*"))
    session = onnx_memopt.InferenceSession(mlp, memory="8MiB")
    with pytest.raises(
        onnx_memopt.CheckFailed, match=r"int64\[1000000\]. The least .* inputs and outputs"
    ):
        session.run(None, {"ids": np.zeros(1_000_000, "int64")})
    assert_like_stock(session, mlp, {"ids": np.arange(3)})


def test_bad_feeds_and_options_are_refused_by_name(mlp):
    session = onnx_memopt.InferenceSession(mlp)
    for feeds, cause in (({}, "ids"), ({"ids": noise(2)}, "int64"), ({"ids": [4096]}, "4096")):
        with pytest.raises(onnx_memopt.Error, match=cause):
            session.run(None, feeds)
    options = ort.SessionOptions()
    options.enable_profiling = True
    with pytest.raises(onnx_memopt.Error, match="enable_profiling"):
        onnx_memopt.InferenceSession(mlp, options, memory="8MiB")


def test_changed_weights_give_an_error_or_the_old_results(mlp, tmp_path):
    ready, weights = tmp_path / "r.onnx", tmp_path / "r.onnx.data"
    onnx_memopt.prepare(mlp, ready, memory="6MiB")
    saved = weights.read_bytes()
    session = onnx_memopt.InferenceSession(ready)
    (tmp_path / "other").write_bytes(bytes(len(saved)))
    os.replace(tmp_path / "other", weights)
    assert_like_stock(session, mlp, {"ids": np.arange(3)})
    with pytest.raises(onnx_memopt.CheckFailed, match="not the weights"):
        onnx_memopt.InferenceSession(ready)

    weights.write_bytes(saved)
    session = onnx_memopt.InferenceSession(ready)
    os.truncate(weights, 4096)
    with pytest.raises(onnx_memopt.Error, match=r"r\.onnx\.data"):
        session.run(None, {"ids": np.arange(3)})


def test_weights_that_are_overwritten_with_their_old_time_give_an_error(mlp, tmp_path):
    onnx_memopt.prepare(mlp, tmp_path / "r.onnx")
    session, weights = onnx_memopt.InferenceSession(tmp_path / "r.onnx"), tmp_path / "r.onnx.data"
    before = weights.stat()
    with weights.open("r+b") as file:
        file.write(bytes(before.st_size))
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(onnx_memopt.Error, match="changed while it was in use"):
        session.run(None, {"ids": np.arange(3)})


def test_preparing_gives_the_same_files_each_time(mlp, tmp_path):
    files = []
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        onnx_memopt.prepare(
            mlp, tmp_path / folder / "r.onnx", memory="least", dims={"n": (1, 10**9)}
        )
        files.append({path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()})
    assert files[0] == files[1] and len(files[0]) == 2


def edit_prepared(path, change_entry=None, change_model=None):
    model = onnx.load(path, load_external_data=False)
    (entry,) = (entry for entry in model.metadata_props if entry.key == "onnx_memopt.prepared")
    entry.value = json.dumps({**json.loads(entry.value), **(change_entry or {})})
    if change_model:
        change_model(model)
    path.with_name("edited.onnx").write_bytes(model.SerializeToString())
    return path.with_name("edited.onnx")


def test_a_stale_or_foreign_prepared_file_is_detected(mlp, tmp_path):
    ready = tmp_path / "r.onnx"
    onnx_memopt.prepare(mlp, ready)

    def swap_operator(model):
        next(node for node in model.graph.node if node.op_type == "Gather").op_type = "Add"

    for entry, change, cause in (
        (None, swap_operator, "stale"),
        ({"block_channels": 3}, None, "another processor"),
        ({"processor": "vax"}, None, "another processor, vax, .* prepare the original again here"),
        ({"format": 3}, None, "format 3"),
    ):
        with pytest.raises(onnx_memopt.Error, match=cause):
            onnx_memopt.InferenceSession(edit_prepared(ready, entry, change))
    with pytest.warns(onnx_memopt.PlanWarning, match=r"prepared with ONNX Runtime 0\.1"):
        onnx_memopt.InferenceSession(edit_prepared(ready, {"onnxruntime": "0.1"}))


@pytest.mark.filterwarnings("ignore::onnx_memopt.PlanWarning")
@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_prepared_format_still_runs(version, tmp_path):
    """Each sample multiplies by a matrix whose element [i, j] is i - j, and adds 1."""
    for path in (Path(__file__).parent / "samples").iterdir():
        shutil.copy(path, tmp_path)
    session = onnx_memopt.InferenceSession(tmp_path / f"format_{version}.onnx")
    x = noise(3, 40)
    matrix = np.subtract.outer(np.arange(40), np.arange(40))
    np.testing.assert_allclose(session.run(None, {"x": x})[0], x @ matrix + 1, atol=1e-3)
