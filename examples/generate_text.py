"""Continues a prompt with a language model, in a session that keeps its cache.

    optimum-cli export onnx -m HuggingFaceTB/SmolLM2-135M-Instruct smollm2
    python generate_text.py smollm2 "The three largest oceans are" --memory 64MiB

It needs: pip install onnxruntime tokenizers
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy
from tokenizers import Tokenizer

import onnx_memopt


def generate(session: onnx_memopt.InferenceSession, prompt: list[int], count: int) -> Iterator[int]:
    takes_positions = any(given.name == "position_ids" for given in session.get_inputs())
    session.reset_state()
    new, cached = prompt, 0
    for _ in range(count):
        end = cached + len(new)
        feeds = {"input_ids": [new], "attention_mask": numpy.ones([1, end], "int64")}
        if takes_positions:
            feeds["position_ids"] = numpy.arange(cached, end)[None]
        (logits,) = session.run(["logits"], feeds)
        new, cached = [int(logits[0, -1].argmax())], end
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with model.onnx and tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--memory", help="a limit, such as 64MiB")
    arguments = parser.parse_args()
    session = onnx_memopt.InferenceSession(
        arguments.folder / "model.onnx",
        memory=arguments.memory,
        state={"past_key_values.*": "present.*"},
        last_token=True,
    )
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    prompt = tokenizer.encode(arguments.prompt).ids
    print(tokenizer.decode([*prompt, *generate(session, prompt, arguments.tokens)]))


if __name__ == "__main__":
    main()
