"""The prepared model behaves as any other module, and says what it cannot take."""

import io
import subprocess
import sys
import warnings

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import octavo
from octavo.torch import ExportError, WeightQuantizer, prepare
from tests.python.qat.qat_models import ResNet, Transformer, UNet, train

pytestmark = [pytest.mark.filterwarnings("error::octavo.OctavoWarning"), pytest.mark.xdist_group("prepared")]


@pytest.mark.parametrize("network", [ResNet, UNet, Transformer])
def test_every_weight_and_scale_gets_a_gradient(prepared, network):
    original, model = prepared(network)
    model.train()(network.batch(8)[0]).square().sum().backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []
    assert {*model.parameters()} == {*model.model.parameters(), *model.scale_parameters()}
    assert model.model.state_dict().keys() == original.state_dict().keys()


def test_batch_norm_follows_its_mode(prepared):
    original, model = prepared(ResNet)
    x = ResNet.batch(8)[0] + 1
    norm = model.model.stem[0][1]
    before = norm.running_mean.clone()
    model.eval()(x)
    model.train()
    norm.eval()
    model(x)
    assert torch.equal(norm.running_mean, before)
    model.train()(x)
    original.train()(x)
    torch.testing.assert_close(norm.running_mean, original.stem[0][1].running_mean, atol=0.01, rtol=0)
    assert norm.num_batches_tracked == original.stem[0][1].num_batches_tracked


def test_any_batch_size_layout_and_autocast(prepared):
    model = prepared(ResNet)[1]
    x = ResNet.batch(7)[0]
    expected = model(x)
    torch.testing.assert_close(model(x=x[:1]), expected[:1], atol=0.05, rtol=0)
    torch.testing.assert_close(model(x.to(memory_format=torch.channels_last)), expected, atol=0.05, rtol=0)
    with torch.autocast("cpu"):
        torch.testing.assert_close(model(x).float(), expected, atol=0.2, rtol=0)


def test_state_dict_holds_weights_scales_and_masks(prepared):
    model, fresh = prepared(ResNet)[1], prepared(ResNet)[1]
    model.prune()
    model.calibrate([ResNet.batch(32)], "minmax")
    file = io.BytesIO()
    torch.save(train(model, ResNet, 3).state_dict(), file)
    x = ResNet.batch(4)[0]
    assert not torch.equal(fresh(x), model(x))
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert torch.equal(fresh(x), model(x))
    assert fresh.to_onnx() == model.to_onnx()


def test_it_trains_on_a_gpu(prepared):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU here")
    model = prepared(UNet)[1]
    x = UNet.batch(8)[0]
    expected = model(x)
    torch.testing.assert_close(model.cuda()(x.cuda()).cpu(), expected, atol=0.1, rtol=0)
    model.prune()
    model.train()(x.cuda()).square().sum().backward()
    assert all(p.grad.is_cuda for p in model.parameters())
    assert model.to_onnx() == model.cpu().to_onnx()


def test_pruning_keeps_the_largest_and_a_short_last_group():
    weights = torch.tensor([[1.0, -4, 3, 2, 5, 7, -6]])
    quantizer = WeightQuantizer(weights, 0)
    quantizer.prune(weights, 1)
    assert quantizer.codes(weights).tolist() == [[0, -73, 54, 0, 0, 127, -109]]


class Odd(nn.Module):
    """Keywords, a structured result, computed weights, a plain tensor and a dropout beside a skip."""

    def __init__(self):
        super().__init__()
        self.conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 8, 3, padding=1))
        self.matrix = nn.Parameter(torch.randn(8, 8))
        self.gain = torch.rand(8)
        self.head = nn.Linear(8, 2)

    def forward(self, signal, *, shift, power):
        y = self.conv(signal).transpose(1, 2).relu() @ self.matrix * self.gain
        return {"scores": self.head(y) ** power, "sum": F.dropout(shift, 1.0, self.training) + shift}


def test_an_odd_model(tmp_path):
    original = Odd()
    example = {"shift": torch.randn(40, 2), "signal": torch.randn(40, 4, 6), "power": 2}
    free = {
        "signal": {0: torch.export.Dim.AUTO, 2: torch.export.Dim.AUTO},
        "shift": {0: torch.export.Dim.AUTO},
    }
    options = {"keep_float": ["head"], "symmetric": True, "dynamic_shapes": free | {"power": None}}
    model = prepare(original, example, [example | {"label": None}], **options)
    assert original.training
    assert model.training
    assert list(model.weight_quantizers) == ["conv1d", "matmul"]
    assert {q.zero_point.item() for q in model.activation_quantizers.values()} == {128}

    inputs = {"signal": torch.randn(3, 4, 9), "shift": torch.randn(3, 2)}
    assert torch.equal(model(**inputs, power=2)["sum"], inputs["shift"])
    expected = model.eval()(**inputs, power=2)
    assert torch.equal(expected["sum"], 2 * inputs["shift"])
    path, ranges = tmp_path / "float.onnx", tmp_path / "ranges.json"
    model.export(path, ranges=ranges)
    arrays = {name: x.numpy() for name, x in inputs.items()}
    for source, options in (model.to_onnx(), {}), (path, {"ranges": ranges}):
        engine = octavo.build(source, device="cpu", log=lambda *_: None, **options)
        actual = torch.from_numpy(engine.run(arrays)["output_0"])
        torch.testing.assert_close(actual, expected["scores"], atol=1e-4, rtol=1e-4)
    with pytest.raises(octavo.InputError, match="'power' was fixed at 2"):
        model(**inputs, power=3)


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (Calls(lambda x: x if x.sum() > 0 else -x), {}, ExportError, "cannot capture Calls.*data-dependent"),
        (Calls(torch.special.i1e), {}, ExportError, "as ONNX.*i1e"),
        (nn.ReLU(), {}, ExportError, "nothing in INT8"),
        (nn.Linear(4, 4).half(), {}, ExportError, "'weight' is torch.float16"),
        (nn.Linear(4, 4), {"keep_float": ["haed"]}, octavo.InputError, "'haed' matches none"),
        (nn.Linear(4, 4), {"calibrator": "auto"}, octavo.InputError, "rescales channels"),
        ("model.onnx", {}, TypeError, "torch.nn.Module"),
    ],
)
def test_what_cannot_be_prepared(model, options, error, message):
    x = torch.randn(32, 4)
    with warnings.catch_warnings(action="ignore"), pytest.raises(error, match=message):
        prepare(model, x, [x], **options)


def test_a_cache_that_cannot_hold_the_grids_gets_a_warning(prepared, tmp_path):
    with pytest.warns(octavo.OctavoWarning, match="will not round as this model does"):
        prepared(ResNet)[1].export(tmp_path / "float.onnx", ranges=tmp_path / "unsigned.cache")


def test_wrong_inputs_and_a_diverged_model(prepared, tmp_path):
    model = prepared(ResNet)[1]
    with pytest.raises(octavo.InputError, match=r"'x' has the shape \[2, 3, 9, 9\].*\[any, 3, 12, 12\]"):
        model(torch.zeros(2, 3, 9, 9))
    with pytest.raises(TypeError, match="'x' must be a tensor"):
        model.calibrate(["picture.png"])
    model.model.head[2].weight.data[0, 0] = torch.nan
    with pytest.raises(ExportError, match=r"'model\.head\.2\.weight' holds NaN"):
        model.export(tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []


def test_octavo_alone_does_not_import_pytorch():
    subprocess.run(
        [sys.executable, "-c", "import octavo, sys; assert 'torch' not in sys.modules"], check=True
    )
