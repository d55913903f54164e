"""Preparing a model takes seconds, so each network is prepared once, and tests work on copies."""

import copy
import functools

import pytest
import torch

import octavo.torch
from tests.python.qat.qat_models import train


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(1)
    torch.set_num_threads(1)


@functools.cache
def _prepared(network):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = train(network(), network, 30)
        batches = [network.batch(32) for _ in range(2)]
        return model, octavo.torch.prepare(model, batches[0][0][:1], batches)


@pytest.fixture
def prepared():
    """Gives a network's float model, and that model just after `prepare`."""
    return lambda network: copy.deepcopy(_prepared(network))
