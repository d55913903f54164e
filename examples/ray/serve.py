"""Serves an engine over HTTP with Ray Serve. Requests that arrive together run as one batch."""

import argparse
import asyncio
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import ray.util
from numpy.typing import NDArray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import octavo
from examples.ray.cluster import cluster

LOOPBACK = "127.0.0.1"
Sample = dict[str, NDArray[Any]]


def read_sample(engine: octavo.Engine, body: object) -> Sample:
    """From a request's JSON, which has each input without its batch axis."""
    names = [tensor.name for tensor in engine.inputs]
    if not isinstance(body, dict) or set(body) != set(names):
        raise ValueError(f"the request must be a JSON object with the keys {names}")
    sample = {}
    for tensor in engine.inputs:
        try:
            given = np.asarray(body[tensor.name])
        except ValueError:
            raise ValueError(f"the input {tensor.name!r} has rows of different lengths") from None
        numbers = given.dtype.kind in "biuf"
        if not numbers or (
            tensor.dtype.kind != "f" and not np.array_equal(given.astype(tensor.dtype), given)
        ):
            raise ValueError(f"the input {tensor.name!r} must hold {tensor.dtype} numbers")
        sample[tensor.name] = given.astype(tensor.dtype)
    return sample


def run_together(engine: octavo.Engine, samples: list[Sample]) -> list[JSONResponse]:
    """A response for each of the samples, which have the same shapes."""
    try:
        outputs = engine.run({name: np.stack([sample[name] for sample in samples]) for name in samples[0]})
        return [
            JSONResponse(
                {name: array[row].tolist() for name, array in outputs.items()},
                headers={"Batch-Size": str(len(samples))},
            )
            for row in range(len(samples))
        ]
    except ValueError as error:  # Octavo's InputError, or an output that JSON cannot hold, such as a NaN.
        if len(samples) == 1:
            return [JSONResponse({"error": str(error)}, 400)]
        # One sample, such as one with a token id out of bounds, must not fail the others.
        return [run_together(engine, [sample])[0] for sample in samples]


def run_batch(engine: octavo.Engine, samples: list[Sample]) -> list[JSONResponse]:
    rows_by_shapes = defaultdict(list)
    for row, sample in enumerate(samples):
        rows_by_shapes[tuple(array.shape for array in sample.values())].append(row)
    responses: dict[int, JSONResponse] = {}
    for rows in rows_by_shapes.values():
        responses.update(zip(rows, run_together(engine, [samples[row] for row in rows]), strict=True))
    return [responses[row] for row in range(len(samples))]


def largest_batch(engine: octavo.Engine, wanted: int) -> int:
    for tensor in (*engine.inputs, *engine.outputs):
        if not tensor.shape or not isinstance(tensor.shape[0], str) or (tensor.min and tensor.min[0] > 1):
            raise ValueError(
                f"{tensor.name!r} is {tensor.shape}, but batching needs a first size that is free from 1"
            )
    return min(wanted, *(tensor.max[0] if tensor.max else wanted for tensor in engine.inputs))


def keep_replica_on_loopback() -> None:
    """Ray 2.61 gives each replica an internal port on all interfaces, even in a cluster on loopback."""
    if ray.util.get_node_ip_address() == LOOPBACK:
        from ray.serve._private import replica

        add_port = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, address: add_port(server, f"{LOOPBACK}:0")


def application(
    engine_file: Path,
    batch: int = 32,
    wait_ms: float = 2,
    replicas: int = 1,
    gpus: float = 0,
    threads: int = 1,
) -> serve.Application:
    # The bytes travel with the application, so the cluster needs no shared file system.
    engine_bytes = engine_file.read_bytes()
    batch = largest_batch(octavo.load(engine_file, "cpu", log=lambda level, message: None), batch)

    class Model:
        def __init__(self, engine_bytes: bytes) -> None:
            keep_replica_on_loopback()
            self.engine = octavo.load(engine_bytes, "cuda" if gpus else "cpu", threads=threads)
            # Engine.run keeps a context for each thread, so one thread means one context.
            self.runner = ThreadPoolExecutor(1)

        @serve.batch(max_batch_size=batch, batch_wait_timeout_s=wait_ms / 1000)
        async def infer(self, samples: list[Sample]) -> list[JSONResponse]:
            return await asyncio.wrap_future(self.runner.submit(run_batch, self.engine, samples))

        async def __call__(self, request: Request) -> JSONResponse:
            try:
                sample = read_sample(self.engine, await request.json())
            except ValueError as error:
                return JSONResponse({"error": str(error)}, 400)
            return await self.infer(sample)

    deployment = serve.deployment(
        Model,
        num_replicas=replicas,
        max_ongoing_requests=2 * batch,  # The next batch fills while one runs.
        ray_actor_options={"num_cpus": threads, "num_gpus": gpus},
    )
    return deployment.bind(engine_bytes)


def main() -> None:
    parser = argparse.ArgumentParser("python -m examples.ray.serve", description=__doc__)
    parser.add_argument("engine", type=Path)
    parser.add_argument("--address", help="a Ray cluster to join; by default one is started on loopback")
    parser.add_argument("--host", default=LOOPBACK)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--batch", type=int, default=32, help="the most requests in a batch")
    parser.add_argument("--wait-ms", type=float, default=2, help="how long a request waits for others")
    parser.add_argument("--replicas", type=int, default=1)
    parser.add_argument("--gpus", type=float, default=0, help="for each replica; with 0 it runs on the CPU")
    parser.add_argument("--threads", type=int, default=1, help="for each replica")
    flags = parser.parse_args()
    try:
        app = application(flags.engine, flags.batch, flags.wait_ms, flags.replicas, flags.gpus, flags.threads)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    with cluster(flags.address), suppress(KeyboardInterrupt):
        serve.start(http_options={"host": flags.host, "port": flags.port})
        serve.run(app, name="octavo", blocking=True)


if __name__ == "__main__":
    main()
