"""What `engine.run` adds to an inference on resident tensors.

python -m benchmarks.python_overhead ENGINE DEVICE
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import octavo
from octavo import _core


def median_us(call: Callable[[], object], wait: Callable[[], object], waiting: bool = True) -> float:
    times = []
    for _ in range(2000):
        start = time.perf_counter()
        result = call()  # Held over the next call, as a program would hold it.
        returned = time.perf_counter()
        wait()
        times.append((time.perf_counter() if waiting else returned) - start)
    del result
    return 1e6 * statistics.median(times)


def measure(engine: octavo.Engine, library: str, place: Callable[[Any], Any]) -> None:
    shapes = {tensor.name: tensor.opt or tuple(map(int, tensor.shape)) for tensor in engine.inputs}
    sizes = shapes | engine.output_shapes(shapes)
    inputs, outputs = (
        {tensor.name: place(np.zeros(sizes[tensor.name], tensor.dtype)) for tensor in side}
        for side in (engine.inputs, engine.outputs)
    )
    # The library's own launch() and wait(), with nothing to look up.
    bare = _core.Context(engine._core)
    bare.bind(
        shapes, *({name: _core.View(t).address for name, t in side.items()} for side in (inputs, outputs))
    )
    base = median_us(bare.launch, bare.wait)
    new = median_us(lambda: engine.run(inputs), engine.wait) - base
    given = median_us(lambda: engine.run(inputs, outputs=outputs), engine.wait) - base
    print(f"{library}: launch and wait {base:.1f} us; run adds {new:.1f} us, or {given:.1f} with outputs=")
    if engine.device != "cpu":
        enqueue = median_us(lambda: engine.run(inputs), engine.wait, waiting=False)
        print(f"{library}: run returns after {enqueue:.1f} us")


def main() -> None:
    engine = octavo.load(sys.argv[1], sys.argv[2], threads=1)
    if engine.device == "cpu":
        measure(engine, "NumPy", np.asarray)
        return
    torch = importlib.import_module("torch")
    measure(engine, "PyTorch", lambda array: torch.from_numpy(array).cuda())
    measure(engine, "CuPy", importlib.import_module("cupy").asarray)


if __name__ == "__main__":
    main()
