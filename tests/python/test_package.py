"""The Python package, as the build leaves it in build/python/."""

import copy
import json
import os
import pickle
import subprocess
import sys
import threading
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path
from random import Random

import numpy
import onnx
import pytest

import onnx_memopt
from onnx_memopt import Buffer, CheckFailed, Error

DYNAMIC = """g (float[batch, 16] x) => (float[batch, 16] y) {
    a = Relu(x)
    b = Softmax(a)
    y = Add(a, b)
}"""


@pytest.fixture
def dynamic(text_model):
    return text_model(DYNAMIC)


def run_python(*arguments, **options):
    environment = {**os.environ, "PYTHONPATH": str(Path(onnx_memopt.__file__).parent.parent)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def hard_buffers():
    """Their alignments keep every packing above the bound, so a search does not end by itself."""
    random = Random(1)
    return [
        (at, at + random.randint(1, 30), random.randint(1, 1000), random.choice([1, 96, 512]), None)
        for at in random.choices(range(60), k=300)
    ]


def test_a_path_a_proto_and_bytes_give_the_commands_plan(models, memopt, plan_of):
    path = models / "small_cnn.onnx"
    memopt("plan", path, "-o", "planned.onnx")
    proto = onnx.load(path)
    for model in (path, str(path), proto, path.read_bytes()):
        assert onnx_memopt.plan(model).data == plan_of("planned.onnx")
    assert proto == onnx.load(path)


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"strategy": "naive", "alignment": 256}, ["--strategy=naive", "--alignment=256"]),
        ({"reuse": []}, ["--reuse=none"]),
        ({"reuse": ["view", "concat"], "reorder": False}, ["--reuse=view,concat", "--no-reorder"]),
        ({"keep_inputs": True, "keep": "b"}, ["--keep-inputs", "--keep=b"]),
        ({"external_io": True, "constants": "arena"}, ["--external-io", "--constants=arena"]),
        ({"state": {"x": "y"}, "effort": 0, "timeout": 5}, ["--state=x=y", "--effort=0"]),
        ({"shapes": {"x": (3, 16)}, "budget": "1KiB"}, ["--shape=x=3,16"]),
        ({"keep_inputs": False, "reorder": True, "budget": None}, []),
        ({"target": "cautious"}, ["--target=cautious"]),
        ({"flags": ["--alignment", "8"]}, ["--alignment=8"]),
    ],
)
def test_options_are_the_flags(dynamic, memopt, plan_of, options, flags):
    memopt("plan", dynamic, "--dim=batch=3", *flags, "-o", "planned.onnx")
    assert onnx_memopt.plan(dynamic, dims={"batch": 3}, **options).data == plan_of("planned.onnx")


def test_every_annotated_keyword_is_an_option(dynamic):
    keywords = dict.fromkeys(onnx_memopt.PlanOptions.__annotations__) | {"dims": {"batch": 2}}
    assert onnx_memopt.plan(dynamic, **keywords).arena_bytes == 256


def test_a_plan_reads_as_values(dynamic, tmp_path):
    planned = onnx_memopt.plan(dynamic, tmp_path / "planned.onnx", dims={"batch": 2})
    assert (planned.arena_bytes, planned.lower_bound, planned.alignment) == (256, 256, 64)
    assert (planned.dims, planned.storages, planned.unplanned) == ({"batch": 2}, (128, 128), ())
    a = planned.tensor("a")
    assert (a.bytes, a.shape, a.reuse, a.of) == (128, (2, 16), "inplace", "x")
    assert a.offset == planned.tensor("x").offset != planned.tensor("b").offset
    with pytest.raises(KeyError):
        planned.tensor("absent")
    assert planned.summary["no_reuse_bytes"] == 512
    assert "256" in str(planned) and "256 bytes" in repr(planned)
    for saved in (tmp_path / "planned.onnx", planned.to_proto(), planned.to_bytes()):
        assert onnx_memopt.read_plan(saved) == onnx_memopt.verify(saved) == planned
    assert pickle.loads(pickle.dumps(planned)) == planned


@pytest.mark.parametrize(
    ("size", "word"),
    [((1, 32), "1..32"), (range(2, 33, 3), "2..32:3"), ((1, None), "1.."), ("1..8", "1..8")],
)
def test_plans_for_a_range_and_resolves_it(dynamic, memopt, plan_of, size, word):
    ranged = onnx_memopt.plan(dynamic, dims={"batch": size})
    memopt("plan", dynamic, f"--dim=batch={word}", "-o", "planned.onnx")
    assert ranged.data == plan_of("planned.onnx")
    resolved = onnx_memopt.resolve(ranged, dims={"batch": 5})
    assert (resolved.dims, resolved.arena_bytes) == ({"batch": 5}, 640)
    with pytest.raises(Error, match="batch"):
        onnx_memopt.resolve(ranged, dims={"batch": 0})


def test_a_stale_plan_is_read_but_not_verified(dynamic):
    model = onnx_memopt.plan(dynamic, dims={"batch": 2}).to_proto()
    model.graph.node[0].op_type = "Tanh"
    assert onnx_memopt.read_plan(model).arena_bytes == 256
    with pytest.raises(CheckFailed, match="stale"):
        onnx_memopt.verify(model)


def test_errors_are_exceptions(dynamic, tmp_path):
    with pytest.raises(Error, match=r"dims=\{'batch': N\}"):
        onnx_memopt.plan(dynamic)
    with pytest.raises(Error, match="effort cannot be 'much'"):
        onnx_memopt.plan(dynamic, effort="much")
    with pytest.raises(Error, match=r"absent\.onnx"):
        onnx_memopt.plan(tmp_path / "absent.onnx")
    with pytest.raises(Error, match="ModelProto"):
        onnx_memopt.plan(b"not a model")
    with pytest.raises(Error, match=r"^alignment"):
        onnx_memopt.plan(dynamic, alignment=3)
    with pytest.raises(Error, match="no plan"):
        onnx_memopt.read_plan(dynamic)
    with pytest.raises(TypeError, match="'dim'"):
        onnx_memopt.plan(dynamic, dim={"batch": 1})
    with pytest.raises(TypeError, match="GraphProto"):
        onnx_memopt.plan(onnx.load(dynamic).graph)
    with pytest.raises(CheckFailed, match="budget"):
        onnx_memopt.plan(dynamic, tmp_path / "planned.onnx", dims={"batch": 2}, budget=255)
    assert not (tmp_path / "planned.onnx").exists()


def test_external_data_follows_the_model(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(
        onnx.load(models / "small_cnn.onnx"), "m.onnx", save_as_external_data=True, location="w"
    )
    planned = onnx_memopt.plan("m.onnx")
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        planned.save("planned.onnx")
        assert Path("w").read_bytes() == (tmp_path / "w").read_bytes()
    (tmp_path / "w").unlink()
    with pytest.warns(onnx_memopt.PlanWarning) as caught:
        onnx_memopt.plan(tmp_path / "m.onnx", tmp_path / "one/other.onnx")
    assert caught[0].filename == __file__


def test_warnings_name_options_as_keywords(text_model):
    path = text_model("""g (float[4000] x) => (int64[?,?] pairs) {
        hits = NonZero(x)  column = Transpose(hits)  pairs = Sub(hits, column) }""")
    with pytest.warns(onnx_memopt.PlanWarning, match="add bounds={'hits:1': N}"):
        onnx_memopt.plan(path)


def weight_of(model):
    model = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    return onnx.numpy_helper.to_array(model.graph.initializer[0])[0]


def test_one_save_does_not_change_the_next(external_model, tmp_path):
    own, other = external_model("own", 1), external_model("other", 2)
    planned = onnx_memopt.plan(own)
    before = planned.to_bytes()
    with pytest.warns(onnx_memopt.PlanWarning, match="another file"):
        planned.save(other.with_name("planned.onnx"))
    assert planned.to_bytes() == before
    planned.save(tmp_path / "planned.onnx")
    planned.save(own)
    saved = [other.with_name("planned.onnx"), tmp_path / "planned.onnx", own, other]
    assert list(map(weight_of, saved)) == [1, 1, 1, 2]


@pytest.mark.parametrize("as_proto", [False, True])
@pytest.mark.parametrize(
    "passed_on",
    [lambda p: p, copy.copy, lambda p: pickle.loads(pickle.dumps(p)), onnx_memopt.plan],
)
def test_a_change_of_folder_brings_no_other_weights(
    external_model, tmp_path, monkeypatch, as_proto, passed_on
):
    own, other = external_model("own", 1), external_model("other", 2)
    monkeypatch.chdir(own.parent)
    model = onnx.load("model.onnx", load_external_data=False) if as_proto else "model.onnx"
    planned = onnx_memopt.plan(model)
    monkeypatch.chdir(other.parent)
    passed_on(planned).save(tmp_path / "planned.onnx")
    assert weight_of(tmp_path / "planned.onnx") == 1


def test_a_proto_has_the_weights_that_onnx_would_load(external_model):
    path = external_model("own", 3)
    planned = onnx_memopt.plan(path)
    assert weight_of(planned.to_proto()) == 3
    assert onnx_memopt.verify(planned.to_proto()) == planned
    assert planned.to_proto(load_external_data=False).SerializeToString() == planned.to_bytes()
    path.with_name("model.data").unlink()
    with pytest.warns(onnx_memopt.PlanWarning, match="not loaded"):
        assert planned.to_proto().SerializeToString() == planned.to_bytes()


def test_shrinks_as_the_command_does(models, memopt, plan_of):
    path = models / "small_cnn.onnx"
    summary = memopt("shrink", path, "--max-extra-compute=40", "--json", "-o", "shrunk.onnx").stdout
    shrunk = onnx_memopt.shrink(onnx.load(path), max_extra_compute=40, check=True)
    assert shrunk.data == plan_of("shrunk.onnx")
    details = dict(shrunk.summary["shrink"])
    assert details.pop("measured") and details == json.loads(summary)["shrink"]
    assert shrunk.arena_bytes < onnx_memopt.plan(path).arena_bytes
    assert "</html>" in shrunk.to_html()
    with pytest.raises(CheckFailed):
        onnx_memopt.shrink(path, budget=64)


def test_a_shrunk_model_with_external_data_can_be_saved_twice(memopt, text_model, tmp_path):
    path = text_model("""g (float[1, 64] x) => (float[1, 64] y) {
        wide = MatMul(x, up)
        bent = Relu(wide)
        y = MatMul(bent, down)
    }""")
    model = onnx.load(path)
    for name, shape in (("up", (64, 4096)), ("down", (4096, 64))):
        values = numpy.random.default_rng(0).standard_normal(shape, "float32")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path, save_as_external_data=True, location="weights")
    shrunk = onnx_memopt.shrink(path)
    assert shrunk.arena_bytes < 4 * 4096
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
        shrunk.save(tmp_path / folder / "shrunk.onnx")
        memopt("run", f"{folder}/shrunk.onnx", "--check")


def test_a_notebook_gets_the_report_and_no_markup_from_the_model(dynamic):
    model = onnx.load(dynamic)
    model.graph.input[0].name = model.graph.node[0].input[0] = '"></iframe><img src=x>'
    planned = onnx_memopt.plan(model, dims={"batch": 2})

    def tags(shown):
        found = []
        parser = HTMLParser()
        parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
        parser.feed(shown._repr_html_())
        return found

    ((tag, attributes),) = tags(planned)
    assert (tag, attributes["srcdoc"]) == ("iframe", planned.to_html())
    table = tags(onnx_memopt.read_plan(planned.to_bytes()))
    assert {tag for tag, _ in table} == {"p", "table", "tr", "th", "td"}


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("call", ["plan", "pack"])
def test_other_threads_run_meanwhile(text_model, call):
    nodes = "\n".join(f"t{i + 1} = Relu(t{i})" for i in range(20_000))
    path = text_model(f"g (float[4] t0) => (float[4] t20000) {{ {nodes} }}")
    compiled_call = getattr(onnx_memopt._core, call)
    arguments = {
        "plan": [(bytes(path), None), {}],
        "pack": [hard_buffers(), None, None, 0.3, 1],
    }
    worker = threading.Thread(target=compiled_call, args=arguments[call])
    # With so long an interval, this thread runs only when the worker lets the GIL go.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        assert worker.is_alive()
    finally:
        sys.setswitchinterval(interval)
        worker.join()


def test_pack_takes_tuples_buffers_and_csv(tmp_path):
    rows = [(0, 2, 100), Buffer(1, 3, 50, alignment=64), Buffer(2, 4, 10, offset=7)]
    packing = onnx_memopt.pack(rows)
    assert packing.offsets[1] % 64 == 0 and packing.offsets[2] == 7
    for (a, at_a), (b, at_b) in combinations(zip(packing.buffers, packing.offsets, strict=True), 2):
        if a.lower < b.upper and b.lower < a.upper:
            assert at_a + a.size <= at_b or at_b + b.size <= at_a
    assert packing.arena_bytes == 178

    (tmp_path / "in.csv").write_text("id,lower,upper,size\na,0,2,100\nb,1,3,50\nc,2,4,100\n")
    packing = onnx_memopt.pack(tmp_path / "in.csv")
    assert [buffer.id for buffer in packing.buffers] == ["a", "b", "c"]
    assert (packing.arena_bytes, packing.lower_bound, packing.outcome) == (150, 150, "least")
    with pytest.raises(CheckFailed, match="at least 150"):
        onnx_memopt.pack(tmp_path / "in.csv", capacity=149)
    assert onnx_memopt.pack([]).arena_bytes == 0


@pytest.mark.parametrize(
    "rows",
    [
        [(2, 1, 8)],
        [(0, 1, -8)],
        [(0, 1, 1 << 70)],
        [(0, 1, 1 << 62), (0, 1, 1 << 62)],
        [Buffer(0, 1, 8, alignment=0)],
        [Buffer(0, 1, 8, alignment=8, offset=4)],
        [Buffer(0, 2, 8, offset=0), Buffer(1, 3, 8, offset=4)],
    ],
)
def test_pack_refuses_nonsense(rows):
    with pytest.raises(Error) as caught:
        onnx_memopt.pack(rows)
    assert not isinstance(caught.value, CheckFailed)


@pytest.mark.parametrize("function", ["pack", "plan", "shrink"])
def test_ctrl_c_ends_a_search(function, tangle, tmp_path):
    subject = hard_buffers() if function == "pack" else str(tangle)
    code = f"""
import os, signal, threading, onnx_memopt
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    onnx_memopt.{function}({subject!r}, effort=1_000_000)
    print("finished")
except KeyboardInterrupt:
    print(onnx_memopt.pack([(0, 1, 8)]).arena_bytes)
"""
    assert run_python("-c", code, cwd=tmp_path, timeout=120).stdout == "8\n"


def test_the_command_comes_with_it(dynamic, tmp_path):
    planned = run_python(
        "-m", "onnx_memopt", "plan", dynamic, "--dim=batch=2", "--json", cwd=tmp_path
    )
    assert json.loads(planned.stdout)["arena_bytes"] == 256
    assert run_python("-m", "onnx_memopt", "plan", dynamic, cwd=tmp_path).returncode == 2
    version = run_python("-m", "onnx_memopt", "--version", cwd=tmp_path).stdout
    assert version.strip() == onnx_memopt.__version__


def test_it_imports_neither_onnx_nor_numpy(tmp_path):
    code = "import sys, onnx_memopt; print('onnx' in sys.modules, 'numpy' in sys.modules)"
    assert run_python("-c", code, cwd=tmp_path).stdout == "False False\n"


def test_errors_have_a_code_and_name_their_options(models, text_model, tmp_path):
    def failure(model, **options):
        with pytest.raises(Error) as caught:
            onnx_memopt.plan(model, **options)
        return caught.value.code, caught.value.options

    assert failure(models / "attention_block.onnx") == ("option", ("dims",))
    assert failure(models / "small_cnn.onnx", timeout=-1) == ("option", ("timeout",))
    assert failure(models / "small_cnn.onnx", budget=1)[0] == "check"
    assert failure(tmp_path / "absent.onnx") == ("system", ())
    unbounded = text_model(
        "g (int64 n) => (y) <int64 a = {0}, int64 b = {1}> { y = Range(a, n, b) }"
    )
    assert failure(unbounded, budget="1GiB") == ("check", ("bounds",))
    assert failure(b"not a model") == ("input", ())


def test_typed_values_and_their_text_give_one_plan(models):
    model = models / "attention_block.onnx"
    typed = onnx_memopt.plan(
        model,
        dims={"batch": numpy.int64(2), "sequence": range(8, 70, 8)},
        reuse=["view"],
        budget=1e9,
    )
    text = onnx_memopt.plan(model, dims={"batch": "2", "sequence": "8..64:8"}, reuse="view")
    assert typed.to_json() == text.to_json()
    for bad in ({"dims": {"batch": 1.5}}, {"dims": {"batch": (1, 2, 3)}}, {"effort": 2**40}):
        with pytest.raises(Error, match="cannot be"):
            onnx_memopt.plan(model, **bad)
