"""Scores a Parquet data set with Ray Data. Each input is a column, and each output becomes one."""

import argparse
from pathlib import Path
from typing import Any

import ray.data
from numpy.typing import NDArray

import octavo
from examples.ray.cluster import cluster

Columns = dict[str, NDArray[Any]]


class Scorer:
    """Each worker makes one, so the engine is loaded once for all its batches."""

    def __init__(self, engine_bytes: bytes, device: str, threads: int) -> None:
        self.engine = octavo.load(engine_bytes, device, threads=threads)

    def __call__(self, batch: Columns) -> Columns:
        inputs = {tensor.name: batch.pop(tensor.name) for tensor in self.engine.inputs}
        # Unlike run, this takes any number of rows, whatever batch the engine was built for.
        return batch | self.engine.run_data(inputs)


def score(
    rows: ray.data.Dataset,
    engine_file: Path,
    batch: int = 256,
    workers: int = 1,
    gpus: float = 0,
    threads: int = 1,
) -> ray.data.Dataset:
    """The rows, in any order, with the engine's outputs in place of its inputs."""
    engine, columns = octavo.load(engine_file, "cpu", log=lambda level, message: None), rows.columns() or []
    for tensor in engine.inputs:
        if tensor.name not in columns:
            raise ValueError(f"the data has no column for the input {tensor.name!r}, only {columns}")
    for tensor in engine.outputs:
        if tensor.name in columns:
            raise ValueError(f"the output {tensor.name!r} would replace the data's column of that name")
    return rows.map_batches(
        Scorer,
        fn_constructor_args=(engine_file.read_bytes(), "cuda" if gpus else "cpu", threads),
        batch_size=batch,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=threads,
        num_gpus=gpus,
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m examples.ray.score", description=__doc__)
    parser.add_argument("engine", type=Path)
    parser.add_argument("data", help="a Parquet file, or a folder of them")
    parser.add_argument("results", help="a folder for Parquet files")
    parser.add_argument("--address", help="a Ray cluster to join; by default one is started on loopback")
    parser.add_argument("--batch", type=int, default=256, help="the rows that a worker takes at a time")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--gpus", type=float, default=0, help="for each worker; with 0 it runs on the CPU")
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    flags = parser.parse_args()
    with cluster(flags.address):
        try:
            rows = ray.data.read_parquet(flags.data)
            scored = score(rows, flags.engine, flags.batch, flags.workers, flags.gpus, flags.threads)
        except (OSError, ValueError) as error:
            parser.error(str(error))
        scored.write_parquet(flags.results)


if __name__ == "__main__":
    main()
