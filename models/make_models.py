"""Makes the example models in this folder, with seeded random weights."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

FOLDER = Path(__file__).resolve().parent
HEADER = '<ir_version: 8, opset_import: ["": 17], producer_name: "onnx_memopt">'
Weights = dict[str, tuple[int, ...]]


def with_weights(text: str, weights: Weights) -> onnx.ModelProto:
    model = parser.parse_model(HEADER + text)
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        fan_in = math.prod(shape[1:]) if len(shape) == 4 else shape[0]
        values = random.standard_normal(shape, np.float32) * np.float32(math.sqrt(2 / fan_in))
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


def small_cnn() -> onnx.ModelProto:
    """A stem, a residual block, two branches joined by a Concat, and a classifier."""
    convolutions = {
        "stem": (16, 3, 3, 3),
        "block1": (16, 16, 3, 3),
        "block2": (16, 16, 3, 3),
        "left": (24, 16, 1, 1),
        "right": (24, 16, 3, 3),
    }
    weights: Weights = {"fc_w": (48, 10), "fc_b": (10,)}
    for name, shape in convolutions.items():
        weights |= {f"{name}_w": shape, f"{name}_b": shape[:1]}
    return with_weights(
        """small_cnn (float[1,3,64,64] image) => (float[1,10] scores) {
          stem = Conv <kernel_shape = [3,3], pads = [1,1,1,1]> (image, stem_w, stem_b)
          stem_relu = Relu (stem)
          pooled = MaxPool <kernel_shape = [2,2], strides = [2,2]> (stem_relu)
          block1 = Conv <kernel_shape = [3,3], pads = [1,1,1,1]> (pooled, block1_w, block1_b)
          block1_relu = Relu (block1)
          block2 = Conv <kernel_shape = [3,3], pads = [1,1,1,1]> (block1_relu, block2_w, block2_b)
          residual = Add (block2, pooled)
          left = Conv <kernel_shape = [1,1]> (residual, left_w, left_b)
          right = Conv <kernel_shape = [3,3], pads = [1,1,1,1]> (residual, right_w, right_b)
          joined = Concat <axis = 1> (left, right)
          features = Relu (joined)
          averaged = GlobalAveragePool (features)
          flat = Flatten (averaged)
          logits = Gemm (flat, fc_w, fc_b)
          scores = Softmax (logits)
        }""",
        weights,
    )


def attention_block() -> onnx.ModelProto:
    """One transformer layer of four heads, with a dynamic batch and sequence."""
    projections: Weights = {f"{name}_w": (64, 64) for name in ("q", "k", "v", "out")}
    return with_weights(
        """attention_block (float[batch,sequence,64] x) => (float[batch,sequence,64] y)
        <int64[4] head_shape = {0, 0, 4, 16}, float scale = {0.25}> {
          normed = LayerNormalization (x, gain)
          q = MatMul (normed, q_w)
          k = MatMul (normed, k_w)
          v = MatMul (normed, v_w)
          q_split = Reshape (q, head_shape)
          k_split = Reshape (k, head_shape)
          v_split = Reshape (v, head_shape)
          q_heads = Transpose <perm = [0,2,1,3]> (q_split)
          k_heads = Transpose <perm = [0,2,3,1]> (k_split)
          v_heads = Transpose <perm = [0,2,1,3]> (v_split)
          scores = MatMul (q_heads, k_heads)
          scaled = Mul (scores, scale)
          attention = Softmax (scaled)
          mixed_heads = MatMul (attention, v_heads)
          mixed_split = Transpose <perm = [0,2,1,3]> (mixed_heads)
          x_shape = Shape (x)
          mixed = Reshape (mixed_split, x_shape)
          projected = MatMul (mixed, out_w)
          residual = Add (x, projected)
          hidden = MatMul (residual, up_w)
          activated = Relu (hidden)
          down = MatMul (activated, down_w)
          y = Add (residual, down)
        }""",
        projections | {"gain": (64,), "up_w": (64, 256), "down_w": (256, 64)},
    )


def training_step() -> onnx.ModelProto:
    """A perceptron with one hidden layer, and in `training_info` a step of gradient descent."""
    model = with_weights(
        """training_step (float[32,16] x) => (float[32,1] prediction) {
          linear = MatMul (x, w1)
          hidden = Tanh (linear)
          prediction = MatMul (hidden, w2)
        }""",
        {"w1": (16, 32), "w2": (32, 1)},
    )
    training = model.training_info.add()
    training.algorithm.CopyFrom(
        parser.parse_graph(
            """descent (float[32,1] target)
                => (float loss, float[16,32] w1_next, float[32,1] w2_next)
            <float rate = {0.002}, float one = {1}> {
              error = Sub (prediction, target)
              squared = Mul (error, error)
              loss = ReduceMean <keepdims = 0> (squared)
              w2_gradient = Gemm <transA = 1> (hidden, error)
              hidden_gradient = Gemm <transB = 1> (error, w2)
              hidden_squared = Mul (hidden, hidden)
              slope = Sub (one, hidden_squared)
              linear_gradient = Mul (hidden_gradient, slope)
              w1_gradient = Gemm <transA = 1> (x, linear_gradient)
              w1_change = Mul (w1_gradient, rate)
              w2_change = Mul (w2_gradient, rate)
              w1_next = Sub (w1, w1_change)
              w2_next = Sub (w2, w2_change)
            }"""
        )
    )
    for weight in ("w1", "w2"):
        training.update_binding.add(key=weight, value=f"{weight}_next")
    return model


def recurrent_loop() -> onnx.ModelProto:
    """A recurrent cell in a Loop, whose hidden state goes from one run to the next."""
    return with_weights(
        """recurrent_loop (float[20,1,32] frames, float[1,64] state)
            => (float[20,1,64] history, float[1,64] state_next)
        <int64 steps = {20}, bool go = {1}> {
          last, history = Loop <body = cell (int64 step, bool going, float[1,64] h)
              => (bool still_going, float[1,64] h_next, float[1,64] h_copy) {
            frame = Gather (frames, step)
            from_frame = MatMul (frame, frame_w)
            from_state = MatMul (h, state_w)
            total = Add (from_frame, from_state)
            h_next = Tanh (total)
            h_copy = Identity (h_next)
            still_going = Identity (going)
          }> (steps, go, state)
          state_next = Identity (last)
        }""",
        {"frame_w": (32, 64), "state_w": (64, 64)},
    )


def main() -> None:
    for make in (small_cnn, attention_block, training_step, recurrent_loop):
        model = make()
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, FOLDER / f"{make.__name__}.onnx")


if __name__ == "__main__":
    main()
