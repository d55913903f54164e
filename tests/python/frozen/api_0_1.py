"""A user's script for release 0.1, which uses every name and keyword that the package had then. Never edit
it: if it stops passing, so have users' scripts. A release that adds to the interface adds a file.

It runs in a folder that has m.onnx, the classifier of tests/e2e/small_models.py.
"""

import pickle
import warnings
from pathlib import Path

import numpy as np

import octavo

CPU = {"device": "cpu", "threads": 1}
samples = np.sin(np.arange(16 * 192) ** 2).astype(np.float32).reshape(16, 3, 8, 8)
x = samples[:2]
messages, steps = [], []
watch = {
    "log": lambda level, text: messages.append(level),
    "progress": lambda task, done, total: steps.append(task),
}

assert isinstance(octavo.__version__, str)
model = octavo.describe_model("m.onnx", shape={"x": (2, 3, 8, 8)})
assert isinstance(model, octavo.ModelInfo)
assert (model.inputs[0].name, model.outputs[0].shape) == ("x", (2, 5))
assert (model.quantized, model.float_type) == (False, "fp32")
assert isinstance(model.nodes[0], octavo.NodeInfo)
assert (model.nodes[0].name, model.nodes[0].outputs[0].name) == ("stem_node", "stem")


def closeness(judged):
    assert isinstance(judged[0], octavo.Sample)
    np.testing.assert_array_equal(judged[0].inputs["x"][0], samples[judged[0].index])
    return -max(np.abs(sample.expected["y"] - sample.outputs["y"]).max() for sample in judged)


engine = octavo.build(
    Path("m.onnx"),
    precision="int8",
    float="fp32",
    calib=({"x": batch} for batch in np.split(samples, 4)),
    preprocess=None,
    calibrator="minmax",
    symmetric=True,
    shape={"x": ((1, 3, 8, 8), (2, 3, 8, 8), (4, 3, 8, 8))},
    layer_precision={"y_node": "fp32"},
    output_precision=[("body_relu", "fp32")],
    soft_precision=False,
    no_fuse="stem_relu_node",
    metric=closeness,
    min_metric=-1,
    sparsity=False,
    skip_padding=False,
    timing_cache="timings",
    workspace="1M",
    **CPU,
    **watch,
)
assert isinstance(engine, octavo.Engine)
assert steps
assert "detail" in messages
assert engine.device == "cpu"
(port,) = engine.inputs
assert isinstance(port, octavo.TensorInfo)
assert (port.name, port.dtype, port.shape, port.layout) == ("x", np.float32, ("N", 3, 8, 8), "nchw")
assert (port.scale, port.zero_point, port.min[0], port.opt[0], port.max[0]) == (None, None, 1, 2, 4)
assert engine.output_shapes({"x": (3, 3, 8, 8)}) == {engine.outputs[0].name: (3, 5)}

y = engine.run({"x": x})["y"]
own = np.empty_like(y)
assert engine.run(x, outputs={"y": own}, stream=None)["y"] is own
engine.wait()
engine.save("engine")
context = engine.context()
assert isinstance(context, octavo.Context)
for result in (
    {"y": own},
    context.run({"x": x}, outputs=None, stream=None),
    octavo.Context(engine).run(x),
    octavo.load("engine", "cpu", threads=1, log=watch["log"]).run(x),
    octavo.load(engine.to_bytes(), **CPU).run(x),
    pickle.loads(pickle.dumps(engine)).run(x),
    engine.run_data([x], preprocess=None, progress=watch["progress"]),
):
    np.testing.assert_array_equal(result["y"], y)
context.wait()

plan = engine.inspect(html=None)
assert {"device", "int8_mac_share", "layers", "inputs", "outputs", "folded"} <= plan.keys()
assert {"name", "kind", "precision", "nodes", "tactic", "why", "inputs", "outputs"} <= plan["layers"][
    0
].keys()
assert len(engine.summary(layers=True)) > len(engine.summary())
times = engine.bench(shape={"x": (2, 3, 8, 8)}, seconds=0, profile=True, copies=True)
assert {"device", "median_ms", "min_ms", "p99_ms", "samples_per_s", "layers"} <= times.keys()

errors = octavo.compare(
    "m.onnx",
    engine,
    x,
    preprocess=None,
    labels=[0, 4],
    reference={"y": y},
    target=25,
    layer_samples=1,
    html=None,
    **watch,
)
assert errors["outputs"]["y"]["sqnr_db"] > 20
assert {"name", "nodes", "sqnr_db", "alone_db"} <= errors["layers"][0].keys()

engine.export_model("q.onnx")
assert octavo.describe_model("q.onnx").quantized
engine.export_ranges("ranges.cache", log=watch["log"])
for ranges in ("ranges.cache", engine.ranges()):
    other = octavo.build(
        Path("m.onnx").read_bytes(), ranges=ranges, io_format={"x": "int8:nhwc"}, **CPU, **watch
    )
    assert (other.inputs[0].dtype, other.inputs[0].shape) == (np.int8, ("N", 8, 8, 3))
searched = octavo.build("m.onnx", calib=samples, min_sqnr=20, **CPU, **watch)
assert octavo.diff("engine", searched, x, preprocess=None, seconds=0, html="diff.html", **watch)["layers"]
assert Path("diff.html").exists()

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    octavo.build("m.onnx", invent_ranges=True, force_sparsity=True, **CPU)
assert caught[0].category is octavo.OctavoWarning


def failure(work):
    try:
        work()
    except octavo.Error as error:
        return error
    raise AssertionError("nothing was raised")


raw = octavo.Preprocessing(mean=(0,), std=(1,), white=255, bgr=True)
missing = failure(lambda: engine.run_data("no pictures", preprocess=raw))
assert isinstance(missing, octavo.InputError)
assert isinstance(missing, ValueError)
assert missing.cause
assert missing.remedy
assert isinstance(failure(lambda: engine.run(x.astype(np.int32))), octavo.InputTypeError)
assert {"__dlpack__", "__dlpack_device__", "numpy"} <= vars(octavo.DeviceArray).keys()
print("passed")
