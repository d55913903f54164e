"""PyTorch's tensors on the host. They are here because only this folder's tests run where PyTorch is."""

import numpy as np
import pytest
import torch

import octavo
from tests.python.tiny_models import SUM

A = np.arange(32, dtype=np.float32).reshape(8, 4)


def test_tensors_are_read_and_written_whatever_their_strides():
    adder = octavo.build(SUM, device="cpu", threads=1)
    a, y = torch.tensor(A, requires_grad=True), torch.empty(8, 4)
    for b in (a, a.T.contiguous().T, A):
        np.testing.assert_array_equal(adder.run({"a": a, "b": b})["y"], 2 * A)
        adder.run({"a": a, "b": b}, outputs={"y": y.zero_()})
        np.testing.assert_array_equal(y, 2 * A)
    for b in (a.bfloat16(), a.to("meta"), a.to_sparse()):
        with pytest.raises(octavo.InputTypeError, match="input 'b'"):
            adder.run({"a": a, "b": b})


def test_a_data_loader_calibrates(digits_model, digits_engine, digits):
    pairs = torch.utils.data.TensorDataset(torch.from_numpy(digits), torch.arange(len(digits)))
    loader = torch.utils.data.DataLoader(pairs, batch_size=5)
    engine = octavo.build(
        digits_model, calib=loader, calibrator="minmax", device=torch.device("cpu"), threads=1
    )
    assert engine.ranges() == digits_engine.ranges()
