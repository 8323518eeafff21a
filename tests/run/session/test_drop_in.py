"""Our session in the place of ONNX Runtime's, in programs that know nothing of it."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import open_models
import pytest
from conftest import BINARY
from session_kit import (
    assert_close,
    assert_like_stock,
    child_environment,
    in_child,
    noise,
    options,
    save_with_weights,
)

import onnx_memopt

X = {"x": np.float32([1, 1])}
ENDLESS = """g (float x) => (float y) <bool go = {1}> {
    y = Loop("", go, x) <body = b (int64 i, bool c, float old) => (bool again, float new) {
        again = Identity(c)  new = Sin(old) }> }"""


@pytest.fixture
def scale(text_model):
    return save_with_weights(
        text_model("g (float[n] x) => (float[n] y) { y = Mul(x, w) }"), w=np.float32([2, 3])
    )


def test_it_has_the_whole_interface(scale):
    session = onnx_memopt.InferenceSession(
        scale, providers=ort.get_available_providers(), memory="8MiB"
    )
    assert isinstance(session, ort.InferenceSession) and session._model_path == str(scale)
    session.set_providers([("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})])
    binding, mine = session.io_binding(), np.zeros(2, "float32")
    binding.bind_cpu_input("x", X["x"])
    binding.bind_output("y", "cpu", 0, np.float32, [2], mine.ctypes.data)
    session.run_with_iobinding(binding)
    assert mine.tolist() == [2, 3]
    fed = {"x": ort.OrtValue.ortvalue_from_numpy(X["x"])}
    assert session.run_with_ort_values(["y"], fed)[0].numpy().tolist() == [2, 3]
    results, done = [], threading.Event()
    session.run_async(None, X, lambda *said: (results.extend(said), done.set()), "mine")
    assert done.wait(60) and results[0][0].tolist() == [2, 3] and results[1:] == ["mine", ""]
    for kind in (ort.capi.onnxruntime_pybind11_state.InvalidArgument, onnx_memopt.Error):
        with pytest.raises(kind):
            session.run(None, {"x": np.ones(2)})


def test_a_fixed_dimension_shows(scale):
    given = options()
    given.add_free_dimension_override_by_name("n", 2)
    session = onnx_memopt.InferenceSession(scale, given, memory="8MiB")
    assert [value.shape for value in session.get_inputs() + session.get_outputs()] == [[2], [2]]


@pytest.mark.parametrize("option", ["add_initializer", "add_external_initializers"])
def test_replaced_weights_are_honoured_or_refused_by_name(option, external_model):
    path, given = external_model("model", 1), options()
    value = ort.OrtValue.ortvalue_from_numpy(np.full(512, 7, "float32"))
    getattr(given, option)(*(("w", value) if option == "add_initializer" else (["w"], [value])))
    assert (
        onnx_memopt.InferenceSession(path, given).run(None, {"x": np.zeros(512, "float32")})[0][0]
        == 7
    )
    with pytest.raises(onnx_memopt.Error, match=f"{option} .* 'w'"):
        onnx_memopt.InferenceSession(path, given, memory="8MiB")


def test_configuration_entries_reach_the_optimizer_and_find_the_weights(external_model, text_model):
    path = external_model("elsewhere", 5)
    given = options(**{"session.model_external_initializers_file_folder_path": str(path.parent)})
    session = onnx_memopt.InferenceSession(path.read_bytes(), given, memory="8MiB")
    assert session.run(None, {"x": np.zeros(512, "float32")})[0][0] == 5

    path = text_model("""g (float[1] x) => (float[1] y)
        <float s = {1}, float t = {0.25}, uint8 z = {0}> {
        a = QuantizeLinear(x, s, z)  b = DequantizeLinear(a, s, z)  y = Neg(b) }""")
    answers = set()
    for cleanup in "01":
        given, feeds = (
            options(**{"session.enable_quant_qdq_cleanup": cleanup}),
            {"x": np.float32([1.25])},
        )
        (expected,) = ort.InferenceSession(path, given).run(None, feeds)
        assert (
            onnx_memopt.InferenceSession(path, given, memory="8MiB").run(None, feeds)[0] == expected
        )
        answers.add(expected.item())
    assert len(answers) == 2


@pytest.mark.parametrize("length", [2, 20000])
def test_defaults_give_way_to_feeds_and_adapters(length, text_model, tmp_path):
    path = text_model(
        f"g (float[{length}] x, float[{length}] w) => (float[{length}] y) {{ y = Mul(x, w) }}"
    )
    session = onnx_memopt.InferenceSession(save_with_weights(path, w=noise(length)), memory="8MiB")
    ones = np.ones(length, "float32")
    file, adapter, run = ort.AdapterFormat(), ort.LoraAdapter(), ort.RunOptions()
    value = ort.OrtValue.ortvalue_from_numpy(7 * ones)
    file.set_parameters({"w": value})
    file.export_adapter(str(tmp_path / "a.onnx_adapter"))
    adapter.Load(str(tmp_path / "a.onnx_adapter"))
    run.add_active_adapter(adapter)
    assert_close(session.run(None, {"x": ones}, run), [7 * ones])
    assert_close(session.run(None, {"x": ones}), [noise(length)])
    assert_close(session.run(None, {"x": ones, "w": 3 * ones}), [3 * ones])


def test_random_operators_draw_apart_and_go_on(text_model):
    path = text_model("""g (float[n] x) => (float[n] a, float[n] b, float[n] c) {
        a = RandomNormalLike(x)  b = RandomNormalLike(x)  c = RandomUniformLike<seed = 3.0>(x) }""")
    ours, stock = onnx_memopt.InferenceSession(path), ort.InferenceSession(path)
    firsts = []
    for length in (50, 60, 50):
        a, b, seeded = ours.run(None, {"x": noise(length)})
        assert_close(seeded, stock.run(None, {"x": noise(length)})[2])
        firsts += [a[0], b[0]]
    assert len(set(firsts)) == 6


def test_a_run_can_be_ended(text_model, tmp_path):
    session, run = onnx_memopt.InferenceSession(text_model(ENDLESS)), ort.RunOptions()
    threading.Timer(0.2, lambda: setattr(run, "terminate", True)).start()
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail, match="terminate"):
        session.run(None, {"x": np.array(1, "float32")}, run)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        session.run(None, {"x": np.array(1, "float32")})
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("own_copy", [False, True])
@pytest.mark.whole_system
def test_a_forked_child_runs_and_exits_whatever_the_parent_is_doing(own_copy, tmp_path):
    onnx.save(open_models.perceptron(256, 4), tmp_path / "m.onnx")
    (library,) = Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*")
    script = """
        import onnx_memopt, signal, threading
        from session_kit import *
        sessions = [onnx_memopt.InferenceSession("m.onnx", options(n), memory="32MiB")
                    for n in (2, 1, 3, 0)]
        feeds, stop = {"x": noise(300, 256)}, threading.Event()
        expected = sessions[0].run(None, feeds)
        def work():
            while not stop.is_set():
                for session in sessions:
                    session.run(None, feeds)
        threading.Thread(target=work, daemon=True).start()
        for _ in range(5):
            if not (pid := os.fork()):
                signal.alarm(60)
                for session in sessions:
                    assert_close(session.run(None, feeds), expected)
                sys.exit(0)
            assert os.waitpid(pid, 0)[1] == 0
        stop.set()
        [thread.join() for thread in threading.enumerate()[1:]]
        print(any("libonnxruntime.so" in line for line in open("/proc/self/maps")))"""
    said = in_child(tmp_path, script, ONNX_MEMOPT_ONNXRUNTIME=str(library) if own_copy else None)
    assert said == f"{own_copy}\n" or len(os.sched_getaffinity(0)) > 4


def test_an_allocation_that_does_not_fit_a_parallel_kernel_is_an_error(text_model):
    path = text_model("""g (float16[1,1,1024] q, float16[1,1,256] k,
        float16[1,2,p,128] past, int32[1] last,
        int32[1] total) => (y, a, b) { y, a, b = com.microsoft.GroupQueryAttention<num_heads = 8,
        kv_num_heads = 2>(q, k, k, past, past, last, total) }""")
    session = onnx_memopt.InferenceSession(path, options(2), memory="16MiB")
    with pytest.raises(onnx_memopt.CheckFailed):
        for past in range(4000, 16000, 400):
            feeds = {"q": np.zeros((1, 1, 1024), "f2"), "k": np.zeros((1, 1, 256), "f2")}
            feeds |= {"last": np.int32([past]), "total": np.int32([past + 1])}
            session.run(None, {**feeds, "past": np.zeros((1, 2, past, 128), "f2")})


def test_sequences_run_without_a_limit_and_are_refused_with_one(text_model):
    path = text_model("g (seq(float[n]) x) => (int64 y) { y = SequenceLength(x) }")
    assert_like_stock(onnx_memopt.InferenceSession(path), path, {"x": [noise(2)] * 3})
    with pytest.raises(onnx_memopt.CheckFailed, match="'x' is a sequence"):
        onnx_memopt.InferenceSession(path, memory="8MiB")


def test_telemetry_is_off_if_we_load_onnx_runtime_and_left_alone_if_not(tmp_path):
    # A stand-in, so that nothing can be sent whatever happens.
    (tmp_path / "onnxruntime.py").write_text("""import os
print(os.environ.get("ORT_DISABLE_TELEMETRY"))
class InferenceSession: pass
class IOBinding: pass""")
    for script, setting in (
        ("onnx_memopt.InferenceSession", "1"),
        ("onnx_memopt.install(); import onnxruntime", "None"),
    ):
        assert (
            in_child(tmp_path, f"import onnx_memopt; {script}", ORT_DISABLE_TELEMETRY=None)
            == f"{setting}\n"
        )


def test_a_small_model_costs_nothing_until_its_input_is_large(tmp_path):
    onnx.save(open_models.image_network(), tmp_path / "m.onnx")
    script = """
        import onnx_memopt
        onnx_memopt.install()
        import onnxruntime
        session = onnxruntime.InferenceSession("m.onnx")
        for side in (8, 300, 8):
            total = session.run(None, {"x": np.ones((1, 3, side, side), "float32")})[0][0, 0, 0, 0]
            (report,) = onnx_memopt.session_reports()
            print(f"{total:.3f}", "onnx_memopt._core" in sys.modules, not report["left_because"])"""
    lines = [line.split() for line in in_child(tmp_path, script).splitlines()]
    assert len({line[0] for line in lines}) == 1
    assert [line[1:] for line in lines] == [["False"] * 2, ["True"] * 2, ["True"] * 2]


def test_exec_reaches_workers_and_reports(tmp_path):
    onnx.save(open_models.image_network(), tmp_path / "m.onnx")
    (tmp_path / "sitecustomize.py").write_text("print('their own start-up')")
    (tmp_path / "app.py").write_text("""import numpy, onnxruntime, subprocess, sys
onnxruntime.InferenceSession("m.onnx").run(None, {"x": numpy.ones((1, 3, 500, 500), "float32")})
if len(sys.argv) == 1:
    subprocess.run([sys.executable, "app.py", "worker"], check=True)
    sys.exit(7)""")
    command = [BINARY, "exec", "--memory", "16MiB", "--report", "--", sys.executable, "app.py"]
    environment = child_environment(PYTHONPATH=str(tmp_path))
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 7, done.stderr
    assert done.stdout.count("their own start-up") >= 2
    assert done.stderr.count("Its largest input: 'x' float[1,3,500,500]") == 2
    assert done.stderr.count("Its limit: 16.0 MiB.") == 2
    assert "parts along axis" in done.stderr


@pytest.mark.parametrize("flags", [["-I"], ["-W", "ignore", "-uE"]])
def test_exec_refuses_a_python_that_it_could_not_reach(flags):
    done = subprocess.run([BINARY, "exec", "--", sys.executable, *flags], capture_output=True)
    assert done.returncode == 2 and b"cannot reach" in done.stderr


def test_a_file_that_does_not_load_raises_what_onnx_runtime_would(tmp_path):
    theirs = ort.capi.onnxruntime_pybind11_state
    (tmp_path / "cut.onnx").write_bytes(open_models.encoder().SerializeToString()[:999])
    for name, kind in (("absent.onnx", theirs.NoSuchFile), ("cut.onnx", theirs.InvalidProtobuf)):
        for memory in (None, "8MiB"):
            with pytest.raises(kind) as raised:
                onnx_memopt.InferenceSession(tmp_path / name, memory=memory)
            assert isinstance(raised.value, onnx_memopt.Error)


def test_a_refused_feed_is_not_kept_alive(scale):
    session, feed = onnx_memopt.InferenceSession(scale, memory="8MiB"), np.ones(2)
    before = sys.getrefcount(feed)
    with contextlib.suppress(onnx_memopt.Error):
        session.run(None, {"x": feed})
    assert sys.getrefcount(feed) == before


def test_a_decoder_is_left_alone_unless_there_is_a_limit(text_model):
    old, new = (", ".join(f"float[1,2,{n},8] {n}{i}" for i in range(4)) for n in ("past", "all"))
    nodes = " ".join(f"all{i} = Concat<axis = 2>(past{i}, x)" for i in range(4))
    path = text_model(f"g (float[1,2,1,8] x, {old}) => ({new}) {{ {nodes} }}")
    for memory in (None, "8MiB"):
        session = onnx_memopt.InferenceSession(path, memory=memory)
        feeds = {given.name: noise(1, 2, 1, 8) for given in session.get_inputs()}
        assert_like_stock(session, path, feeds)
        assert bool(onnx_memopt.session_reports()[-1]["left_because"]) == (memory is None)


def test_a_run_may_ask_for_the_arena_to_shrink(scale):
    session, run = onnx_memopt.InferenceSession(scale, memory="8MiB"), ort.RunOptions()
    run.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert session.run(None, X, run)[0].tolist() == [2, 3]
    assert session.run(None, X, run_options=run)[0].tolist() == [2, 3]


def test_a_small_model_of_one_size_stays_with_onnx_runtime(text_model, tmp_path):
    text_model("g (float[n,3,224,224] x) => (y) { y = Relu(x) }")
    script = """
        import onnx_memopt, onnxruntime
        onnx_memopt.install()
        session = onnxruntime.InferenceSession("model.onnx")
        for batch in (1, 2):
            session.run(None, {"x": np.ones((batch, 3, 224, 224), "float32")})
            print("onnx_memopt._core" in sys.modules)"""
    assert in_child(tmp_path, script).split() == ["False", "True"]
