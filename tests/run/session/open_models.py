"""Networks with dynamic axes, in the forms that exporters give real ones."""

import numpy as np
import onnx
from shrink_graphs import Graph


def encoder(seed=0, width=32, layers=2, causal=False):
    g = Graph(seed, opset=17)
    ids = g.input(["batch", "tokens"], "ids", "int64")
    x = g.Gather(g.weight(300, width), ids)
    for _ in range(layers):
        q, k, v = (
            g.Transpose(g.Reshape(g.dense(x, width, width), [0, 0, 4, width // 4]), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = g.Mul(g.MatMul(q, k), 0.2)
        if causal:
            at = g.Range(0, g.Gather(g.Shape(ids), 1), 1)
            scores = g.Where(g.GreaterOrEqual(g.Unsqueeze(at, [1]), at), scores, -1e4)
        mixed = g.Transpose(g.MatMul(g.Softmax(scores), v), perm=[0, 2, 1, 3])
        x = g.Add(x, g.dense(g.Reshape(mixed, [0, 0, width]), width, width))
        x = g.LayerNormalization(x, g.weight(width))
        x = g.Add(x, g.dense(g.Relu(g.dense(x, width, 4 * width)), 4 * width, width))
    return g.model(g.ReduceMean(x, axes=[1]))


def image_network(seed=0, channels=16, steps=("residual", "residual")):
    g = Graph(seed, opset=17)

    def conv(x, before=channels, after=channels, **attributes):
        return g.conv(x, before, after, 3, pads=[1] * 4, **attributes)

    def group_norm(x):
        grouped = g.InstanceNormalization(g.Reshape(x, [0, 4, -1]), *g.weight(2, 4))
        return g.Mul(g.Reshape(grouped, g.Shape(x)), g.weight(channels, 1, 1))

    def quantized(x):
        codes, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
        return g.DequantizeLinear(codes, scale, zero)

    def down_and_up(x):
        low = g.Tanh(conv(g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])))
        return g.Resize(low, "", np.float32([1, 1, 2, 2]))

    blocks = {
        "residual": lambda x: g.Add(x, conv(g.Relu(conv(x)))),
        "group_norm": lambda x: g.Add(x, conv(group_norm(x))),
        "excite": lambda x: g.Mul(x, g.Sigmoid(g.conv(g.GlobalAveragePool(x), channels, channels))),
        "peak": lambda x: g.Sub(x, g.ReduceMax(x, axes=[2, 3])),
        "down_and_up": down_and_up,
        "stride": lambda x: g.Relu(conv(x, strides=[2, 2])),
        "depthwise": lambda x: g.Tanh(conv(x, group=channels)),
        # These two make each row depend on all the others.
        "running_sum": lambda x: g.Tanh(g.CumSum(x, 2)),
        "softmax": lambda x: g.Mul(x, g.Softmax(x, axis=2)),
        "quantized": quantized,
    }
    x = conv(g.input(["n", 3, "h", "w"]), 3)
    for step in steps:
        x = blocks[step](x)
    return g.model(conv(x, after=2))


def in_float16(model):
    """With its inputs, outputs and weights of that type. The scales of a Resize stay floats."""
    scales = {node.input[2] for node in model.graph.node if node.op_type == "Resize"}
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and weight.name not in scales:
            values = onnx.numpy_helper.to_array(weight).astype("float16")
            weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    del model.graph.value_info[:]
    return model


def vocoder():
    """The data decides how many frames there are, and each frame becomes 64 samples."""
    g = Graph(opset=17)
    frames = g.Range(0, g.ReduceSum(g.input(["count"], "lengths", "int64"), keepdims=0), 1)
    x = g.Gather(g.weight(50, 32), g.Mod(frames, 50))
    x = g.Unsqueeze(g.Transpose(x), [0])
    for _ in range(2):
        x = g.ConvTranspose(g.Relu(x), g.weight(32, 32, 16, fan_in=64), strides=[8], pads=[4, 4])
        x = g.Add(x, g.conv(g.Relu(x), 32, 32, [5], pads=[4, 4], dilations=[2]))
    return g.model(g.conv(x, 32, 1, [7], pads=[3, 3]))


def perceptron(width=1024, layers=8):
    g = Graph(opset=17)
    x = g.input(["rows", width])
    for _ in range(layers):
        x = g.Tanh(g.dense(x, width, width))
    return g.model(x)


def wide_convolutions(channels=256, layers=12):
    g = Graph(opset=17)
    x = g.input([1, channels, "h", "w"])
    for _ in range(layers // 2):
        inner = g.Relu(g.conv(x, channels, channels, 3, pads=[1] * 4))
        x = g.Add(x, g.conv(inner, channels, channels, 3, pads=[1] * 4))
    return g.model(x)


def recurrent(kind="LSTM", hidden=64):
    g = Graph(opset=17)
    gates = {"LSTM": 4, "GRU": 3}[kind] * hidden
    weights = g.weight(1, gates, 8, fan_in=8), g.weight(1, gates, hidden, fan_in=hidden)
    steps, last = getattr(g, kind)(g.input(["time", 1, 8]), *weights, hidden_size=hidden, outputs=2)
    return g.model(g.ReduceMean(steps, axes=[3]), last)
