"""Questions about what `octavo inspect --json` prints."""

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
