import json
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

SAMPLES = Path(__file__).parent / "samples"
DIMS = ["--dim", "batch=2", "--dim", "sequence=9"]
BRANCHES = """g (float[16] x) => (float[1] y) <int64[1] n = {64}> {
  wide_a = Tile(x, n)  wide_b = Tile(x, n)
  a = ReduceSum(wide_a)  b = ReduceMax(wide_b)  y = Add(a, b) }"""


def outputs_of(path):
    session = onnxruntime.InferenceSession(path)
    random = np.random.default_rng(0)
    sizes = {"batch": 2, "sequence": 9}
    feeds = {
        value.name: random.random([sizes.get(dim, dim) for dim in value.shape], np.float32)
        for value in session.get_inputs()
    }
    return session.run(None, feeds)


@pytest.mark.parametrize(
    "name", ["small_cnn", "attention_block", "recurrent_loop", "training_step"]
)
def test_a_planned_model_verifies_and_gives_the_same_outputs(
    memopt, models, plan_of, tmp_path, name
):
    source = models / f"{name}.onnx"
    memopt("plan", source, "-o", "out.onnx", *(DIMS if name == "attention_block" else []))
    assert memopt("verify", "out.onnx").stdout.startswith("ok")
    assert plan_of("out.onnx")["unplanned"] == []
    np.testing.assert_equal(outputs_of(tmp_path / "out.onnx"), outputs_of(source))


def test_only_the_plan_and_the_order_change(memopt, text_model, tmp_path):
    model = onnx.load(text_model(BRANCHES))
    model.metadata_props.add(key="author", value="kept")
    unknown_field = b"\xf8\x3e\x07"
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString() + unknown_field)
    memopt("plan", "model.onnx", "-o", "model.onnx")
    once = (tmp_path / "model.onnx").read_bytes()
    memopt("plan", "model.onnx", "-o", "model.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == once
    assert unknown_field in once
    planned = onnx.load_from_string(once)
    assert [entry.key for entry in planned.metadata_props] == ["author", "onnx_memopt.plan"]
    assert [node.op_type for node in planned.graph.node][:3:2] == ["Tile", "Tile"]
    assert (planned.ir_version, planned.opset_import) == (model.ir_version, model.opset_import)


def test_without_an_output_nothing_is_written(memopt, models, tmp_path):
    text = memopt("plan", models / "small_cnn.onnx").stdout
    summary = json.loads(memopt("plan", models / "small_cnn.onnx", "--json").stdout)
    assert list(tmp_path.iterdir()) == []
    assert summary["arena_bytes"] == summary["lower_bound"] == 4 * 16 * (64 * 64 + 32 * 32)
    assert summary["peak"]["op_type"] == "MaxPool"
    for key in ("arena_bytes", "no_reuse_bytes", "weight_bytes", "storage_bytes"):
        assert f" {summary[key]} bytes" in text


def test_show_lists_steps_and_reuse(memopt, models):
    memopt("plan", models / "small_cnn.onnx", "-o", "out.onnx")
    lines = memopt("show", "out.onnx", "--steps", "--reuse").stdout.splitlines()
    assert ["2", "327680", "MaxPool", "pooled", "<-", "peak"] in [line.split() for line in lines]
    assert any("'stem_relu' takes" in line and "from 'stem' (inplace" in line for line in lines)


def test_a_missed_budget_names_the_peak_and_writes_nothing(memopt, models, tmp_path):
    model = models / "small_cnn.onnx"
    assert "MaxPool" in memopt("plan", model, "--budget", "319KiB", "-o", "a", status=1).stderr
    memopt("plan", model, "--budget", "320KiB", "-o", "b")
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_external_weights_follow_the_model_or_may_be_absent(memopt, models, tmp_path):
    for folder in ("from", "to"):
        (tmp_path / folder).mkdir()
    source = tmp_path / "from/model.onnx"
    onnx.save(
        onnx.load(models / "small_cnn.onnx"), source, save_as_external_data=True, location="w"
    )
    (tmp_path / "to/w").write_text("someone else's")
    memopt("plan", source, "-o", "to/model.onnx")
    np.testing.assert_equal(outputs_of(tmp_path / "to/model.onnx"), outputs_of(source))
    assert (tmp_path / "to/w").read_text() == "someone else's"
    (tmp_path / "from/w").unlink()
    memopt("plan", source, "-o", "from/out.onnx")
    memopt("verify", "from/out.onnx")


def test_an_edit_makes_the_plan_stale_but_new_weights_do_not(memopt, models, tmp_path):
    memopt("plan", models / "small_cnn.onnx", "-o", "out.onnx")
    model = onnx.load(tmp_path / "out.onnx")
    weight = model.graph.initializer[0]
    weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) + 1, weight.name))
    onnx.save(model, tmp_path / "out.onnx")
    memopt("verify", "out.onnx")
    model.graph.node[1].op_type = "Tanh"
    onnx.save(model, tmp_path / "out.onnx")
    assert "stale" in memopt("verify", "out.onnx", status=1).stderr


def test_a_training_step_updates_its_weights_where_they_lie(memopt, models, plan_of):
    memopt("plan", models / "training_step.onnx", "-o", "out.onnx")
    plan = plan_of("out.onnx")
    offsets = {tensor["name"]: tensor["offset"] for tensor in plan["training"]["tensors"]}
    assert len(plan["state"]) == 2
    assert all(offsets[pair["input"]] == offsets[pair["output"]] for pair in plan["state"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "folder"),
        (["absent.onnx"], "No such file"),
        (["cut.onnx"], "cut.onnx"),
        (["empty.onnx"], "empty"),
        (["model.onnx"], "--dim batch="),
        (["model.onnx", "--dim", "bacth=1", "--dim", "sequence=1"], "did you mean 'batch'"),
        (["model.onnx", *DIMS, "--alignment", "48"], "power of two"),
        (["model.onnx", *DIMS, "--keep", "residaul"], "did you mean 'residual'"),
        (["model.onnx", *DIMS, "--reuse", "views"], "'views'"),
        (["model.onnx", *DIMS, "--budget", "much"], "not a size"),
        (["model.onnx", *DIMS, "--pin", "x=sram"], "--target"),
    ],
)
def test_bad_input_is_refused_by_name(memopt, models, tmp_path, arguments, message):
    shutil.copy(models / "attention_block.onnx", tmp_path / "model.onnx")
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "model.onnx").read_bytes()[:5000])
    (tmp_path / "empty.onnx").touch()
    result = memopt("plan", *arguments, "-o", "out.onnx", status=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert not (tmp_path / "out.onnx").exists()


def test_a_failed_write_leaves_the_old_file(memopt, models, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    shutil.copy(models / "small_cnn.onnx", tmp_path / "model.onnx")
    memopt("plan", "model.onnx", "-o", "model.onnx", status=2, preexec_fn=limit_file_size)
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert (tmp_path / "model.onnx").read_bytes() == (models / "small_cnn.onnx").read_bytes()
    assert "No space left" in memopt("plan", "model.onnx", "-o", "/dev/full", status=2).stderr


def test_names_cannot_drive_the_terminal(memopt, text_model, tmp_path):
    model = onnx.load(text_model("g (float[4] x) => (float[4] y) { a = Relu(x) y = Relu(a) }"))
    model.graph.node[0].name = model.graph.node[0].output[0] = "\x1b[2J\na"
    model.graph.node[1].input[0] = "\x1b[2J\na"
    onnx.save(model, tmp_path / "model.onnx")
    printed = memopt("plan", "model.onnx", "-o", "out.onnx").stdout
    printed += memopt("show", "out.onnx", "--steps", "--reuse").stdout
    assert "[2J" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize("name", ["format_1", "format_1_target", "format_1_training"])
def test_stored_plans_still_open(memopt, plan_of, name):
    """The samples were written by the first release, and must never be made again."""
    summary = json.loads(memopt("show", SAMPLES / f"{name}.onnx", "--json").stdout)
    plan = plan_of(SAMPLES / f"{name}.onnx")
    assert summary["arena_bytes"] == plan["arena_bytes"]
    assert summary["tensors"] == len(plan["tensors"] + plan.get("training", {}).get("tensors", []))


@pytest.mark.parametrize("flags", [[], ["--no-reorder"], ["--target", "npu"]])
def test_a_timeout_ends_every_search(memopt, tangle, flags):
    endless = ["--effort", 1_000_000, "--timeout", 0.1]
    memopt("plan", tangle, "-o", "planned.onnx", *endless, *flags, timeout=60)
    memopt("verify", "planned.onnx")
