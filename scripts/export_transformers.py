"""Exports tiny transformers with random weights into tests/e2e/exports, so that the tests need no PyTorch.

    python -m scripts.export_transformers [--copies FOLDER] [GLOB ...]

It makes those of EXPORTS that match a glob and name the installed major version of `transformers`.
"""

import argparse
import fnmatch
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers

from scripts.harness import exports
from scripts.harness.exports import PADDING_ID, POSITIONS, VOCABULARY
from scripts.harness.program import save_arrays

# MODEL-EXPORTER-OPSET-ATTENTION-TRANSFORMERS. Each export takes seconds, so these vary all five at once.
EXPORTS = """
    bert-script-17-sdpa-v5        gpt2-script-14-eager-v5       gpt2past-script-17-sdpa-v5
    bert-script-14-eager-v5       bert-dynamo-18-eager-v5       bert-dynamo-23-sdpa-v5
    gpt2-dynamo-20-sdpa-v5        gpt2past-dynamo-18-eager-v5   gpt2past-dynamo-23-sdpa-v5
    distilbert-script-15-eager-v5 roberta-script-16-sdpa-v5     vit-script-11-eager-v5
    whisper-script-20-sdpa-v5     detr-script-17-eager-v5       distilbert-dynamo-21-sdpa-v5
    roberta-dynamo-18-eager-v5    minilm-dynamo-22-sdpa-v5      vit-dynamo-23-sdpa-v5
    whisper-dynamo-19-eager-v5    detr-dynamo-18-sdpa-v5
    bert-script-11-eager-v4       minilm-script-14-sdpa-v4      distilbert-script-12-eager-v4
    gpt2past-script-13-eager-v4   gpt2-script-17-sdpa-v4        detr-script-12-eager-v4
    roberta-dynamo-18-sdpa-v4
""".split()  # noqa: SIM905

WIDTH, HEADS, LAYERS, INNER = 64, 2, 2, 128
ENCODER = {
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_hidden_layers": LAYERS,
    "intermediate_size": INNER,
}
SEQUENCE_TO_SEQUENCE = {"d_model": WIDTH} | {
    f"{half}_{key}": value
    for half in ("encoder", "decoder")
    for key, value in {"layers": LAYERS, "attention_heads": HEADS, "ffn_dim": INNER}.items()
}
TEXT = {"vocab_size": VOCABULARY, "max_position_embeddings": POSITIONS, "pad_token_id": PADDING_ID}
EXAMPLE = {"batch": 3, "sequence": 7, "past": 5, "total": 12, "height": 48, "width": 56}

Tensors = dict[str, torch.Tensor]
Axes = dict[str, tuple[int | str, ...]]  # Of each input; a name is a free size.


def by_keywords(model: Any, inputs: Tensors) -> Tensors:
    return {name: value for name, value in model(**inputs).items() if isinstance(value, torch.Tensor)}


def mean_pooled(model: Any, inputs: Tensors) -> Tensors:
    """As sentence-transformers ends a model."""
    tokens = model(**inputs).last_hidden_state
    weights = inputs["attention_mask"].unsqueeze(-1).expand(tokens.size()).float()
    mean = (tokens * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
    return {"sentence_embedding": torch.nn.functional.normalize(mean)}


def with_past(model: Any, inputs: Tensors) -> Tensors:
    past: Any = [(inputs[f"past.{i}.key"], inputs[f"past.{i}.value"]) for i in range(LAYERS)]
    if major_version() >= 5:
        pairs, past = past, transformers.DynamicCache()
        for index, (key, value) in enumerate(pairs):
            past.update(key, value, index)
    others = {name: value for name, value in inputs.items() if not name.startswith("past")}
    result = model(**others, past_key_values=past, use_cache=True)
    outputs = {"logits": result.logits}
    for index, (key, value, *_) in enumerate(result.past_key_values):
        outputs |= {f"present.{index}.key": key, f"present.{index}.value": value}
    return outputs


@dataclass(frozen=True)
class Recipe:
    model: Any
    axes: Axes
    call: Callable[[Any, Tensors], Tensors] = by_keywords


def recipe(kind: str, attention: str) -> Recipe:
    t, common = transformers, {"attn_implementation": attention}
    text: Axes = dict.fromkeys(["input_ids", "attention_mask"], ("batch", "sequence"))
    typed: Axes = text | {"token_type_ids": ("batch", "sequence")}
    if kind == "bert":
        return Recipe(t.BertModel(t.BertConfig(**ENCODER, **TEXT, **common)), typed)
    if kind == "minilm":
        return Recipe(t.BertModel(t.BertConfig(**ENCODER, **TEXT, **common), False), typed, mean_pooled)
    if kind == "roberta":
        return Recipe(t.RobertaModel(t.RobertaConfig(**ENCODER, **TEXT, **common)), text)
    if kind == "distilbert":
        config = t.DistilBertConfig(
            dim=WIDTH, n_heads=HEADS, n_layers=LAYERS, hidden_dim=INNER, **TEXT, **common
        )
        return Recipe(t.DistilBertForSequenceClassification(config), text)
    if kind == "vit":
        config = t.ViTConfig(image_size=32, patch_size=8, num_labels=10, **ENCODER, **common)
        return Recipe(t.ViTForImageClassification(config), {"pixel_values": ("batch", 3, 32, 32)})
    if kind == "whisper":
        config = t.WhisperConfig(num_mel_bins=16, max_source_positions=24, **SEQUENCE_TO_SEQUENCE, **common)
        return Recipe(t.WhisperModel(config).encoder, {"input_features": ("batch", 16, 48)})
    if kind == "detr":
        trunk = t.ResNetConfig(
            embedding_size=16, hidden_sizes=[64, 64], depths=[1, 1], out_features=["stage2"]
        )
        unnamed = {"use_timm_backbone": False, "use_pretrained_backbone": False, "backbone": None}
        apart = {"attn_implementation": {"": attention, "backbone_config": "eager"}}
        extra: dict[str, Any] = common | unnamed if major_version() < 5 else apart
        config = t.DetrConfig(backbone_config=trunk, num_queries=10, **SEQUENCE_TO_SEQUENCE, **extra)
        axes: Axes = {
            "pixel_values": ("batch", 3, "height", "width"),
            "pixel_mask": ("batch", "height", "width"),
        }
        return Recipe(t.DetrForObjectDetection(config), axes)
    config = t.GPT2Config(n_embd=WIDTH, n_head=HEADS, n_layer=LAYERS, use_cache=False, **TEXT, **common)
    if kind == "gpt2":
        return Recipe(t.GPT2LMHeadModel(config), text)
    past: Axes = {
        f"past.{index}.{part}": ("batch", HEADS, "past", WIDTH // HEADS)
        for index in range(LAYERS)
        for part in ("key", "value")
    }
    return Recipe(t.GPT2LMHeadModel(config), text | {"attention_mask": ("batch", "total")} | past, with_past)


def major_version() -> int:
    return int(transformers.__version__.split(".")[0])


def randomize(model: Any) -> None:
    """The library's own weights are so small that attention is uniform, and its biases are zero."""
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.dim() > 1:
            transposed = ".c_" in name  # GPT-2's products.
            tensor.normal_(0, (len(tensor) if transposed else tensor[0].numel()) ** -0.5)
        elif name.endswith(("weight", "running_var")):
            tensor.uniform_(0.7, 1.3)
        else:
            tensor.normal_(0, 0.1)


class Positional(torch.nn.Module):
    """The exporters want tensors in and tensors out."""

    def __init__(self, source: Recipe) -> None:
        super().__init__()
        self.model, self.names, self.call = source.model, list(source.axes), source.call

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.call(self.model, dict(zip(self.names, tensors, strict=True))).values())


def example(name: str, axes: tuple[int | str, ...]) -> torch.Tensor:
    shape = [EXAMPLE[size] if isinstance(size, str) else size for size in axes]
    if not name.endswith(("_ids", "_mask")):
        return torch.randn(shape)
    tensor = torch.ones(shape, dtype=torch.int64)
    tensor[-1, ..., -2:] = 0  # Tracing a mask without padding may drop it.
    return tensor


def export(name: str, path: Path) -> None:
    kind, exporter, opset, attention, _ = name.split("-")
    source = recipe(kind, attention)
    randomize(source.model)
    module = Positional(source).eval()
    inputs = {name: example(name, axes) for name, axes in source.axes.items()}
    free = {
        name: {axis: size for axis, size in enumerate(axes) if isinstance(size, str)}
        for name, axes in source.axes.items()
    }
    dynamo = exporter == "dynamo"
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=list(source.call(source.model, inputs)),
        opset_version=int(opset),
        dynamo=dynamo,
        external_data=False,
        verbose=False,
        **({"dynamic_shapes": (tuple(free.values()),)} if dynamo else {"dynamic_axes": free}),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("globs", nargs="*", default=["*"], metavar="GLOB")
    parser.add_argument("--copies", type=Path, help="also write each as a whole model, with inputs, here")
    arguments = parser.parse_args()
    for name in fnmatch.filter(EXPORTS, f"*-v{major_version()}"):
        if not any(fnmatch.fnmatch(name, glob) for glob in arguments.globs):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            export(name, Path(scratch, "model.onnx"))
            exports.store(onnx.load(Path(scratch, "model.onnx")), name)
        if arguments.copies:
            model = exports.load(name)
            onnx.save(model, arguments.copies / f"{name}.onnx")
            save_arrays(arguments.copies / f"{name}.npz", exports.make_inputs(model, exports.Sizes(4, 19, 6)))
        print(name, flush=True)


if __name__ == "__main__":
    main()
