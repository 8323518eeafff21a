"""Builds the models that the tests shrink."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    """Nodes in the order of the calls: `g.Relu(x)` adds one and returns its output's name."""

    def __init__(self, seed=0, opset=21, dtype=np.float32):
        self.rng = np.random.default_rng(seed)
        self.opset, self.dtype = opset, np.dtype(dtype)
        self.nodes, self.initializers, self.inputs = [], [], []

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attributes):
            stem = f"{op_type.lower()}{len(self.nodes)}"
            names = [stem] if outputs == 1 else [f"{stem}.{i}" for i in range(outputs)]
            operands = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            self.nodes.append(helper.make_node(op_type, operands, names, stem, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def input(self, shape, name="x", dtype=None):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, value):
        array = np.asarray(value, self.dtype if isinstance(value, float) else None)
        self.initializers.append(numpy_helper.from_array(array, f"w{len(self.initializers)}"))
        return self.initializers[-1].name

    def weight(self, *shape, fan_in=1):
        return (self.rng.standard_normal(shape) / math.sqrt(fan_in)).astype(self.dtype)

    def conv(self, x, before, after, kernel=1, group=1, **attributes):
        kernel = [kernel] * 2 if isinstance(kernel, int) else kernel
        fan_in = before // group * math.prod(kernel)
        filters = self.weight(after, before // group, *kernel, fan_in=fan_in)
        return self.Conv(x, filters, self.weight(after), group=group, **attributes)

    def dense(self, x, before, after):
        return self.Add(
            self.MatMul(x, self.weight(before, after, fan_in=before)), self.weight(after)
        )

    def requantized(self, x, scale=0.05):
        steps = self.constant(float(scale)), self.constant(np.int8(0))
        return self.DequantizeLinear(self.QuantizeLinear(x, *steps), *steps)

    def model(self, *outputs, ir_version=10):
        inputs = list(self.inputs)
        if ir_version < 4:
            inputs += [
                helper.make_tensor_value_info(t.name, t.data_type, t.dims)
                for t in self.initializers
            ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", inputs, results, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(name, 1) for name in {n.domain for n in self.nodes} - {""}]
        model = helper.make_model(graph, ir_version=ir_version, opset_imports=opsets)
        return onnx.shape_inference.infer_shapes(model, data_prop=True)


def bottlenecks(shape=(1, 3, 48, 48), ir_version=10, **options):
    """Expand, depthwise, project: the middle is eight times as wide as the ends."""
    g = Graph(**options)
    x = g.conv(g.input(shape), 3, 4, 3, pads=[1] * 4)
    for _ in range(2):
        wide = g.Relu(g.conv(x, 4, 32))
        wide = g.Relu(g.conv(wide, 32, 32, 3, group=32, pads=[1] * 4))
        x = g.Add(x, g.conv(wide, 32, 4))
    return g.model(x, ir_version=ir_version)


def quantized_image_network(rng, channels=16, steps=None):
    """Codes lie between its operators. ONNX Runtime runs those with the channels last."""
    g = Graph(rng.randrange(1000), opset=17)
    zero = np.uint8(120)

    def coded(x):
        scale = rng.uniform(0.03, 0.06)
        return g.DequantizeLinear(g.QuantizeLinear(x, scale, zero), scale, zero)

    def conv(x, before=channels, after=channels, kernel=(3, 3), group=1, **attributes):
        codes = g.rng.integers(-60, 60, (after, before // group, *kernel), "int8")
        scales = np.float32(g.rng.uniform(0.02, 0.04, after) / codes[0].size ** 0.5)
        filters = g.DequantizeLinear(codes, scales, np.zeros(after, "int8"), axis=0)
        return coded(g.Conv(x, filters, group=group, **attributes))

    def window():
        kernel = [rng.randint(2, 4), rng.randint(2, 4)]
        strides = [rng.randint(1, 2), rng.randint(1, 2)]
        if rng.random() < 0.3:
            return kernel, {"strides": strides, "auto_pad": "SAME_UPPER"}
        return kernel, {"strides": strides, "pads": [rng.randrange(k) for k in kernel * 2]}

    def slide(x, group):
        kernel, attributes = window()
        return conv(x, kernel=kernel, group=group, **attributes)

    def pool(operator, x):
        kernel, attributes = window()
        return operator(x, kernel_shape=kernel, **attributes)

    def max_pool(x):
        steps = g.nodes[-1].input[1:]
        return g.DequantizeLinear(g.QuantizeLinear(pool(g.MaxPool, x), *steps), *steps)

    blocks = {
        "window": lambda x: slide(x, 1),
        "depthwise": lambda x: slide(x, channels),
        "max": max_pool,
        "mean": lambda x: coded(pool(g.AveragePool, x)),
        "residual": lambda x: coded(g.Add(x, conv(x, dilations=[2, 1], pads=[2, 1, 2, 1]))),
        "join": lambda x: conv(coded(g.Concat(x, conv(x, pads=[1] * 4), axis=1)), 2 * channels),
        "excite": lambda x: coded(g.Mul(x, conv(coded(g.GlobalAveragePool(x)), kernel=(1, 1)))),
    }
    x = conv(coded(g.input(["n", 3, "h", "w"])), 3)
    for step in steps or rng.choices(list(blocks), k=3):
        x = blocks[step](x)
    return g.model(conv(x, after=2))


def mlp(rows=2):
    """With so few rows, only slices of the hidden layer help much."""
    g = Graph()
    return g.model(g.dense(g.Tanh(g.dense(g.input([rows, 16]), 16, 2048)), 2048, 16))


def attention(batch=1, rows=96, heads=4, width=8, joint=False, fused=False):
    """A transformer block, with shapes computed as exporters compute them."""
    g = Graph(opset=23 if fused else 17)
    size = heads * width
    x = g.input([batch, rows, size])
    normal = g.LayerNormalization(x, g.weight(size), g.weight(size))
    leading = g.Shape(normal, end=2)
    if joint:
        shape = g.Concat(leading, [3, heads, width], axis=0)
        stacked = g.Transpose(
            g.Reshape(g.dense(normal, size, 3 * size), shape), perm=[2, 0, 3, 1, 4]
        )
        q, k, v = (g.Gather(stacked, np.int64(i)) for i in range(3))
    else:
        shape = g.Concat(leading, [heads, width], axis=0)
        parts = (g.Reshape(g.dense(normal, size, size), shape) for _ in range(3))
        q, k, v = (g.Transpose(part, perm=[0, 2, 1, 3]) for part in parts)
    if fused:
        mixed = g.Attention(q, k, v)
    else:
        scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), width**-0.5)
        mixed = g.MatMul(g.Softmax(scores), v)
    mixed = g.Transpose(mixed, perm=[0, 2, 1, 3])
    mixed = g.Reshape(mixed, g.Concat(g.Shape(mixed, end=2), [size], axis=0))
    x = g.Add(x, g.dense(mixed, size, size))
    model = g.model(g.Add(x, g.dense(g.Erf(g.dense(x, size, 6 * size)), 6 * size, size)))
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    return model


def there_and_back(depth=12):
    """Like a training step: the way back reads every activation of the way there."""
    g = Graph()
    saved = [g.input([64, 64])]
    for _ in range(depth):
        saved.append(g.Softmax(g.MatMul(g.Softmax(saved[-1], axis=0), g.weight(64, 64)), axis=1))
    x = saved.pop()
    while saved:
        x = g.Softmax(g.Softmax(g.MatMul(x, g.weight(64, 64)), axis=0), axis=1)
        x = g.Add(g.MatMul(x, g.weight(64, 64)), saved.pop())
    return g.model(x)


def quantized_cnn():
    g = Graph(opset=19)

    def conv(x, before, after, **attributes):
        filters = g.rng.integers(-100, 100, (after, before, 3, 3), np.int8)
        scales = g.rng.uniform(0.5, 1, after).astype(np.float32) / 150 / math.sqrt(before)
        weights = g.DequantizeLinear(filters, scales, np.zeros(after, np.int8), axis=0)
        return g.requantized(g.Relu(g.Conv(x, weights, pads=[1] * 4, **attributes)))

    x = conv(g.requantized(g.input([1, 1, 48, 40])), 1, 16)
    x = g.requantized(g.Add(x, conv(x, 16, 16)))
    x = g.requantized(g.Resize(x, "", np.float32([1, 1, 2, 2]), mode="linear"))
    return g.model(conv(x, 16, 2, strides=[4, 4]))


class RandomChain:
    """Random operators between a narrow input and a narrow output, so that splitting pays."""

    STEPS = ("conv", "conv", "pool", "deconv", "resize", "pad", "residual", "branches", "norm",
             "shuffle", "blocks", "gate")  # fmt: skip

    def __init__(self, seed):
        self.g = Graph(seed, opset=(9, 11, 13, 19, 22)[seed % 5])
        self.rng = self.g.rng
        self.sizes = [self.pick(*range(23, 48)) for _ in range(1 if seed % 7 == 0 else 2)]
        self.batch, self.channels = self.pick(1, 1, 1, 3), 1

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def each(self, *choices):
        return [self.pick(*choices) for _ in self.sizes]

    def model(self):
        x = self.conv(self.g.input([self.batch, 1, *self.sizes]), 12)
        for _ in range(self.pick(2, 3, 4, 5)):
            x = getattr(self, self.pick(*self.STEPS))(x)
        return self.g.model(self.conv(x, 1))

    def window(self, is_pool):
        kernel = self.each(2, 3, 3, 4) if is_pool else self.each(1, 2, 3, 3, 5)
        strides = [self.pick(1, 1, 2, 3) if size > 20 else 1 for size in self.sizes]
        if self.pick(0, 0, 0, 1):
            strides = [min(s, k) for s, k in zip(strides, kernel, strict=True)]
            self.sizes = [-(-n // s) for n, s in zip(self.sizes, strides, strict=True)]
            return kernel, {"strides": strides, "auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")}
        dilates = min(self.sizes) > 12 and (not is_pool or self.g.opset >= 19)
        dilations = self.each(1, 1, 2) if dilates else self.each(1)
        pads = [self.pick(*range(k)) if min(self.sizes) > 8 else k - 1 for k in kernel * 2]
        attributes = {"strides": strides, "pads": pads} | (
            {"dilations": dilations} if dilates else {}
        )
        rounds_up = is_pool and self.g.opset >= 22 and self.pick(0, 1)
        for i, (k, s, d) in enumerate(zip(kernel, strides, dilations, strict=True)):
            room = self.sizes[i] + pads[i] + pads[i + len(kernel)] - (k - 1) * d - 1
            count = (-(-room // s) if rounds_up else room // s) + 1
            self.sizes[i] = count - (rounds_up and (count - 1) * s >= self.sizes[i] + pads[i])
        return kernel, attributes | ({"ceil_mode": 1} if rounds_up else {})

    def conv(self, x, after=None):
        before, self.channels = self.channels, after or self.pick(12, 24)
        group = self.pick(*(n for n in (1, 1, 2, 3, 12) if before % n == self.channels % n == 0))
        kernel, attributes = self.window(is_pool=False)
        x = self.g.conv(x, before, self.channels, kernel, group, **attributes)
        return getattr(self.g, self.pick("Tanh", "LeakyRelu", "Identity"))(x)

    def pool(self, x):
        kernel, attributes = self.window(is_pool=True)
        kind = self.pick("MaxPool", "AveragePool")
        if kind == "AveragePool":
            attributes["count_include_pad"] = self.pick(0, 1)
        return getattr(self.g, kind)(x, kernel_shape=kernel, **attributes)

    def deconv(self, x):
        kernel = self.each(2, 3, 4)
        strides = self.each(1, 2, 3) if max(self.sizes) < 30 else self.each(1)
        dilations, pads = self.each(1, 1, 2), self.each(0, 1) + self.each(0, 1)
        extra = [self.pick(*range(s)) for s in strides]
        for i, k in enumerate(kernel):
            grown = (self.sizes[i] - 1) * strides[i] + (k - 1) * dilations[i] + 1 + extra[i]
            self.sizes[i] = grown - pads[i] - pads[i + len(kernel)]
        filters = self.g.weight(self.channels, 12, *kernel, fan_in=self.channels * 4)
        self.channels = 12
        return self.g.ConvTranspose(x, filters, self.g.weight(12), strides=strides, pads=pads,
                                    dilations=dilations, output_padding=extra)  # fmt: skip

    def resize(self, x):
        if len(self.sizes) == 1 or max(self.sizes) > 48:
            return x
        scales = self.each(1, 2, 2, 3)
        self.sizes = [n * s for n, s in zip(self.sizes, scales, strict=True)]
        mode = self.pick("nearest", "linear")
        if self.g.opset < 11:
            return self.g.Upsample(x, np.float32([1, 1, *scales]), mode=mode)
        operands = self.pick(
            [np.float32([1, 1, *scales])],
            [np.float32([]), [self.batch, self.channels, *self.sizes]],
        )
        return self.g.Resize(
            x,
            np.float32([]),
            *operands,
            mode=self.pick(mode, mode, "cubic"),
            nearest_mode=self.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
            coordinate_transformation_mode=self.pick(
                "half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"
            ),
        )

    def pad(self, x):
        mode = self.pick("constant", "reflect", "edge") if min(self.sizes) > 4 else "edge"
        begin, end = (self.each(-1 if mode == "constant" else 0, 0, 1, 3) for _ in range(2))
        self.sizes = [sum(parts) for parts in zip(self.sizes, begin, end, strict=True)]
        pads = [0, 0, *begin, 0, 0, *end]
        if self.g.opset < 11:
            return self.g.Pad(x, pads=pads, mode=mode)
        return self.g.Pad(x, pads, mode=mode)

    def same_size_conv(self, x, before, after):
        kernel = self.each(1, 3, 4)
        begin = [self.pick(*range(k)) for k in kernel]
        pads = begin + [k - 1 - pad for k, pad in zip(kernel, begin, strict=True)]
        return self.g.Tanh(self.g.conv(x, before, after, kernel, pads=pads))

    def residual(self, x):
        inner = self.same_size_conv(x, self.channels, 24)
        return self.g.Add(self.same_size_conv(inner, 24, self.channels), x)

    def branches(self, x):
        first, second = self.g.Split(x, axis=1, outputs=2, **(
            {"num_outputs": 2} if self.g.opset >= 18 else {}))  # fmt: skip
        half, self.channels = self.channels // 2, self.channels // 2 * 3
        extra = self.same_size_conv(second, half, half + half % 2)
        self.channels += half % 2
        return self.g.Concat(first, second, extra, axis=1)

    def norm(self, x):
        scale, shift = self.g.weight(2, self.channels)
        if self.pick(0, 1):
            return self.g.InstanceNormalization(x, scale, shift)
        return self.g.BatchNormalization(x, scale, shift, shift / 2, scale**2 + 1)

    def shuffle(self, x):
        x = self.g.Reshape(x, [self.batch, 2, self.channels // 2, -1])
        x = self.g.Transpose(x, perm=[0, 2, 1, 3])
        return self.g.Reshape(x, [self.batch, self.channels, *self.sizes])

    def blocks(self, x):
        if len(self.sizes) == 1 or self.channels % 8 or max(self.sizes) > 48:
            return x
        self.channels //= 4
        self.sizes = [2 * size for size in self.sizes]
        return self.g.DepthToSpace(x, blocksize=2)

    def gate(self, x):
        return self.g.Mul(x, self.g.Sigmoid(self.g.GlobalAveragePool(x)))


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)
