"""Generates tokens greedily in a stock ONNX Runtime loop, in our sessions, and in other engines.

Each folder is what `optimum-cli export onnx` or ONNX Runtime GenAI's builder writes for a language
model or for Whisper, with its cache. GenAI runs the folders that it built. A .gguf file in a folder
is run by llama.cpp. Those two need `pip install onnxruntime-genai llama-cpp-python`.

Each engine has a process of its own. They take turns, a few tokens at a time, so that a change in
the machine's pace meets them all.
"""

from __future__ import annotations

import argparse
import importlib
import itertools
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any

import numpy
from corpus import ROOT
from process_memory import status_bytes

sys.path.insert(0, str(ROOT / "build/python"))

TURNS, TOKENS_PER_TURN = 16, 8
CONTEXT = 256
PROMPT = [6403, 1980, 253, 655]
SPEECH_PROMPT = [50258, 50259, 50359, 50363]
Engine = Callable[[int], Iterator[int]]  # From the number of threads to the tokens.


def session_tokens(
    folder: Path, module: str, keywords: dict[str, Any], threads: int
) -> Iterator[int]:
    """Feeds back whichever caches the session does not keep itself."""
    options = importlib.import_module("onnxruntime").SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    open_session = importlib.import_module(module).InferenceSession
    model, tokens, feeds = folder / "model.onnx", [*PROMPT], {}
    if not model.exists():
        model, tokens = folder / "decoder_model_merged.onnx", [*SPEECH_PROMPT]
        features = numpy.random.default_rng(0).normal(0, 0.5, [1, 80, 3000]).astype("float32")
        encoder = open_session(folder / "encoder_model.onnx", options, **keywords)
        feeds["encoder_hidden_states"] = encoder.run(None, {"input_features": features})[0]
        del encoder
    session = open_session(model, options, **keywords)
    inputs = {given.name: given.shape for given in session.get_inputs()}
    for name, shape in inputs.items():
        if name.startswith("past_key_values"):
            feeds[name] = numpy.zeros([1, shape[1], 0, shape[3]], "float32")
    fed_back = [given.name.replace("present", "past_key_values") for given in session.get_outputs()]
    for step in itertools.count():
        past = len(tokens) - 1 if step else 0
        known: dict[str, Any] = {
            "input_ids": numpy.array([tokens[past:]]),
            "attention_mask": numpy.ones([1, len(tokens)], "int64"),
            "position_ids": numpy.arange(past, len(tokens))[None],
            "use_cache_branch": numpy.array([step > 0]),
        }
        feeds |= {name: value for name, value in known.items() if name in inputs}
        logits, *caches = session.run(None, feeds)
        for name, cache in zip(fed_back[1:], caches, strict=True):
            if step == 0 or ".encoder." not in name:
                feeds[name] = cache
        tokens.append(int(logits[0, -1].argmax()))
        yield tokens[-1]


def genai_tokens(folder: Path, threads: int) -> Iterator[int]:
    genai = importlib.import_module("onnxruntime_genai")
    config = genai.Config(str(folder))
    setting = f'{{"session_options": {{"intra_op_num_threads": {threads}}}}}'
    config.overlay(f'{{"model": {{"decoder": {setting}}}}}')
    model = genai.Model(config)
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=CONTEXT, min_length=CONTEXT, do_sample=False)
    generator = genai.Generator(model, parameters)
    generator.append_tokens(PROMPT)
    while True:
        generator.generate_next_token()
        yield int(generator.get_next_tokens()[0])


def llama_tokens(file: Path, threads: int) -> Iterator[int]:
    model = importlib.import_module("llama_cpp").Llama(
        str(file), n_ctx=CONTEXT, n_threads=threads, n_threads_batch=threads, verbose=False
    )
    yield from model.generate(PROMPT, temp=0)


def serve(engine: Engine, threads: int, connection: Connection) -> None:
    tokens = engine(threads)
    while connection.recv():
        start = time.perf_counter()
        made = [*itertools.islice(tokens, TOKENS_PER_TURN)]
        connection.send((made, time.perf_counter() - start, status_bytes("VmHWM")))


def engines_for(folder: Path, memory: str) -> dict[str, Engine]:
    ours = partial(partial, session_tokens, folder, "onnx_memopt")
    engines: dict[str, Engine] = {
        "ONNX Runtime": partial(session_tokens, folder, "onnxruntime", {}),
        "Ours, with no options": ours({}),
        f"Ours, in {memory}": ours({"memory": memory}),
    }
    if (folder / "model.onnx").exists():
        state = {"state": {"past_key_values.*": "present.*"}}
        engines["Ours, with `state`"] = ours(state)
        engines[f"Ours, with `state`, in {memory}"] = ours({**state, "memory": memory})
    if (folder / "genai_config.json").exists():
        engines["ONNX Runtime GenAI"] = partial(genai_tokens, folder)
    for file in sorted(folder.glob("*.gguf")):
        engines[f"llama.cpp, {file.stem}"] = partial(llama_tokens, file)
    return engines


def compare(folder: Path, memory: str, threads: int) -> None:
    context = multiprocessing.get_context("spawn")
    connections = {}
    for label, engine in engines_for(folder, memory).items():
        connections[label], far_end = context.Pipe()
        context.Process(target=serve, args=(engine, threads, far_end), daemon=True).start()
        far_end.close()
    turns: dict[str, list[Any]] = {label: [] for label in connections}
    for _, (label, connection) in itertools.product(range(TURNS), connections.items()):
        time.sleep(0.05 * (threads > 1))  # The last engine's threads spin for a while.
        connection.send(True)
        turns[label].append(connection.recv())
    stock = turns["ONNX Runtime"]
    for label, own in turns.items():
        connections[label].send(False)
        pairs = [*zip(own, stock, strict=True)]
        rate = TOKENS_PER_TURN / median(seconds for _, seconds, _ in own[1:])
        ratio = median(theirs[1] / mine[1] for mine, theirs in pairs[1:])
        same = "Yes" if all(mine[0] == theirs[0] for mine, theirs in pairs) else "No"
        print(
            f"| {folder.name} | {label} | {own[-1][2] >> 20} | {rate:.0f} | {ratio:.2f} | {same} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--memory", default="64MiB")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    print("| Model | Engine | Process, MiB | Tokens a second | Speed over stock | Same tokens |")
    print("|---|---|--:|--:|--:|---|")
    for folder in arguments.folders:
        compare(folder, arguments.memory, arguments.threads)


if __name__ == "__main__":
    main()
