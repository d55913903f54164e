"""torch.compile in FP16, replayed as a CUDA graph so that no Python or launch cost is counted.

Each model and batch size compiles in a process of its own. Only one at a time uses the GPU while cuDNN
tunes or a model is timed.
"""

import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier, Lock

import torch

from benchmarks import networks
from benchmarks.catalogue import Model
from benchmarks.workspace import note

SAMPLES, REPLAYS = 9, 20


def _replay_ms(call: Callable[[], object]) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    samples: list[float] = []
    for _ in range(SAMPLES):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(REPLAYS):
            graph.replay()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / REPLAYS)
    return statistics.median(samples)


def _warm_up(call: Callable[[], object]) -> None:
    for _ in range(3):
        call()
    torch.cuda.synchronize()


def _time(model: Model, batch: int, gpu: Lock, phase: Barrier) -> float:
    try:
        torch.set_num_threads(1)
        torch.backends.cudnn.benchmark = True
        network = networks.fold_batch_norms(networks.create(model))
        torch.set_grad_enabled(False)
        network = network.half().cuda().to(memory_format=torch.channels_last)
        x = torch.randn(batch, 3, model.side, model.side).half().cuda().to(memory_format=torch.channels_last)
        with gpu:
            _warm_up(lambda: network(x))
        phase.wait()
        compiled = torch.compile(network, dynamic=False)
        _warm_up(lambda: compiled(x))
        phase.wait()
    except Exception:
        phase.abort()  # Or the other processes would wait for ever.
        raise
    with gpu:
        return _replay_ms(lambda: compiled(x))


def time_all(jobs: list[tuple[Model, int]]) -> dict[tuple[Model, int], float]:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
        gpu, phase = manager.Lock(), manager.Barrier(len(jobs))
        futures = {job: pool.submit(_time, *job, gpu, phase) for job in jobs}
        times = {}
        for (model, batch), future in futures.items():
            if error := future.exception():
                note(f"torch.compile fails on {model.label} at batch {batch}: {error!r}")
            else:
                times[model, batch] = future.result()
        return times
