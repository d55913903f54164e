"""The ONNX model behind a network: reads it into layers and tensors, and writes the script's changes back.

Only parsing imports this file, so a script that just runs engines needs no `onnx` package.
"""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ._base import RefusalError
from ._dims import Dims, from_numpy, nptype
from ._enums import DataType, LayerType
from ._network import ILayer, INetworkDefinition, ITensor
from ._operators import LAYER_TYPES

_WEIGHTED = (LayerType.CONVOLUTION, LayerType.DECONVOLUTION, LayerType.SCALE)
_PROTOBUF_LIMIT = (1 << 31) - (1 << 24)


def _data_type(element_type: int) -> DataType:
    """FLOAT where ONNX's inference cannot tell, or TensorRT has no such type."""
    if element_type not in onnx.helper.get_all_tensor_dtypes():
        return DataType.FLOAT
    return from_numpy(onnx.helper.tensor_dtype_to_np_dtype(element_type)) or DataType.FLOAT


def _element_type(dtype: DataType) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(nptype(dtype)))


def _dims(info: onnx.ValueInfoProto) -> Dims:
    return Dims(
        max(dim.dim_value, -1) if dim.HasField("dim_value") else -1 for dim in info.type.tensor_type.shape.dim
    )


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, names)


def _resize(info: onnx.ValueInfoProto, shape: Dims) -> None:
    for axis, (dim, old, new) in enumerate(
        zip(info.type.tensor_type.shape.dim, _dims(info), shape, strict=True)
    ):
        if new != old and new >= 0:
            dim.dim_value = new
        elif new != old:
            dim.dim_param = f"{info.name}_dim{axis}"


class Source:
    def __init__(self, model: bytes, path: Path | None) -> None:
        """`path` locates external weights."""
        try:
            self._model = onnx.load_model_from_string(model)
        except DecodeError:
            raise RefusalError("it is cut short or not an ONNX model") from None
        if any(map(onnx.external_data_helper.uses_external_data, self._model.graph.initializer)) and not path:
            raise RefusalError(
                "its weights are in other files; use parse_from_file, or give parse the model's path"
            )
        try:
            if path:
                onnx.load_external_data_for_model(self._model, str(path.absolute().parent))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise RefusalError(f"its external weights cannot be read: {error}") from None
        if sum(len(weights.raw_data) for weights in self._model.graph.initializer) > _PROTOBUF_LIMIT:
            raise RefusalError("a model of over 2 GB is not covered by octavo.tensorrt; use octavo.build")

    def as_read(self) -> bytes:
        return bytes(self._model.SerializeToString())

    def fill(self, network: INetworkDefinition) -> None:
        graph = onnx.shape_inference.infer_shapes(self._model, data_prop=True).graph
        infos = {info.name: info for info in (*graph.value_info, *graph.output, *graph.input)}
        tensors: dict[str, ITensor] = {}
        for weights in graph.initializer:
            tensors[weights.name] = ITensor(
                network, weights.name, _data_type(weights.data_type), Dims(weights.dims)
            )
            tensors[weights.name]._is_constant = True

        def tensor(name: str) -> ITensor:
            if name not in tensors:
                info = infos.get(name, onnx.ValueInfoProto())
                tensors[name] = ITensor(
                    network, name, _data_type(info.type.tensor_type.elem_type), _dims(info)
                )
            return tensors[name]

        network._inputs = [tensor(info.name) for info in graph.input if info.name not in tensors]
        stored, taken = {weights.name for weights in graph.initializer}, set()
        for index, node in enumerate(graph.node):
            kind = LAYER_TYPES.get(node.op_type, LayerType.IDENTITY)
            inputs = [tensor(name) if name else None for name in node.input]
            outputs = [tensor(name) for name in node.output if name]
            if node.op_type == "Constant" or (inputs and all(x is None or x._is_constant for x in inputs)):
                for output in outputs:
                    output._is_constant = True
            # TensorRT's layers of these kinds hold their weights, unless another layer makes them.
            if kind in _WEIGHTED and stored.issuperset(filter(None, node.input[1:])):
                inputs = inputs[:1]
            unique = node.name and node.name not in taken
            name = node.name if unique else f"{node.op_type}_{index}"
            taken.add(name)
            network._layers.append(ILayer(name, kind, inputs, outputs))
        network._outputs = list(dict.fromkeys(tensor(info.name) for info in graph.output))
        network._tensors = list(tensors.values())
        network._source = self

    def edited(self, network: INetworkDefinition, casts: list[ITensor]) -> bytes:
        """With the network's names, input shapes and outputs. A Cast gives each of `casts` its new type."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        graph = model.graph
        del graph.value_info[:]
        del graph.output[:]
        inner = {tensor: tensor.name + ("/uncast" if tensor in casts else "") for tensor in network._tensors}
        _rename(graph, {tensor._model_name: name for tensor, name in inner.items()})
        for node, layer in zip(graph.node, network, strict=True):
            node.name = layer.name

        declared = {info.name: info for info in graph.input}
        for tensor in network._inputs:
            info = declared[inner[tensor]]
            info.name = tensor.name
            _resize(info, tensor.shape)
            if tensor in casts:
                info.type.tensor_type.elem_type = _element_type(tensor.dtype)
                graph.node.insert(0, _cast(tensor, tensor.name, inner[tensor], tensor._model_dtype))
        for tensor in network._outputs:
            graph.output.add(name=tensor.name)
            if tensor in casts and not tensor.is_network_input:
                graph.node.append(_cast(tensor, inner[tensor], tensor.name, tensor.dtype))
        return bytes(model.SerializeToString())


def _cast(port: ITensor, source: str, result: str, dtype: DataType) -> onnx.NodeProto:
    return onnx.helper.make_node("Cast", [source], [result], f"{port.name}/Cast", to=_element_type(dtype))
