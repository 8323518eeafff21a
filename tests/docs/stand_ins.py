"""Small models for the commands that name a model of the reader's own."""

import onnx

HEADER = '<ir_version: 10, opset_import: ["": 21]>'
PAST = "float[batch_size,2,past_sequence_length,2]"
MODELS = {
    # A decoder with the names that Optimum exports.
    "model.onnx": f"""g (int64[batch_size,sequence_length] input_ids,
        {PAST} "past_key_values.0.key")
        => (float[batch_size,sequence_length,2] logits, float[batch_size,2,?,2] "present.0.key")
        <float[2,4] table = {{1, 0, 2, -1, 0, 1, -2, 1}}, float[4,2] w = {{1, 0, 0, 1, 2, 1, 1, 2}},
         int64[4] heads = {{0, 0, 2, 2}}, int64[3] flat = {{0, 0, 4}}> {{
        x = Gather(table, input_ids)  split = Reshape(x, heads)
        q = Transpose<perm = [0, 2, 1, 3]>(split)
        "present.0.key" = Concat<axis = 2>("past_key_values.0.key", q)
        k = Transpose<perm = [0, 1, 3, 2]>("present.0.key")  s = MatMul(q, k)  p = Softmax(s)
        o = MatMul(p, "present.0.key")  t = Transpose<perm = [0, 2, 1, 3]>(o)
        h = Reshape(t, flat)  logits = MatMul(h, w) }}""",
    "encoder.onnx": """g (float[8] x) => (float[8] last_hidden_state) {
        last_hidden_state = Tanh(x) }""",
    "decoder.onnx": """g (float[8] encoder_hidden_states) => (float[8] y) {
        y = Neg(encoder_hidden_states) }""",
}


def write_stand_ins(folder):
    for name, text in MODELS.items():
        onnx.save(onnx.parser.parse_model(HEADER + text), folder / name)
    (folder / "smollm2").mkdir()
    (folder / "smollm2/model.onnx").symlink_to(folder / "model.onnx")
