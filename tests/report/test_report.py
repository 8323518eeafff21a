"""The HTML report, in a real browser. ONNX_MEMOPT_BROWSER names it, and makes it required."""

import html
import json

import onnx
import pytest
from browser import PROGRAM, Browser
from onnx import TensorProto, helper

HOSTILE = [
    "</script><script>window.hacked=1</script>",
    "<img src=x onerror=window.hacked=1>",
    "<!--<script>",
    "\"'`${window.hacked=1}\\",
    "{{data}} @page.css@ &amp; ]]>",
    "__proto__",
    "line\nbreak\u2028\u202e\0名前🙂",
]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if PROGRAM is None:
        pytest.skip("the report's browser tests need Chromium, and none is installed")
    started = Browser(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture
def show(browser, memopt, plan_of, tmp_path):
    """Opens a model's report, and returns its plan. The page may fetch nothing, and not fail."""

    def open_report(model, *flags):
        memopt("plan", model, "-o", "planned.onnx", *flags)
        memopt("report", "planned.onnx", "-o", "report.html")
        browser.open(tmp_path / "report.html")
        return plan_of("planned.onnx")

    yield open_report
    assert browser.heard("Runtime.exceptionThrown") == []
    assert [
        log for log in browser.heard("Log.entryAdded") if log["entry"]["level"] == "error"
    ] == []
    addresses = [event["request"]["url"] for event in browser.heard("Network.requestWillBeSent")]
    assert [address for address in addresses if not address.endswith(".html")] == []


def point_at(browser, step, address):
    return browser.value(f"""{{
        const box = map.element.getBoundingClientRect();
        [box.x + map.x({step}), box.y + map.y({address})] }}""")


def listed(browser):
    return browser.texts("#list button > :first-child")


def save_fan(path, names):
    """Each name is a tensor, and all are live at the last node."""
    nodes = [helper.make_node("Tile", ["x", "twice"], [name], name=name) for name in names]
    nodes.append(helper.make_node("Sum", names, ["y"]))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [names[0]])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    twice = helper.make_tensor("twice", TensorProto.INT64, [1], [2])
    graph = helper.make_graph(nodes, names[0], [x], [y], [twice])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


def test_says_what_the_summary_says(show, browser, models, memopt):
    plan = show(models / "small_cnn.onnx")
    peak = json.loads(memopt("show", "planned.onnx", "--json").stdout)["peak"]
    assert f"{plan['arena_bytes']:,} bytes" in browser.texts("#figures small")
    assert {tensor["name"] for tensor in peak["tensors"]} <= set(listed(browser))
    assert peak["where"] in browser.texts("#list-note")[0]
    assert browser.value("Math.max(...plan.live)") == plan["lower_bound"]
    assert "onnx-memopt shrink" in browser.texts("#advice code")


JOINED = """g (float[1,64] x) => (float[1,1] y) {
    a = Gelu(x)  b = Gelu(x)  joined = Concat<axis = 1>(a, b)  y = ReduceMax(joined) }"""
BRANCHES = """g (float[16] x) => (float[1] y) <int64[1] n = {64}> {
    wide_a = Tile(x, n)  wide_b = Tile(x, n)
    a = ReduceSum(wide_a)  b = ReduceMax(wide_b)  y = Add(a, b) }"""


@pytest.mark.parametrize(
    ("text", "flag", "remedy"),
    [(JOINED, "--reuse=none", "Allow more reuse"), (BRANCHES, "--no-reorder", "choose the order")],
    ids=["reuse", "order"],
)
def test_says_which_flag_costs_bytes(show, browser, text_model, text, flag, remedy):
    held_back = show(text_model(text), flag)
    assert remedy in browser.texts("#advice")[0]
    assert show(text_model(text))["arena_bytes"] < held_back["arena_bytes"]
    assert remedy not in browser.texts("#advice")[0]


def test_offers_no_command_that_cannot_help(show, browser, models, text_model, tmp_path):
    for name in ("training_step.onnx", "recurrent_loop.onnx"):
        show(models / name)
        assert "shrink" not in browser.texts("#advice")[0]
    show(text_model(JOINED), "--target=cautious")
    assert "--reuse" not in browser.texts("#advice")[0]
    memories = [{"name": "sram", "capacity": "128KiB", "cost": 1}, {"name": "dram", "cost": 9}]
    (tmp_path / "two.json").write_text(json.dumps({"memories": memories}))
    plan = show(models / "small_cnn.onnx", "--target=two.json")
    assert plan["arena_bytes"] > plan["lower_bound"]
    assert "packing" not in " ".join(browser.texts("#advice b"))


def test_draws_and_describes_a_tensor_where_the_plan_puts_it(show, browser, text_model):
    model = text_model("""g (float[64] x) => (float[64] y) {
        a = Relu(x)
        b = Relu(a)
        y = Relu(b)
    }""")
    plan = show(model, "--strategy=naive")
    (b,) = (tensor for tensor in plan["tensors"] if tensor["name"] == "b")
    address = b["offset"] + 100

    def opacity(step):
        where = f"map.x({step}), map.y({address})"
        return browser.value(f"map.pen.getImageData({where}, 1, 1).data[3]")

    # Step 0 is the input's, so `b` is made at 2 and last read at 3.
    assert [opacity(step + 0.25) for step in range(5)] == [0, 0, 255, 255, 0]
    browser.mouse("mouseMoved", point_at(browser, 2.25, address))
    assert browser.texts("#tooltip:not([hidden]) b") == ["b"]
    assert {"256 B (256 bytes)", "float[64]"} <= set(browser.texts("#tooltip dd"))
    empty = point_at(browser, 0.5, address)
    browser.drag(empty, empty)
    assert listed(browser) == ["x"]


def test_zooms_pans_and_searches(show, browser, models):
    plan = show(models / "small_cnn.onnx")
    whole = browser.value("state.steps")
    middle = point_at(browser, whole[1] / 2, 1000)
    browser.mouse("mouseWheel", middle, deltaX=0, deltaY=-400)
    low, high = browser.value("state.steps")
    assert whole[0] < low < high < whole[1]
    browser.drag(middle, [middle[0] - 50, middle[1]])
    assert browser.value("state.steps")[0] > low
    browser.press("0")
    assert browser.value("state.steps") == whole

    name = plan["tensors"][-2]["name"]
    browser.press("/")
    browser.type(name.upper())
    assert name in listed(browser)
    assert len(listed(browser)) < len(plan["tensors"])
    browser.click("#list button")
    assert browser.value("state.steps") != whole
    browser.click("#advice button")
    assert browser.value("state.marked.size") > 0


def test_hostile_names_stay_text(show, browser, tmp_path):
    save_fan(tmp_path / "hostile.onnx", HOSTILE)
    show("hostile.onnx", f"--dim={HOSTILE[0]}=64")
    for position, name in enumerate(listed(browser)):
        browser.mouse("mouseMoved", [0, 0])
        browser.value(f"""document.querySelectorAll('#list button')[{position}]
                          .dispatchEvent(new PointerEvent('pointermove'))""")
        assert browser.texts("#tooltip b") == [name]
    assert set(HOSTILE) <= set(listed(browser))
    assert HOSTILE[0] in browser.texts("#facts")[0]
    browser.click("#search")
    browser.type("<img")
    assert HOSTILE[1] in listed(browser)
    assert browser.value("[window.hacked ?? 0, document.images.length]") == [0, 0]
    assert browser.value("document.scripts.length") == 2


def test_ten_thousand_tensors_add_few_elements(show, browser, tmp_path):
    save_fan(tmp_path / "large.onnx", [f"t{index}" for index in range(10_000)])
    show("large.onnx", "--dim=t0=16", "--effort=0")
    assert browser.value("tensors.length") == 10_002
    assert browser.value("document.querySelectorAll('*').length") < 1500
    browser.click("#search")
    browser.type("t9999")
    assert "t9999" in listed(browser)


@pytest.mark.parametrize(
    "text",
    [
        "g (float[0] x) => (float[0] y) { y = Relu(x) }",
        "g (float[4] x) => (float[4] x) {}",
        "g (string[4] x) => (string[4] y) { y = Identity(x) }",
        "g (float[1000000000,100000000] x) => (float[?,?] y) { y = Transpose(x) }",
        """g (bool c, float[4] x) => (float[4] y) {
            y = If(c) <then_branch = t () => (float[4] r) { r = Relu(x) },
                       else_branch = e () => (float[4] r) { r = Neg(x) }>
        }""",
    ],
)
def test_odd_plans_are_drawn(show, browser, text_model, text):
    plan = show(text_model(text))
    for button in ("#zoom-in", "#zoom-peak", "#zoom-all"):
        browser.click(button)
    assert len(browser.texts("#unplanned li")) == len(plan["unplanned"])
    assert not any(
        word in browser.value("document.body.innerText") for word in ("NaN", "undefined")
    )


def test_runs_in_a_notebooks_frame(show, browser, models, tmp_path):
    show(models / "small_cnn.onnx")
    page = (tmp_path / "report.html").read_text()
    page += "<script>parent.postMessage(byId('list').children.length, '*')</script>"
    (tmp_path / "notebook.html").write_text(
        "<script>const rows = new Promise((done) => onmessage = (m) => done(m.data))</script>"
        f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(page)}"></iframe>'
    )
    browser.open(tmp_path / "notebook.html")
    assert browser.value("rows") > 0


def test_refuses_a_model_without_a_plan_and_spares_its_input(memopt, models, tmp_path):
    assert "plan" in memopt("report", models / "small_cnn.onnx", "-o", "r.html", status=2).stderr
    assert not (tmp_path / "r.html").exists()
    memopt("plan", models / "small_cnn.onnx", "-o", "planned.onnx")
    memopt("report", "planned.onnx", "-o", "./planned.onnx", status=2)
    memopt("verify", "planned.onnx")


def test_shows_a_targets_scratch_and_memories(show, browser, models, tmp_path):
    target = {
        "format": 1,
        "memories": [
            {"name": "fast", "capacity": "100KiB", "cost": 1},
            {"name": "slow", "cost": 9},
        ],
        "kernels": {"Conv": {"scratch": 4096}},
    }
    (tmp_path / "target.json").write_text(json.dumps(target))
    plan = show(models / "small_cnn.onnx", "--target=target.json")
    browser.click("#search")
    browser.type("scratch of")
    assert len(listed(browser)) == len(plan["scratch"]) > 0
    first = plan["scratch"][0]
    browser.mouse("mouseMoved", point_at(browser, first["node"] + 1.5, first["offset"] + 2048))
    assert browser.texts("#tooltip b")[0].startswith(f"scratch of node {first['node']} ")
    memory = plan["memories"][first.get("memory", 0)]
    place = f"{memory['name']}, at {first['offset'] - memory['base']:,}"
    assert place in browser.texts("#tooltip dd")
