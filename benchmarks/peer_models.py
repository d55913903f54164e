"""INT8 models made by the peers' own quantizers. They are slow to make, so the work folder keeps them."""

import contextlib
import sys
from pathlib import Path

import onnx

from benchmarks.caching import cached
from benchmarks.workspace import Subject
from scripts.harness.ort_quantizer import quantize_static
from scripts.harness.program import one_by_one

ORT_CALIBRATORS = "MinMax", "Entropy", "Percentile"
PER_CHANNEL_OPSET = 13
NNCF_SAMPLES = 32


def _prepared(subject: Subject) -> Path:
    """After the folding that ONNX Runtime asks for before quantization."""

    def prepare(path: Path) -> None:
        from onnxruntime.quantization import quant_pre_process

        model = onnx.load(subject.onnx())
        if max(o.version for o in model.opset_import if o.domain in ("", "ai.onnx")) < PER_CHANNEL_OPSET:
            model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
            model.ir_version = max(model.ir_version, 7)
        onnx.save(model, path)
        quant_pre_process(path, path, skip_symbolic_shape=True)

    return cached(subject.file("ort-prepared.onnx"), prepare)


def by_onnxruntime(subject: Subject, method: str = "MinMax", form: str = "QDQ") -> Path:
    """UINT8 activations and INT8 weights per channel, as it recommends for x86.

    In a transformer only the products with weights are quantized. Its default, every operator, rounds the
    residual stream and the masks, and is far less accurate.
    """
    operators = ["Conv", "Gemm", "MatMul"] if subject.model.transformer else None

    def quantize(path: Path) -> None:
        samples = subject.calibration_samples()
        with contextlib.redirect_stdout(sys.stderr):
            quantize_static(
                _prepared(subject),
                path,
                samples,
                method=method,
                form=form,
                operators=operators,
                MatMulConstBOnly=True,
            )

    return cached(subject.file(f"ort-{form}-{method}.onnx".lower()), quantize)


def trunk_by_onnxruntime(subject: Subject) -> Path:
    """With Q/DQ on the inputs and weights of the convolutions, and on nothing else."""

    def quantize(path: Path) -> None:
        with contextlib.redirect_stdout(sys.stderr):
            quantize_static(
                _prepared(subject),
                path,
                subject.batch(2),
                operators=["Conv"],
                OpTypesToExcludeOutputQuantization=["Conv"],
            )

    return cached(subject.file("ort-trunk.onnx"), quantize)


def dynamically_by_onnxruntime(subject: Subject, fused: bool) -> Path:
    """With ranges found at run time, and if `fused` after its optimizer for transformers."""

    def quantize(path: Path) -> None:
        from onnxruntime.quantization import quantize_dynamic
        from onnxruntime.transformers.optimizer import optimize_model

        model = onnx.load(_prepared(subject))
        if fused:
            kind = "bert" if subject.model.reads == "sentences" else "vit"
            model = optimize_model(str(subject.onnx()), kind, opt_level=1).model
        operators = ["MatMul", "Gemm", "Attention"]
        quantize_dynamic(model, path, operators, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})

    return cached(subject.file(f"ort-dynamic-{'fused' if fused else 'plain'}.onnx"), quantize)


def by_nncf(subject: Subject) -> Path:
    """In OpenVINO's own format."""

    def quantize(folder: Path) -> None:
        import nncf
        import openvino

        samples = one_by_one(subject.batch(NNCF_SAMPLES))
        kind = nncf.ModelType.TRANSFORMER if subject.model.transformer else None
        model = openvino.Core().read_model(subject.onnx())
        model.reshape({name: array.shape for name, array in samples[0].items()})
        with contextlib.redirect_stdout(sys.stderr):
            quantized = nncf.quantize(model, nncf.Dataset(samples), subset_size=NNCF_SAMPLES, model_type=kind)
        openvino.save_model(quantized, folder / "model.xml", compress_to_fp16=False)

    return cached(subject.file("nncf"), quantize) / "model.xml"
