"""Fixtures for tests of the installed package; scripts/test.sh installs it."""

import pytest

import octavo
from examples.digits.data import generate
from scripts.harness.program import ROOT


@pytest.fixture(scope="session")
def digits_model():
    return ROOT / "examples/digits/digits.onnx"


@pytest.fixture(scope="session")
def digits():
    return generate(32, seed=1)[0]


@pytest.fixture(scope="session")
def digits_engine(digits_model, digits):
    return octavo.build(digits_model, calib=digits, calibrator="minmax", device="cpu", threads=1)
