"""The models that the benchmark knows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TOKENS = 128  # The length at which text models are timed.
AUDIO_RATE, AUDIO_SECONDS = 16000, 10  # The same for speech models.


@dataclass(frozen=True)
class Model:
    name: str
    side: int = 224
    gpu_batches: tuple[int, ...] = (1,)
    hub_name: str = ""  # Of an ImageNet classifier of timm's, unless it is a transformer.
    trained: bool = False
    transformer: bool = False
    pruned: bool = False  # Its matrices get the 2:4 pattern, and it is also timed with --sparsity.
    has_trunk: bool = False  # Convolutions lead into its transformer.
    reads: Literal["pictures", "sentences", "audio"] = "pictures"
    pixels: Literal["imagenet", "centred"] = "imagenet"  # How pictures are normalized.
    scored: str = "logits"  # The output whose accuracy is measured.
    suppression: Literal["", "by class", "by offset"] = ""  # How a detector ends in NonMaxSuppression.
    file: Path | None = None  # A user's model, which is taken as it is.
    data: Path | None = None  # Its samples.
    unseen: Path | None = None  # Other samples, on which its accuracy is measured.

    @property
    def label(self) -> str:
        return self.name if self.trained or self.file else f"{self.name}-random"


def _text_model(name: str, hub_name: str, batches: tuple[int, ...], scored: str) -> Model:
    return Model(name, 0, batches, hub_name, trained=True, transformer=True, reads="sentences", scored=scored)


RESNET50 = Model("resnet50", 224, (128, 8, 1), "resnet50.a1_in1k", trained=True)
MODELS = [
    RESNET50,
    Model("resnet18", 224, (128, 1), "resnet18.a1_in1k", trained=True),
    Model("mobilenetv2", 224, (128, 1), "mobilenetv2_100"),
    Model("unet", 256, (32, 1)),
    Model("detector", 640, (32, 1)),
    _text_model("bert", "google-bert/bert-base-uncased", (128, 8, 1), "last_hidden_state"),
    Model(
        "sparse-bert",
        0,
        (128, 8, 1),
        transformer=True,
        pruned=True,
        reads="sentences",
        scored="last_hidden_state",
    ),
    _text_model("distilbert", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", (1,), "logits"),
    _text_model("minilm", "sentence-transformers/all-MiniLM-L6-v2", (1,), "last_hidden_state"),
    Model(
        "vit", 224, (64, 1), "google/vit-base-patch16-224", trained=True, transformer=True, pixels="centred"
    ),
    Model(
        "detr",
        224,
        (1,),
        "facebook/detr-resnet-50",
        trained=True,
        transformer=True,
        has_trunk=True,
        scored="pred_boxes",
    ),
]

# These have work that other runtimes leave to the host. Only the section "host" takes them by default.
HOST_MODELS = [
    Model("detector-nms", 640, (8, 1), suppression="by class"),
    Model("detector-offset-nms", 640, (8, 1), suppression="by offset"),
    Model(
        "wav2vec2", 0, (8, 1), "facebook/wav2vec2-base-960h", trained=True, transformer=True, reads="audio"
    ),
]
