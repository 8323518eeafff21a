import json
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((ROOT / "schemas/target.schema.json").read_text())
SAMPLE = Path(__file__).parent / "samples/format_1.target.json"


@pytest.mark.parametrize(
    "path", [*sorted(ROOT.glob("targets/*.json")), SAMPLE], ids=lambda p: p.stem
)
def test_each_target_fits_the_schema_and_is_recorded(memopt, models, plan_of, path):
    target = json.loads(path.read_text())
    jsonschema.validate(target, SCHEMA)
    memopt("plan", models / "small_cnn.onnx", "--target", path, "-o", "out.onnx")
    jsonschema.validate(plan_of("out.onnx")["target"], SCHEMA)
    assert f"Target '{target['name']}'" in memopt("show", "out.onnx").stdout


@pytest.mark.parametrize(
    "target",
    [{"kernel": {}}, {"fuse": [["Conv"]]}, {"memories": [{"name": "a"}, {"name": "b"}]}],
)
def test_the_schema_and_the_program_refuse_alike(memopt, models, tmp_path, target):
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(target)
    (tmp_path / "chip.json").write_text(json.dumps(target))
    result = memopt("plan", models / "small_cnn.onnx", "--target", "chip.json", status=2)
    assert f"chip.json: {next(iter(target))}" in result.stderr


def test_a_file_from_windows_reads_the_same(memopt, models, tmp_path):
    text = (ROOT / "targets/npu.json").read_text()
    (tmp_path / "chip.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    for target, output in (("chip.json", "a"), ("npu", "b")):
        memopt("plan", models / "small_cnn.onnx", "--target", target, "-o", output)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert "Read counts" in memopt("show", "a").stdout


def test_verify_can_hold_a_plan_to_another_target(memopt, models):
    memopt("plan", models / "small_cnn.onnx", "-o", "bold.onnx")
    memopt("plan", models / "small_cnn.onnx", "--target", "cautious", "-o", "safe.onnx")
    memopt("verify", "safe.onnx", "--target", "cautious")
    assert "unsafe on" in memopt("verify", "bold.onnx", "--target", "cautious", status=1).stderr


@pytest.mark.parametrize("names", [["sram"], ["sram", "psram"]])
def test_what_does_not_fit_is_not_written(memopt, models, tmp_path, names):
    memories = [{"name": name, "capacity": "100KiB", "cost": 1} for name in names]
    (tmp_path / "chip.json").write_text(json.dumps({"memories": memories}))
    result = memopt("plan", models / "small_cnn.onnx", "--target", "chip.json", "-o", "a", status=1)
    assert "102400" in result.stderr
    assert not (tmp_path / "a").exists()
