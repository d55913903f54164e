"""A user's script for what release 0.1 has beyond api_0_1.py: bodies, and sizes that the data decides. Never
edit it.

It runs in a folder that has chooser.onnx, of tests/e2e/small_models.py.
"""

import numpy as np

import octavo

engine = octavo.build("chooser.onnx", device="cpu")
assert engine.outputs[0].from_data
assert engine.output_shapes({"x": (4,)}) == {"places": (1, -1)}
assert [len(layer["bodies"]) for layer in engine.inspect()["layers"] if layer["kind"] == "if"] == [2]
assert engine.run({"x": np.float32([3, -1, 0, 2])})["places"].tolist() == [[0, 3]]
assert engine.run({"x": np.float32([1, -5, 0, 2])})["places"].tolist() == [[1]]
print("passed")
