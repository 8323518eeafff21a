"""One plan serves many lengths of a cache, and a long prompt is split by the session."""

import random

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from session_kit import assert_close, noise, options, save_with_weights, within
from toy_decoders import ATTENTION, VOCABULARY, decoder

import onnx_memopt

GROWING = """g (float[1,2,past,4] old, float[1,2,1,4] new) => (float[1,2,?,4] all, float[] y) {{
    all = Concat<axis = 2>(old, new)   length = Shape<start = 2, end = 3>(all)
    zero = Constant<value_ints = [0]>()   one = Constant<value_ints = [1]>()
    two = Constant<value_ints = [2]>()   forty = Constant<value_ints = [40]>()
    {} }}"""
# Some of these are no linear function of the length, and must be planned anew each time.
USES_OF_THE_LENGTH = {
    "as a number": "n = Cast<to = 1>(length)   y = Div(all, n)",
    "backwards": "left = Sub(forty, length)   n = Cast<to = 1>(left)   y = Mul(new, n)",
    "the last row": "start = Sub(length, one)   y = Slice(all, start, length, two)",
    "a window": "start = Neg(forty)   y = Slice(all, start, length, two)",
    "a clamp": "most = Min(length, forty)   n = Cast<to = 1>(most)   y = Mul(all, n)",
    "a half": "half = Div(length, two)   y = Slice(all, zero, half, two)",
    "a square": """t = Transpose<perm = [0, 1, 3, 2]>(all)   s = MatMul(all, t)
        y = Flatten<axis = 0>(s)""",
    "a comparison": "late = Greater(length, forty)   n = Neg(all)   y = Where(late, all, n)",
    "positions": """end = Squeeze(length)   first = Squeeze(zero)   step = Squeeze(one)
        at = Range(first, end, step)   back = Sub(end, at)   rows = Sub(back, step)
        y = Gather<axis = 2>(all, rows)""",
}


@pytest.mark.parametrize("use", USES_OF_THE_LENGTH)
def test_each_length_gives_stock_results(use, text_model):
    path = text_model(GROWING.format(USES_OF_THE_LENGTH[use]))
    ours = onnx_memopt.InferenceSession(path, options(), memory="16MiB")
    stock = ort.InferenceSession(path, options())
    rows = noise(1, 2, 150, 4)
    for length in [*range(1, 140), *range(139, 0, -7)]:
        feeds = {"old": rows[:, :, :length].copy(), "new": rows[:, :, length : length + 1].copy()}
        assert_close(ours.run(None, feeds), stock.run(None, feeds))


@pytest.mark.parametrize("memory", [None, "8MiB"])
@pytest.mark.parametrize("kind", ATTENTION)
def test_a_long_conversation_gives_stock_logits(kind, memory):
    model = decoder(kind).SerializeToString()
    ours = onnx_memopt.InferenceSession(model, options(), memory=memory, state={"old_*": "all_*"})
    stock = ort.InferenceSession(model, options())
    keys = values = np.zeros((1, 2, 0, 16), "float32")
    choose = random.Random(0)
    for count in [3, *[1] * 140, 2, 2, 2, 9, *[1] * 10]:
        ids = np.array([choose.choices(range(VOCABULARY), k=count)])
        logits, keys, values = stock.run(None, {"ids": ids, "old_k": keys, "old_v": values})
        assert_close(ours.run(None, {"ids": ids})[0], logits)
    assert_close(ours.get_state("old_k"), keys)


def test_the_error_names_the_dimension_of_a_cache_without_end():
    model = decoder("group_query").SerializeToString()
    session = onnx_memopt.InferenceSession(
        model, options(), memory="4MiB", state={"old_*": "all_*"}
    )
    with pytest.raises(onnx_memopt.CheckFailed, match="grows along 'past', which has no end"):
        for _ in range(1000):
            session.run(None, {"ids": np.ones((1, 32), "int64")})
    session.reset_state()
    session.run(None, {"ids": [[1]]})


def attention(text_model, window):
    path = text_model(f"""g (float[1,n,128] qkv, float[1,2,past,16] old_k, float[1,2,past,16] old_v,
        int32[1] last, int32 total) => (float[1,n,64] y, float[1,2,?,16] k, float[1,2,?,16] v) {{
        y, k, v = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1,
            local_window_size = {window}>(qkv, , , old_k, old_v, last, total, cosines, sines) }}""")
    angles = noise(4000, 8)
    return save_with_weights(path, cosines=np.cos(angles), sines=np.sin(angles))


def prompt(tokens, past, last=None):
    cache = noise(1, 2, past, 16)
    return {
        "qkv": noise(1, tokens, 128),
        "old_k": cache,
        "old_v": -cache,
        "last": np.int32([past + tokens - 1 if last is None else last]),
        "total": np.array(past + tokens, "int32"),
    }


@pytest.mark.parametrize(("past", "window"), [(0, -1), (300, -1), (7, 100)])
def test_a_long_prompt_takes_no_memory_for_all_its_scores(past, window, text_model, child):
    model = onnx.load(attention(text_model, window))
    peak, was_refused = child(model, prompt(2001, past), within(12))
    assert not was_refused
    assert peak <= 12  # The scores alone would take 61 MiB.


def test_a_padded_prompt_is_not_split(text_model):
    path = attention(text_model, -1)
    feeds = prompt(900, 0, last=499)
    found = onnx_memopt.InferenceSession(path, options(), memory="64MiB").run(None, feeds)
    expected = ort.InferenceSession(path, options()).run(None, feeds)
    assert_close(found[0][:, :500], expected[0][:, :500])
    with pytest.raises(onnx_memopt.CheckFailed):
        onnx_memopt.InferenceSession(path, options(), memory="10MiB").run(None, feeds)
