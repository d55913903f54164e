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

from benchmarks import networks, transformer_networks
from benchmarks.caching import note
from benchmarks.catalogue import Model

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


def _on_gpu(model: Model, batch: int) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    if model.transformer:
        inputs = [
            x.half() if x.is_floating_point() else x
            for x in transformer_networks.example_inputs(model, batch)
        ]
        return transformer_networks.Plain(model).half().cuda(), [x.cuda() for x in inputs]
    network = networks.fold_batch_norms(networks.create(model)).half().cuda()
    x = torch.randn(batch, 3, model.side, model.side).half().cuda()
    return network.to(memory_format=torch.channels_last), [x.to(memory_format=torch.channels_last)]


def _time(model: Model, batch: int, gpu: Lock, phase: Barrier) -> float:
    try:
        torch.set_num_threads(1)
        torch.backends.cudnn.benchmark = True
        torch.set_grad_enabled(False)
        network, inputs = _on_gpu(model, batch)
        with gpu:
            _warm_up(lambda: network(*inputs))
        phase.wait()
        compiled = torch.compile(network, dynamic=False)
        _warm_up(lambda: compiled(*inputs))
        phase.wait()
    except Exception:
        phase.abort()  # Or the other processes would wait for ever.
        raise
    with gpu:
        return _replay_ms(lambda: compiled(*inputs))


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
