"""What recording costs, as ratios measured in one run. docs/performance.md explains the method.

Run it from the repository's root: python -m benchmarks.overhead [SECTION ...]
"""

from __future__ import annotations

import argparse
import gc
import multiprocessing
import os
import resource
import shutil
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import torch

import gradwidget
from benchmarks.workloads import MODELS, Workload, chain, under

TOOLS = ("plain", "plain again", "gradwidget", "--trace all", "detect_anomaly", "TensorBoard norms")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_SPAWN = multiprocessing.get_context("spawn")
_WARM_UP_SECONDS, _WARM_UP_STEPS = 4, 6


def timed(action: Callable[[], object], times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        action()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def prepare(model: str) -> Workload:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return MODELS[model](DEVICE)


def alone(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, mp_context=_SPAWN) as pool:
        return pool.submit(function, *args).result()


def serve(model: str, tool: str, pipe: Connection) -> None:
    """Hooks are global, so each tool has a process of its own and runs steps when told to."""
    with under(tool, prepare(model)) as step:
        warm = timed(step, _WARM_UP_STEPS)
        while warm < _WARM_UP_SECONDS:
            warm += timed(step)
        pipe.send(None)
        while steps := pipe.recv():
            pipe.send(timed(step, steps))


def step_times(rounds: int) -> None:
    print(f"\nStep time ÷ plain, over {rounds} interleaved rounds on {DEVICE}")
    print(f"{'':<20}{'plain step':>12}" + "".join(f"{tool:>19}" for tool in TOOLS[1:]))
    for model in MODELS:
        steps = 200 if model == "MLP" else 1
        workers = {}
        for tool in TOOLS:
            ours, theirs = _SPAWN.Pipe()
            process = _SPAWN.Process(target=serve, args=(model, tool, theirs))
            process.start()
            theirs.close()
            ours.recv()
            workers[tool] = ours, process
        seconds = dict.fromkeys(TOOLS, 0.0)
        for turn in range(rounds):
            for tool in TOOLS[turn % len(TOOLS) :] + TOOLS[: turn % len(TOOLS)]:
                workers[tool][0].send(steps)
                seconds[tool] += workers[tool][0].recv()
        for pipe, process in workers.values():
            pipe.send(0)
            process.join()
            assert process.exitcode == 0
        ratios = "".join(f"{seconds[tool] / seconds['plain']:>19.3f}" for tool in TOOLS[1:])
        print(f"{model:<20}{1000 * seconds['plain'] / rounds / steps:>9.2f} ms{ratios}", flush=True)


def draw_once(model: str, tool: str) -> float:
    workload = prepare(model)

    def with_gradwidget() -> None:
        with gradwidget.watch() as report:
            workload.step()
        report.graph_figure()

    def with_torchlens() -> None:
        import torchlens

        with tempfile.TemporaryDirectory() as folder:
            trace = torchlens.trace(workload.model, workload.inputs)
            trace.draw(vis_outpath=os.path.join(folder, "graph"), vis_save_only=True, vis_fileformat="svg")

    draw = with_gradwidget if tool == "gradwidget" else with_torchlens
    workload.step()
    draw()  # imports are not the subject
    return statistics.median(timed(draw) for _ in range(3))


def one_picture() -> None:
    print("\nTracing a training step and drawing it ÷ TorchLens tracing the forward pass and drawing it")
    if shutil.which("dot") is None:
        print("skipped: TorchLens needs Graphviz's `dot` on PATH")
        return
    for model in ("ResNet-18", "GPT-2"):
        # TorchLens refuses to run in a child process, and wraps torch for good in this one.
        ours, theirs = alone(draw_once, model, "gradwidget"), draw_once(model, "TorchLens")
        print(f"{model:<20}{ours:>8.2f} s ÷ {theirs:.2f} s = {ours / theirs:.2f}", flush=True)


def peak(tool: str) -> int:
    import torch._dynamo  # any optimizer imports it, so it is no cost of ours

    with under(tool, prepare("GPT-2")) as step:
        timed(step, 12)
    return (
        torch.cuda.max_memory_allocated()
        if DEVICE == "cuda"
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    )


def memory() -> None:
    print("\nPeak memory ÷ plain, GPT-2")
    tools = ("plain", "gradwidget", "--trace all")
    peaks = [[alone(peak, tool) for tool in tools] for _ in range(3)]
    plain, *others = map(statistics.median, zip(*peaks, strict=True))
    for tool, used in zip(tools[1:], others, strict=True):
        print(f"{tool:<20}{used / plain:>8.3f}", flush=True)


def own_cost(layers: int, repeats: int, iterations: int) -> tuple[float, int]:
    """Seconds beyond the plain run, and bytes of Python and NumPy memory at the peak."""
    torch.set_num_threads(1)
    workload = chain(layers, repeats)

    def checked() -> None:
        with gradwidget.watch(trace="all"):
            timed(workload.step, iterations)

    checked()
    gc.collect()
    gc.freeze()
    pairs = [(timed(checked), timed(workload.step, iterations)) for _ in range(5)]
    tracemalloc.start()
    checked()
    return statistics.median(ours - plain for ours, plain in pairs), tracemalloc.get_traced_memory()[1]


def scaling() -> None:
    print("\nOur time and memory at ten times the size ÷ at the base size, every iteration traced")
    sizes = {
        "ops": [(10, 100, 3), (10, 1000, 3)],
        "parameters": [(250, 1, 3), (2500, 1, 3)],
        "iterations": [(3, 1, 300), (3, 1, 3000)],
    }
    for grown, (base, large) in sizes.items():
        (base_time, base_memory), (large_time, large_memory) = alone(own_cost, *base), alone(own_cost, *large)
        print(
            f"{grown:<20}time {large_time / base_time:>5.1f}   memory {large_memory / base_memory:>5.1f}",
            flush=True,
        )


def main() -> None:
    sections = {
        "steps": lambda: step_times(flags.rounds),
        "picture": one_picture,
        "memory": memory,
        "scaling": scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(sections)}")
    parser.add_argument("--rounds", type=int, default=60, help="turns that each tool takes in `steps`")
    flags = parser.parse_args()
    if unknown := set(flags.sections) - set(sections):
        parser.error(f"unknown section {unknown.pop()}")
    print(f"torch {torch.__version__}, one thread")
    for name in flags.sections or sections:
        sections[name]()


if __name__ == "__main__":
    main()
