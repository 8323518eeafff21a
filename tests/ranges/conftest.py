import json

import onnx
import pytest


@pytest.fixture
def ranged(memopt, text_model, plan_of):
    """Plans a model in text form into ranged.onnx, and returns the plan."""

    def plan(text, *flags):
        memopt("plan", text_model(text), "-o", "ranged.onnx", *flags)
        return plan_of("ranged.onnx")

    return plan


@pytest.fixture
def resolved(memopt, plan_of):
    """Resolves ranged.onnx into resolved.onnx, and returns that plan."""

    def resolve(**dims):
        flags = [f"--dim={name}={value}" for name, value in dims.items()]
        memopt("resolve", "ranged.onnx", "-o", "resolved.onnx", *flags)
        return plan_of("resolved.onnx")

    return resolve


@pytest.fixture
def store(tmp_path):
    """Puts a plan into ranged.onnx in place of its own."""

    def write(plan):
        model = onnx.load(tmp_path / "ranged.onnx")
        onnx.helper.set_model_props(model, {"onnx_memopt.plan": json.dumps(plan)})
        onnx.save(model, tmp_path / "ranged.onnx")

    return write
