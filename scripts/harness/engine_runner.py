"""Drives build/bin/engine_runner, which builds, saves, loads and runs many models in one process."""

import subprocess
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import onnx
from onnx import helper, numpy_helper

from scripts.harness.program import Arrays, default_program


def encode_arrays(arrays: Arrays) -> bytes:
    """As a model whose outputs are constants. It needs one even when there is nothing to feed."""
    arrays = arrays or {"(nothing)": np.zeros(1, np.float32)}
    constants = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in arrays]
    model = helper.make_model(helper.make_graph([], "arrays", [], outputs, constants))
    return bytes(model.SerializeToString())


def decode_arrays(model: bytes) -> Arrays:
    tensors = onnx.load_from_string(model).graph.initializer
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


@dataclass
class Outcome:
    refusal: str | None = None
    outputs: Arrays = field(default_factory=dict)
    written: onnx.ModelProto | None = None


class RunnerError(Exception):
    """A crash, a hang, or an error that does not blame the model."""


class EngineRunner:
    def __init__(self) -> None:
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def operators(self) -> dict[str, bool]:
        """Each operator, and whether it stands in a graph as itself."""
        lines = self._ask(b"list")[1].decode().splitlines()
        return {name: fate == "kept" for name, fate in map(str.split, lines)}

    def newest_opset(self) -> int:
        return int(self._ask(b"list")[2])

    def run(self, device: str, model: onnx.ModelProto, inputs: Arrays) -> Outcome:
        answer = self._ask(b"run", device.encode(), model.SerializeToString(), encode_arrays(inputs))
        if answer[0] == b"refused":
            return Outcome(answer[1].decode(errors="replace"))
        return Outcome(None, decode_arrays(answer[1]), onnx.load_from_string(answer[2]))

    def layers(self, device: str, model: onnx.ModelProto, precision: str) -> list[list[str]] | None:
        """A node, and the kind and precision of a layer that works for it. None if the model is refused."""
        answer = self._ask(b"plan", device.encode(), model.SerializeToString(), precision.encode())
        return None if answer[0] == b"refused" else [line.split() for line in answer[1].decode().splitlines()]

    def _start(self) -> None:
        program = default_program().with_name("engine_runner")
        self._process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def _ask(self, *request: bytes) -> list[bytes]:
        sink, source = self._process.stdin, self._process.stdout
        assert sink is not None
        assert source is not None
        for text in (*request, b"", b"", b"")[:4]:
            sink.write(len(text).to_bytes(8, "little") + text)
        sink.flush()
        answer = [source.read(int.from_bytes(source.read(8), "little")) for _ in range(4)]
        if answer[0] in (b"ok", b"refused"):
            return answer
        # After a fault on a GPU, the process is of no more use.
        self._process.communicate()
        status = self._process.returncode
        self._start()
        raise RunnerError(answer[1].decode(errors="replace") or f"it ended with status {status}")
