"""The transformers, from Hugging Face's library: trained, or random at the same sizes."""

import shutil
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from benchmarks.catalogue import AUDIO_RATE, AUDIO_SECONDS, TOKENS, Model

# By name: the class, what sets its sizes apart from the library's defaults, and its outputs.
RECIPES: dict[str, tuple[str, dict[str, Any], tuple[str, ...]]] = {
    "bert": ("BertModel", {}, ("last_hidden_state", "pooler_output")),
    "distilbert": ("DistilBertForSequenceClassification", {}, ("logits",)),
    "minilm": (
        "BertModel",
        {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536},
        ("last_hidden_state",),
    ),
    "vit": ("ViTForImageClassification", {"num_labels": 1000}, ("logits",)),
    "detr": ("DetrForObjectDetection", {"use_pretrained_backbone": False}, ("logits", "pred_boxes")),
    "wav2vec2": ("Wav2Vec2ForCTC", {}, ("logits",)),
}
RECIPES["sparse-bert"] = RECIPES["bert"]
PUBLISHED = {"minilm": "Xenova/all-MiniLM-L6-v2"}  # Trained models that come as ONNX already.


def input_names(model: Model) -> list[str]:
    if model.reads == "pictures":
        return ["input"]
    if model.reads == "audio":
        return ["input_values"]
    return ["input_ids", "attention_mask", *([] if model.name == "distilbert" else ["token_type_ids"])]


class Plain(nn.Module):
    """Takes and gives tensors in a fixed order, as the exporter and torch.compile like it."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        class_name, sizes, self.outputs = RECIPES[model.name]
        kind = getattr(transformers, class_name)
        torch.manual_seed(0)
        self.net = kind.from_pretrained(model.hub_name) if model.trained else kind(kind.config_class(**sizes))
        self.keywords = ["pixel_values"] if model.reads == "pictures" else input_names(model)
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        results = self.net(**dict(zip(self.keywords, inputs, strict=True)))
        return tuple(results[name] for name in self.outputs)


def example_inputs(model: Model, batch: int) -> tuple[Tensor, ...]:
    """The last token is padding: a tracer that sees none may leave the mask out."""
    if model.reads == "pictures":
        return (torch.randn(batch, 3, model.side, model.side),)
    if model.reads == "audio":
        return (torch.randn(batch, AUDIO_SECONDS * AUDIO_RATE),)
    ids = torch.randint(1000, 30000, (batch, TOKENS))
    mask = (torch.arange(TOKENS) < TOKENS - 1).long().repeat(batch, 1)
    return (ids, mask, torch.zeros_like(ids))[: len(input_names(model))]


def write_onnx(model: Model, path: Path) -> None:
    """With a free batch size and sequence length."""
    if model.trained and model.name in PUBLISHED:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(PUBLISHED[model.name], "onnx/model.onnx"), path)
        return
    network = Plain(model)
    free = {0: "batch"} if model.reads == "pictures" else {0: "batch", 1: "sequence"}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network,
            example_inputs(model, 2),
            path,
            input_names=input_names(model),
            output_names=list(network.outputs),
            dynamic_axes=dict.fromkeys(input_names(model), free),
            opset_version=17,
            dynamo=False,
        )
