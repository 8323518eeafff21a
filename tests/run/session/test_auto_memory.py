"""`memory="auto"`, wherever a limit can be given. Lambda's variable makes the machine small."""

import json
import sys

import onnx
import onnxruntime as ort
import open_models
import pytest
from resident import status
from session_kit import MIB, assert_like_stock, child_environment, noise, options
from shrink_graphs import Graph

import onnx_memopt

SIZE = "AWS_LAMBDA_FUNCTION_MEMORY_SIZE"


@pytest.fixture
def model(tmp_path):
    onnx.save(open_models.perceptron(256, 3), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def limit_of_last():
    return onnx_memopt.session_reports()[-1]["limit"]


def test_sessions_share_one_limit_until_the_last_has_ended(model, monkeypatch):
    monkeypatch.setenv(SIZE, "2000")
    first = onnx_memopt.InferenceSession(model, memory="auto")
    limit = limit_of_last()
    assert 0 < limit < 1500 * MIB
    assert_like_stock(first, model, {"x": noise(3, 256)})
    monkeypatch.setenv(SIZE, "1")
    second = onnx_memopt.InferenceSession(model, memory="auto")
    assert limit_of_last() == limit
    assert onnx_memopt.session_reports()[-1]["loaded_from"] == "the cache"
    del first, second
    with pytest.raises(onnx_memopt.CheckFailed, match="auto leaves no room"):
        onnx_memopt.InferenceSession(model, memory="auto")


def test_a_first_load_that_the_machine_cannot_hold_is_refused(memopt, tmp_path, monkeypatch):
    # Only ONNX Runtime can fold this weight of 32 MiB.
    g = Graph(opset=17)
    path = tmp_path / "m.onnx"
    onnx.save(g.model(g.MatMul(g.input(["n", 2048]), g.Neg(g.weight(2048, 4096)))), path)

    def load():
        monkeypatch.setenv(SIZE, str(int(status("VmRSS")) + 64))
        return onnx_memopt.InferenceSession(path, memory="auto")

    with pytest.raises(onnx_memopt.CheckFailed, match=r"first load takes about 96.*cache --add"):
        load()
    memopt("cache", "--add", path)
    session = load()
    assert_like_stock(session, path, {"x": noise(1, 2048)})
    with pytest.raises(onnx_memopt.CheckFailed, match='the limit that "auto" found'):
        session.run(None, {"x": noise(4000, 2048)})


def test_a_misspelt_word_is_answered_with_the_right_ones(model):
    with pytest.raises(onnx_memopt.Error, match="'Auto'; it takes auto, least or a size"):
        onnx_memopt.InferenceSession(model, memory="Auto")


def test_a_prepared_file_asks_the_machine_that_loads_it(model, memopt, tmp_path, monkeypatch):
    assert "from the machine" in memopt("prepare", model, "-o", "r.onnx", "--memory=auto").stdout
    memopt("prepare", model, "-o", "fixed.onnx", "--memory=8MiB")
    monkeypatch.setenv(SIZE, "1")
    for name, memory in (("r.onnx", None), ("fixed.onnx", "auto")):
        with pytest.raises(onnx_memopt.CheckFailed, match="auto leaves no room"):
            onnx_memopt.InferenceSession(tmp_path / name, memory=memory)
    onnx_memopt.InferenceSession(tmp_path / "r.onnx", memory="8MiB")
    assert limit_of_last() == 8 * MIB


def test_the_operator_library_takes_it(model, memopt, tmp_path, monkeypatch):
    memopt("prepare", model, "--operator", "--memory=8MiB", "-o", "one.onnx")
    given = options(**{"onnx_memopt.memory": "auto"})
    given.register_custom_ops_library(onnx_memopt.operator_library())
    assert_like_stock(
        ort.InferenceSession(tmp_path / "one.onnx", given), model, {"x": noise(9000, 256)}
    )
    monkeypatch.setenv(SIZE, "1")
    with pytest.raises(Exception, match="auto leaves no room"):
        ort.InferenceSession(tmp_path / "one.onnx", given)


def test_exec_measures_when_the_first_session_loads(model, memopt):
    script = f"""if True:
        import json, os, onnxruntime, onnx_memopt
        os.environ["{SIZE}"] = "500"
        session = onnxruntime.InferenceSession("m.onnx")
        print(json.dumps(onnx_memopt.session_reports()[0]["limit"]))"""
    command = ["exec", "--memory=auto", "--", sys.executable, "-c", script]
    assert 100 * MIB < json.loads(memopt(*command, env=child_environment()).stdout) < 375 * MIB
