"""A context outlives a GPU that runs out of memory. The GPU is a stand-in."""

import os
import subprocess
import sys

from tests.python.fake_libraries import fake_gpu

# Each mebibyte more moves the failure to a later allocation: an input, the output, then the inner tensors.
SCRIPT = """
import os
import numpy as np
import onnx.parser
import octavo

model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
    m (float[n, 256] x) => (float[n, 256] y) { a = Softmax <axis = 0> (x) y = Softmax <axis = 1> (a) }''')
context = octavo.build(model, device="cuda").context()
small, large = np.ones((2, 256), np.float32), np.ones((2048, 256), np.float32)
for mebibytes in range(1, 64):
    os.environ["FAKE_GPU_MEBIBYTES"] = str(mebibytes)
    try:
        assert context.run(large)["y"].shape == large.shape
        break
    except octavo.Error as error:
        assert "out of memory" in error.cause and "device='cpu'" in error.remedy, error
    print("# failed", flush=True)
    assert context.run(small)["y"].shape == small.shape
    print("# ran", flush=True)
"""


def test_a_context_runs_again_after_each_allocation_that_fails(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        env=os.environ | fake_gpu(tmp_path),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    recoveries = [text.partition("# ran")[0] for text in result.stdout.split("# failed")[1:]]
    assert 6 <= len(recoveries) < 63
    assert all("launch" in calls for calls in recoveries)
