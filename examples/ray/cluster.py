"""Joins a Ray cluster, or starts one that stays on this machine."""

import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import ray


def _private_environment(home: Path) -> dict[str, str]:
    # Without this file, Ray asks three clouds' metadata services where it is, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name, this keeps Ray on loopback on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


@contextmanager
def cluster(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """Without an address: a new cluster on loopback, with no dashboard and no calls to other hosts."""
    with ExitStack() as stack:
        if address:
            ray.init(address)
        else:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.enter_context(mock.patch.dict(os.environ, _private_environment(home)))
            # This process has read the variable already.
            stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            # Finding a TPU would also ask a metadata service.
            ray.init("local", num_cpus=cpus, resources={"TPU": 0}, include_dashboard=False)
        stack.callback(ray.shutdown)
        yield
