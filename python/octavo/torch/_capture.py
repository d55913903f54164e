"""A model as the graph that `torch.export` sees, and how to run that graph for training.

The graph is captured in eval mode, since that is what the engine runs. It holds no state: each run reads the
model's present parameters and buffers, and its BatchNorm and dropout follow their modules' modes.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export.graph_signature import InputKind
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils import _pytree as pytree

from .._errors import InputError, InputTypeError

aten = torch.ops.aten

# Given a reader, one of its operands and that operand's value, returns what the reader gets.
Rounder = Callable[[fx.Node, fx.Node, Any], Any]

_DROPOUTS = {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"}


class ExportError(InputError):
    """The model cannot be captured, or cannot be written as ONNX."""


def operator_name(node: fx.Node) -> str:
    """`relu` for `aten.relu.default` and for `aten.relu_.default`."""
    return str(getattr(node.target, "__name__", "")).split(".")[0].rstrip("_")


def module_path(node: fx.Node) -> str:
    """The name of the innermost module whose `forward` made the node."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return str(paths[-1]) if paths else ""


def first_cause(error: BaseException) -> str:
    """PyTorch wraps the reason for a failed export in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: " + str(error).strip().partition("\n")[0]


class _DistinctDropout(torch.overrides.TorchFunctionMode):
    """In eval mode a dropout returns its very input, whose later readers would be traced as the dropout's."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and "dropout" in getattr(func, "__name__", "") and not (kwargs or {}).get("inplace"):
            args = (args[0].clone(), *args[1:])
        return func(*args, **(kwargs or {}))


class Capture:
    """Never changes once it is made, so copies of a model share it."""

    def __init__(self, model: nn.Module, example: Any, dynamic_shapes: Any) -> None:
        """`model` is on the CPU, in eval mode."""
        self._signature = inspect.signature(model.forward)
        self._example_keys = list(example) if isinstance(example, Mapping) else None
        self._example_length = len(example) if isinstance(example, tuple | list) else 1
        args, kwargs = pytree.tree_map_only(Tensor, lambda x: x.detach().cpu(), self._arguments(example))
        if dynamic_shapes is None:
            args, kwargs = pytree.tree_map_only(Tensor, _at_least_two, (args, kwargs))
            dynamic_shapes = torch.export.ShapesCollection()
            for leaf in pytree.tree_leaves((args, kwargs)):
                if isinstance(leaf, Tensor) and leaf.dim() > 0:
                    dynamic_shapes[leaf] = {0: torch.export.Dim.AUTO}
        try:
            with _DistinctDropout():
                self.program = torch.export.export(
                    model, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False
                )
        except Exception as error:
            raise ExportError(
                f"torch.export cannot capture {type(model).__name__}: {first_cause(error)}",
                "check that the model runs on the example, and that no Python branch or loop depends "
                "on a tensor's values",
            ) from error
        self._structure = pytree.tree_structure((args, kwargs))
        self.nodes: dict[str, fx.Node] = {node.name: node for node in self.program.graph.nodes}
        specs = self.program.graph_signature.input_specs
        self.inputs = [self.nodes[spec.arg.name] for spec in specs if spec.kind == InputKind.USER_INPUT]
        self.state = {spec.arg.name: spec for spec in specs if spec.kind != InputKind.USER_INPUT}

    def __deepcopy__(self, memo: object) -> "Capture":
        return self

    def _bind(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        bound = self._signature.bind(*args, **kwargs)
        return bound.args, bound.kwargs

    def _arguments(self, batch: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """As much of a batch as the example had, which leaves out the labels."""
        if self._example_keys is None:
            items = batch if isinstance(batch, tuple | list) else [batch]
            return self._bind(items[: self._example_length], {})
        if not isinstance(batch, Mapping) or any(key not in batch for key in self._example_keys):
            raise InputTypeError(f"each batch must be a dict with the example's keys, {self._example_keys}")
        return self._bind((), {key: batch[key] for key in self._example_keys})

    def flatten(self, args: Any, kwargs: Any) -> list[Any]:
        """The value of each of `inputs`, checked against what the graph takes for granted."""
        leaves, structure = pytree.tree_flatten(self._bind(args, kwargs))
        if structure != self._structure:
            names = ", ".join(node.name for node in self.inputs)
            raise InputTypeError(f"the model was prepared for the arguments ({names}), and takes only those")
        for node, leaf in zip(self.inputs, leaves, strict=True):
            _check_input(node.name, node.meta.get("val"), leaf)
        return list(leaves)

    def feed(self, batch: Any) -> dict[str, Any]:
        """A calibration batch as arrays, by the ONNX model's input names."""
        leaves = self.flatten(*self._arguments(batch))
        named = zip(self.inputs, leaves, strict=True)
        return {node.name: leaf.numpy(force=True) for node, leaf in named if isinstance(leaf, Tensor)}

    def is_constant(self, node: fx.Node) -> bool:
        """Whether the node's value follows from the model's state alone."""
        return node not in self._variable

    @functools.cached_property
    def _variable(self) -> set[fx.Node]:
        found = set(self.inputs)
        for node in self.nodes.values():
            if found.intersection(node.all_input_nodes):
                found.add(node)
        return found

    def constant(self, model: nn.Module, node: fx.Node) -> Any:
        """The present value of a node that `is_constant`."""
        if node.op != "placeholder":
            args, kwargs = fx.map_arg((node.args, node.kwargs), lambda x: self.constant(model, x))
            return _call(node, args, kwargs, _device_of(model))
        spec = self.state[node.name]
        if spec.kind in (InputKind.PARAMETER, InputKind.BUFFER):
            return functools.reduce(getattr, spec.target.split("."), model)
        return self.program.constants[spec.target].to(_device_of(model))

    def run(self, model: nn.Module, inputs: list[Any], rounder: Rounder) -> Any:
        """The model's result, in the structure that its own `forward` gives."""
        state = [self.constant(model, self.nodes[name]) for name in self.state]
        outputs = _Runner(self.program.graph_module, model, rounder).run(*state, *inputs)
        return pytree.tree_unflatten(outputs, self.program.call_spec.out_spec)


def _at_least_two(example: Tensor) -> Tensor:
    """A size of 1 would be traced as fixed. The copy also parts inputs that are one tensor."""
    return torch.cat([example, example]) if example.shape[:1] == (1,) else example.clone()


def _check_input(name: str, traced: Any, given: Any) -> None:
    if not isinstance(traced, Tensor):
        if isinstance(given, Tensor) or given != traced:
            raise InputError(f"input '{name}' was fixed at {traced!r} by the example, but is {given!r}")
        return
    if not isinstance(given, Tensor):
        raise InputTypeError(f"input '{name}' must be a tensor, but is a {type(given).__name__}")
    sizes = [int(str(size)) if str(size).isdigit() else None for size in traced.shape]
    if given.dim() != len(sizes) or any(a not in (None, b) for a, b in zip(sizes, given.shape, strict=True)):
        expected = ", ".join("any" if size is None else str(size) for size in sizes)
        raise InputError(
            f"input '{name}' has the shape {list(given.shape)}, but the model was prepared for [{expected}]",
            "give prepare() dynamic_shapes that free this axis",
        )


def _device_of(model: nn.Module) -> torch.device:
    return next(model.parameters(), torch.empty(0)).device


def _call(node: fx.Node, args: Any, kwargs: Any, device: torch.device) -> Any:
    """Runs a node without what it assumed of the example's device, type and strides."""
    if node.target is aten._assert_tensor_metadata.default:
        return None
    target: Any = aten.reshape.default if node.target is aten.view.default else node.target
    args, kwargs = fx.node.map_aggregate((args, kwargs), lambda x: device if type(x) is torch.device else x)
    return target(*args, **kwargs)


class _Runner(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule, model: nn.Module, rounder: Rounder) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self.model, self.rounder, self.device = model, rounder, _device_of(model)

    def run_node(self, node: fx.Node) -> Any:
        if node.op != "call_function":
            return super().run_node(node)
        args, kwargs = fx.map_arg((node.args, node.kwargs), lambda x: self.rounder(node, x, self.env[x]))
        name = operator_name(node)
        if name == "batch_norm" or name in _DROPOUTS:
            module = self.model.get_submodule(module_path(node))
            if name in _DROPOUTS:
                args = (*args[:2], args[2] or module.training)
            elif isinstance(module, _BatchNorm):
                # Not the module's own forward, in which a subclass may do more.
                return _BatchNorm.forward(module, args[0])
        return _call(node, args, kwargs, self.device)
