"""The examples in examples/ray, on a real cluster that listens on loopback only."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import numpy as np
import pytest

import octavo

pytest.importorskip("ray", reason="scripts/requirements/ray.txt is not installed")

import psutil  # Ray brings it.
import pyarrow.parquet
import ray.data
import ray.serve

from examples.ray import score, serve
from examples.ray.cluster import cluster

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module", autouse=True)
def local_cluster():
    with cluster(cpus=2):
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == [LOOPBACK]
        yield


@pytest.fixture(scope="module")
def engine_file(digits_model, digits, tmp_path_factory):
    path, shape = tmp_path_factory.mktemp("ray") / "digits.engine", "1x3x32x32,4x3x32x32,4x3x32x32"
    octavo.build(
        digits_model, calib=digits, calibrator="minmax", shape={"input": shape}, device="cpu", threads=1
    ).save(path)
    return path


@pytest.fixture(scope="module")
def expected(engine_file, digits):
    return octavo.load(engine_file, "cpu", threads=1).run_data(digits)["logits"]


def listening_addresses():
    family = {os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))}
    listeners = [s for s in psutil.net_connections() if s.pid in family and s.status == psutil.CONN_LISTEN]
    return {listener.laddr.ip.removeprefix("::ffff:") for listener in listeners}


def post(port, body):
    connection = HTTPConnection(LOOPBACK, port, timeout=60)
    try:
        connection.request("POST", "/", body if isinstance(body, str) else json.dumps(body))
        response = connection.getresponse()
        return response.status, int(response.getheader("Batch-Size", 0)), json.load(response)
    finally:
        connection.close()


def test_serve_batches_requests_and_refuses_bad_ones_alone(engine_file, digits, expected):
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    ray.serve.start(http_options={"host": LOOPBACK, "port": port})
    try:
        # A batch waits until it is full, so timing does not decide how these twelve are batched.
        ray.serve.run(serve.application(engine_file, wait_ms=30_000))
        assert listening_addresses() == {LOOPBACK}
        good = [{"input": picture.tolist()} for picture in digits[:8]]
        with ThreadPoolExecutor(8) as pool:
            full = list(pool.map(lambda body: post(port, body), good))
            mixed = list(pool.map(lambda body: post(port, body), [*good[:2], {"input": [1]}, {"input": [2]}]))
        assert [reply[:2] for reply in full] == [(200, 4)] * 8
        np.testing.assert_array_equal([reply[2]["logits"] for reply in full], expected[:8])
        assert [reply[:2] for reply in mixed] == [(200, 2)] * 2 + [(400, 0)] * 2
        assert "'input'" in mixed[2][2]["error"]
        for body, message in ({"x": 1}, "['input']"), ({"input": "a"}, "float32"), ("{", "Expecting"):
            status, _, reply = post(port, body)
            assert status == 400
            assert message in reply["error"]
    finally:
        ray.serve.shutdown()


def test_serve_refuses_a_fixed_batch(digits_model, tmp_path):
    octavo.build(digits_model, shape={"input": (2, 3, 32, 32)}, device="cpu", threads=1).save(
        tmp_path / "fixed"
    )
    with pytest.raises(ValueError, match=r"'input' is .* free from 1"):
        serve.application(tmp_path / "fixed")


def test_data_scores_every_row(engine_file, digits, expected, tmp_path):
    pictures = pyarrow.FixedShapeTensorArray.from_numpy_ndarray(digits)
    pyarrow.parquet.write_table(
        pyarrow.table({"id": range(len(digits)), "input": pictures}), tmp_path / "data.parquet"
    )
    rows = ray.data.read_parquet(tmp_path / "data.parquet")
    score.score(rows, engine_file, batch=10).write_parquet(tmp_path / "results")
    results = pyarrow.parquet.read_table(tmp_path / "results").sort_by("id")
    assert results.column_names == ["id", "logits"]
    np.testing.assert_array_equal(results["logits"].to_pylist(), expected)
    with pytest.raises(ValueError, match="no column for the input 'input'"):
        score.score(ray.data.from_items([{"image": 1}]), engine_file)
