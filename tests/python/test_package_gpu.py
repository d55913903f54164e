"""PyTorch's and CuPy's tensors on a real GPU. A kernel that sleeps holds a stream back, to expose races."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import octavo
from scripts.harness.program import has_gpu
from tests.python.foreign import Foreign
from tests.python.tiny_models import HEAD, LOOKUP

if not has_gpu():
    pytest.skip("this machine has no NVIDIA GPU", allow_module_level=True)
torch = pytest.importorskip("torch")

CYCLES = 200_000_000  # About 0.1 s.


def on_gpu(engine):
    return octavo.load(engine.to_bytes(), "cuda", log=lambda *_: None)


def same(tensor, expected):
    np.testing.assert_array_equal(torch.from_dlpack(tensor).cpu().numpy(), expected)


@pytest.fixture(scope="module")
def engine(digits_engine):
    return on_gpu(digits_engine)


@pytest.fixture(scope="module")
def expected(engine, digits):
    return engine.run(digits)["logits"]


@pytest.fixture
def x(digits):
    return torch.from_numpy(digits).cuda()


def test_the_data_may_decide_a_shape():
    engine = octavo.build(HEAD, device="cuda")
    a = np.arange(32, dtype=np.float32).reshape(8, 4)
    runs = []
    for wrap in (
        np.asarray,
        lambda x: torch.from_numpy(x).cuda(),
        lambda x: Foreign(torch.from_numpy(x).cuda()),
    ):
        for n, stream in ((3, None), (0, None), (8, torch.cuda.Stream())):
            runs.append((n, engine.run({"a": wrap(a + n), "n": wrap(np.array([n]))}, stream=stream)["y"]))
    for n, y in runs:
        same(y, a[:n] + n)


def test_host_arrays_agree_with_the_cpu(expected, digits_engine, digits):
    assert isinstance(expected, np.ndarray)
    np.testing.assert_allclose(expected, digits_engine.run(digits)["logits"], atol=0.3)


@pytest.mark.parametrize("how", ["current", "named", "default"])
def test_torch_runs_in_its_streams_order_without_waiting(engine, x, expected, how):
    stream = torch.cuda.default_stream() if how == "default" else torch.cuda.Stream()
    late, y = torch.zeros_like(x), torch.zeros(expected.shape, device="cuda")
    engine.run(late, outputs={"logits": y})
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(CYCLES)
        late.copy_(x)
    with torch.cuda.stream(stream if how == "current" else None):
        outputs = engine.run(late, outputs={"logits": y}, stream=stream if how == "named" else None)
    assert not stream.query()
    assert outputs["logits"] is y
    with torch.cuda.stream(stream):
        np.testing.assert_array_equal(y.cpu().numpy(), expected)


def test_a_named_stream_waits_for_the_current_one(engine, x, expected):
    late = torch.zeros_like(x)
    torch.cuda._sleep(CYCLES)
    late.copy_(x)
    same(engine.run(late, stream=torch.cuda.Stream().cuda_stream)["logits"], expected)


def test_cupy_runs_in_its_streams_order_without_waiting(engine, digits, expected):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, late = cupy.asarray(digits), cupy.zeros(digits.shape, np.float32)
        engine.run(late)
        stream.synchronize()
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(CYCLES)
        late.data.copy_from_device_async(x.data, x.nbytes, stream)
        y = engine.run(late)["logits"]
        assert not stream.done
        np.testing.assert_array_equal(y.get(), expected)
        np.testing.assert_array_equal(engine.run(x[::-1])["logits"].get(), expected[::-1])
    del stream
    same(engine.run(digits)["logits"], expected)


def test_one_context_on_two_streams_and_many_addresses(engine, x, expected):
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    rolled = [x.roll(shift, 0) for shift in range(12)]
    torch.cuda.synchronize()
    results = []
    for turn in range(48):
        with torch.cuda.stream(streams[turn % 2]):
            results.append(engine.run(rolled[turn % 12])["logits"])
    engine.wait()
    for turn, result in enumerate(results):
        same(result, np.roll(expected, turn % 12, 0))


def test_strides_gradients_and_other_libraries(engine, x, expected):
    strided = x.contiguous(memory_format=torch.channels_last)
    for tensor in (strided, x.clone().requires_grad_(), Foreign(x), Foreign(strided)):
        same(engine.run(tensor)["logits"], expected)
    for y in (torch.empty(expected.shape[::-1], device="cuda").T, np.empty_like(expected, order="F")):
        engine.run(x, outputs={"logits": y})
        same(y, expected)


def test_eight_threads_give_the_bits_of_one(engine, x, digits, expected):
    torch.cuda.synchronize()

    def work(_):
        context = engine.context()
        with torch.cuda.stream(torch.cuda.Stream()):
            results = [context.run(x)["logits"] for _ in range(30)]
            return [result.cpu().numpy() for result in results] + [context.run(digits)["logits"]]

    with ThreadPoolExecutor(8) as pool:
        for results in pool.map(work, range(8)):
            np.testing.assert_array_equal(results, [expected] * len(results))


def test_everything_may_be_dropped_while_it_runs(digits_engine, x, expected):
    engine = on_gpu(digits_engine)
    context, foreign = engine.context(), engine.run(Foreign(x))["logits"]
    del engine
    torch.cuda._sleep(CYCLES)
    y = context.run(x.clone())["logits"]
    torch.zeros_like(x)  # Takes over the clone's memory.
    del context
    gc.collect()
    same(y, expected)
    same(foreign, expected)


def test_gpu_tensors_calibrate(digits_model, digits_engine, x):
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, torch.arange(len(x))), 8)
    engine = octavo.build(digits_model, calib=loader, calibrator="minmax", device="cpu", threads=1)
    assert engine.ranges() == digits_engine.ranges()


def test_bad_tensors_are_named(engine, digits_engine, x):
    with pytest.raises(octavo.InputError, match="'input' is on cuda:0, and the engine runs on the CPU"):
        digits_engine.run(x)
    with pytest.raises(octavo.InputTypeError, match="'input' is bfloat16"):
        engine.run(x.bfloat16())
    lookup, ids = on_gpu(octavo.build(LOOKUP, device="cpu")), torch.tensor([0, 7]).cuda()
    with pytest.raises(octavo.InputError, match="'ids' holds the index 7"):
        lookup.run(ids)
    lookup.run(ids, stream=0)
    with pytest.raises(octavo.InputError, match="'ids' holds the index 7"):
        lookup.wait()
