"""Questions about what `octavo inspect --json` prints."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def _tensor_names(holder: Json) -> set[str]:
    return {tensor["name"] for tensor in holder["inputs"] + holder["outputs"]}


def inner_reformats(plan: Json) -> list[Json]:
    """The reformats that touch neither an input nor an output of the model, nor a view of one."""
    ends = _tensor_names(plan)
    views = [_tensor_names(layer) for layer in plan["layers"] if layer["kind"] == "view"]
    for names in views + views[::-1]:  # Forwards from the inputs, then backwards from the outputs.
        if ends & names:
            ends |= names
    return [x for x in plan["layers"] if x["kind"] == "reformat" and not ends & _tensor_names(x)]


def layer_with(plan: Json, node: str) -> Json:
    """The one layer that does this node's work. A comparison lists its layers alike."""
    found: list[Json] = [layer for layer in plan["layers"] if node in layer["nodes"]]
    (layer,) = found
    return layer


def all_layers(layers: list[Json]) -> Iterator[Json]:
    """With the links of chains and the layers of bodies."""
    for layer in layers:
        yield layer
        for part in (layer.get("links", []), *layer.get("bodies", [])):
            yield from all_layers(part)
