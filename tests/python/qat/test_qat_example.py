"""The example's claims."""

import pytest

from examples.qat import train


@pytest.mark.filterwarnings("ignore:.*low SQNR")
def test_training_wins_back_what_calibration_loses():
    results = train.main()
    lost = results["FP32"] - results["INT8, calibration alone"]
    assert results["FP32"] > 80
    assert lost > 10
    assert results["FP32"] - results["INT8, after training"] < lost / 4
    assert results["Agreement with PyTorch"] >= 99
