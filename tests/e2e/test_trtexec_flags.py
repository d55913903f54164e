"""What trtexec's flags do to an engine, and which are noted or refused."""

import numpy as np
import onnx
import pytest

from scripts.harness.oracle import Oracle
from tests.e2e.refusals import refusal
from tests.e2e.small_models import normal, save_classifier, save_model
from tests.e2e.trtexec_logs import failure, read, trtexec

OBEY, PREFER = "--precisionConstraints=obey", "--precisionConstraints=prefer"


@pytest.fixture(autouse=True)
def model(tmp_path):
    np.save(tmp_path / "x.npy", normal(4, 3, 8, 8))
    return save_classifier(tmp_path / "m.onnx", batch=1)


@pytest.fixture
def calibrated(octavo):
    octavo("build", "m.onnx", "-o", "q.engine", "--calib", "x.npy", "--symmetric", "--device", "cpu")
    octavo("export", "q.engine", "-o", "q.onnx", "--ranges", "q.cache")


def built(octavo, *flags, model="m.onnx"):
    """The plan, with the warnings of its build."""
    result = trtexec(octavo, f"--onnx={model}", "--saveEngine=e", "--buildOnly", *flags)
    assert "Performance summary" not in result.stdout
    return octavo.json("inspect", "e", "--device", "cpu") | {"warnings": result.stderr}


def products(plan):
    return [layer["precision"] for layer in plan["layers"] if layer["macs"] > 0]


@pytest.mark.usefixtures("calibrated")
@pytest.mark.parametrize(
    "flags", ["", "--fp16", "--bf16", "--stronglyTyped --fp16", "--int8 --calib=q.cache"]
)
def test_no_precision_flag_takes_the_models_int8(octavo, flags):
    plan = built(octavo, *flags.split(), model="q.onnx")
    assert plan["int8_mac_share"] == 1
    assert "timing_only" not in plan
    assert ("has no effect" in plan["warnings"]) == (flags not in ("", "--fp16"))


@pytest.mark.parametrize(
    ("flags", "precision"),
    [("", "fp32"), ("--fp16=0", "fp16"), ("--fp16 --int8 --stronglyTyped", "fp32"), ("--best", "int8")],
)
def test_precision_flags_allow_a_type(octavo, flags, precision):
    assert built(octavo, *flags.split())["precision"] == precision


def test_a_model_in_fp16_stays_so(octavo):
    weights = {"w": normal(8, 8).astype(np.float16)}
    save_model(
        octavo.folder / "h.onnx", "(float16[2, 8] x) => (float16[2, 8] y) { y = MatMul(x, w) }", weights
    )
    assert built(octavo, model="h.onnx")["precision"] == "fp16"


@pytest.mark.usefixtures("calibrated")
def test_a_cache_gives_real_ranges_and_is_not_written(octavo):
    cache = (octavo.folder / "q.cache").read_bytes()
    plan = built(octavo, "--int8", "--calib=q.cache")
    assert (plan["int8_mac_share"], plan["warnings"].count("timing only")) == (1, 0)
    assert (octavo.folder / "q.cache").read_bytes() == cache
    (octavo.folder / "мой cache").write_text(cache.decode(), "utf-16", newline="\r\n")
    assert built(octavo, "--int8", "--calib=мой cache")["int8_mac_share"] == 1
    assert "--calib has no effect without --int8" in built(octavo, "--calib=q.cache")["warnings"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [("--int8", "invented"), ("--int8 --calib=absent.cache", "invented"), ("--sparsity=force", "pruned")],
)
def test_an_engine_for_timing_says_so_on_every_load(octavo, flags, reason):
    assert reason in built(octavo, *flags.split())["timing_only"]
    assert "timing only" in octavo("inspect", "e").stdout
    for command in (
        "run e --inputs x.npy --outputs y.npz",
        "bench e --seconds 0",
        "compare m.onnx e --data x.npy",
        "export e -o e.onnx",
        "trtexec --loadEngine=e --skipInference",
    ):
        # With other weights, the engine is no longer the model's.
        status = 2 if reason == "pruned" and command.startswith("compare") else 0
        assert octavo(*command.split(), "--device", "cpu", status=status).stderr.count("timing only") == 1, (
            command
        )


@pytest.mark.usefixtures("calibrated")
@pytest.mark.parametrize("name", ["m.onnx", "q.onnx"])
def test_only_force_prunes(octavo, name):
    def eligible(sparsity):
        plan = built(octavo, f"--sparsity={sparsity}", model=name)
        return [layer["sparsity"]["eligible"] for layer in plan["layers"] if "sparsity" in layer]

    assert eligible("enable") == [False, False, False]
    assert eligible("force") == [False, True, True]


def test_force_keeps_the_first_two_of_four(octavo, model):
    built(octavo, "--sparsity=force")
    octavo("export", "e", "-o", "e.onnx")
    after = {
        tuple(t.dims): onnx.numpy_helper.to_array(t)
        for t in onnx.load(octavo.folder / "e.onnx").graph.initializer
    }
    body = onnx.numpy_helper.to_array(model.graph.initializer[1])
    np.testing.assert_array_equal(after[body.shape], body * (np.arange(16) % 4 < 2)[:, None, None])


@pytest.mark.parametrize(
    ("op", "takes", "shape", "axis", "zeros"),
    [
        ("MatMulInteger", "2, 16", (16, 8), 0, np.arange(60, 68)),
        ("ConvInteger", "1, 16, 3, 3", (8, 16, 1, 1), 1, 70),
    ],
)
def test_force_prunes_integer_products_to_their_zero_points(octavo, op, takes, shape, axis, zeros):
    codes, zeros = np.random.default_rng(0).integers(100, 190, shape, np.uint8), np.uint8(zeros)
    text = f"(uint8[{takes}] x) => (y) {{ y = {op}(x, w, , zeros) }}"
    save_model(octavo.folder / "m.onnx", text, {"w": codes, "zeros": zeros})
    (product,) = (layer for layer in built(octavo, "--sparsity=force")["layers"] if "sparsity" in layer)
    assert product["sparsity"]["eligible"]

    pruned = np.where(np.indices(shape)[axis] % 4 < 2, codes, zeros)
    oracle = Oracle(save_model(octavo.folder / "pruned.onnx", text, {"w": pruned, "zeros": zeros}))
    inputs = {"x": np.random.default_rng(1).integers(0, 256, [*map(int, takes.split(","))], np.uint8)}
    np.testing.assert_array_equal(octavo.run("e", inputs, "--device", "cpu")["y"], oracle(inputs)["y"])


def test_an_exact_name_beats_the_last_pattern(octavo):
    rules = "--layerPrecisions=stem_node:fp32,s*m_node:int8,y*:int8,y_*e:fp32,absent:fp32"
    plan = built(octavo, "--int8", OBEY, rules)
    assert products(plan) == ["fp32", "int8", "fp32"]
    assert "'absent', which matches no node" in plan["warnings"]
    plan = built(octavo, "--int8", rules)
    assert products(plan) == ["int8"] * 3
    assert "--layerPrecisions has no effect" in plan["warnings"]


def test_prefer_falls_back_where_obey_fails(octavo):
    assert "constrained to int8" in failure(octavo, "--onnx=m.onnx", OBEY, "--layerPrecisions=body_node:int8")
    plan = built(octavo, PREFER, "--layerPrecisions=body_node:int8")
    assert products(plan) == ["fp32"] * 3
    assert "preferred precision is not met in 1 of the layers" in plan["warnings"]
    plan = built(octavo, "--int8", PREFER, "--layerPrecisions=*:int8,y_node:bf16")
    assert products(plan) == ["int8", "int8", "fp32"]


def test_prefer_leaves_an_output_its_codes(octavo):
    text = """(float[1, 3, 8, 8] x) => (uint8[1, 16, 6, 6] y) {
        codes = QuantizeLinear(x, scale)
        rounded = DequantizeLinear(codes, scale)
        w = DequantizeLinear(w_codes, scale)
        conv = Conv(rounded, w)
        relu = Relu(conv)
        y = QuantizeLinear(relu, scale)
    }"""
    weights = {"scale": np.float32(0.05), "w_codes": (20 * normal(16, 3, 3, 3)).astype(np.int8)}
    save_model(octavo.folder / "q.onnx", text, weights)
    rule = "--layerOutputTypes=conv*:fp16,relu*:fp16"
    assert "8-bit codes" in failure(octavo, "--onnx=q.onnx", OBEY, rule)
    plan = built(octavo, PREFER, rule, model="q.onnx")
    assert (products(plan), plan["outputs"][0]["dtype"]) == (["int8"], "uint8")
    assert plan["warnings"].count("'y' is given out as 8-bit codes") == 1

    rules = "--layerOutputTypes=stem_relu_node:fp32,y_node:fp32"
    plan = built(octavo, "--int8", "--outputIOFormats=int8:chw", PREFER, rules)
    assert (products(plan)[:2], plan["outputs"][0]["dtype"]) == (["int8", "fp32"], "int8")
    assert "'y' is given out as 8-bit codes" in plan["warnings"]


def test_an_output_type_leaves_a_result_unrounded(octavo):
    plan = built(octavo, "--int8", OBEY, "--layerOutputTypes=stem_relu_*:fp32")
    assert products(plan)[:2] == ["int8", "fp32"]


@pytest.mark.parametrize(
    ("flags", "sizes", "warns"),
    [
        ("", None, True),
        ("--shapes=in:0:5x3", None, False),
        (
            "--minShapes=k:,'in:0':1x3 --optShapes=k:scalar,in*:4x3 --maxShapes=k:,*:8x3 --shapes=in:0:2x3",
            [1, 4, 8],
            False,
        ),
        ("--minShapes=in:0:2x3 --maxShapes=in:0:8x3", [2, 8, 8], True),
        ("--minShapes=in:0:2x3 --optShapes=in:0:9x3,in:0:4x3", [2, 4, 4], True),
        ("--profile=0 --optShapes=in:0:2x3 --profile=1 --optShapes=in:0:7x3 --useProfile=1", [2, 7, 7], True),
    ],
)
def test_shapes_are_filled_in(octavo, flags, sizes, warns):
    model = save_model(
        octavo.folder / "m.onnx", "(float[N, 3] x, float k) => (float[N, 3] y) { y = Mul(x, k) }"
    )
    model.graph.node[0].input[0] = model.graph.input[0].name = "in:0"
    onnx.save(model, octavo.folder / "m.onnx")
    plan = built(octavo, *flags.split())
    given = plan["inputs"][0]
    if sizes:
        assert [given[bound][0] for bound in ("min", "opt", "max")] == sizes
    else:
        assert given["shape"] == [5 if flags else 1, 3]
    assert bool(plan["warnings"]) == warns


def test_io_formats_go_by_order(octavo):
    plan = built(octavo, "--inputIOFormats=fp16:chw4+hwc", "--outputIOFormats=chw")
    assert [(port["dtype"], port["shape"]) for port in plan["inputs"] + plan["outputs"]] == [
        ("float16", [1, 8, 8, 3]),
        ("float32", [1, 5]),
    ]
    trtexec(octavo, "--loadEngine=e", "--shapes=x:1x3x8x8", "--dumpRawBindingsToFile")
    values = np.fromfile(octavo.folder / "x.input.1.8.8.3.fp16.raw", np.float16)
    assert -1 <= values.min() < -0.9 < 0.9 < values.max() <= 1


def test_random_token_ids_are_in_their_table(octavo):
    text = "(int64[1, 64] ids) => (float[1, 64, 1] y) { y = Gather(table, ids) }"
    save_model(octavo.folder / "m.onnx", text, {"table": np.float32([[1], [np.inf]])})
    trtexec(octavo, "--onnx=m.onnx", "--exportOutput=o.json")
    assert set(read(octavo, "o.json")[0]["values"]) == {1, None}


@pytest.mark.parametrize(
    ("flag", "size"),
    [("--workspace=16", 16), ("--memPoolSize=workspace:64", 64), ("--memPoolSize=workspace:0.5G", 512)],
)
def test_the_workspace_is_in_mebibytes(octavo, flag, size):
    built(octavo, flag, "--timingCacheFile=t")
    assert f'"workspace":{size << 20}'.encode() in (octavo.folder / "e").read_bytes()
    assert (octavo.folder / "t").is_file()


def test_tensorrts_timing_cache_is_left_alone(octavo):
    (octavo.folder / "t").write_bytes(bytes(range(256)))
    assert "'t.octavo' is used" in built(octavo, "--timingCacheFile=t")["warnings"]
    assert (octavo.folder / "t").read_bytes() == bytes(range(256))
    assert (octavo.folder / "t.octavo").is_file()
    assert built(octavo, "--timingCacheFile=t.octavo")["warnings"] == ""


def test_no_report_replaces_the_models_weights(octavo, model):
    onnx.save(model, octavo.folder / "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    weights = (octavo.folder / "w").read_bytes()
    assert "would replace" in failure(octavo, "--onnx=m.onnx", "--exportTimes=w")
    built(octavo)
    assert "would replace" in refusal(octavo, "compare", "m.onnx", "e", "--data", "x.npy", "--html", "w")
    assert (octavo.folder / "w").read_bytes() == weights


def test_a_flag_with_no_meaning_gets_one_note(octavo):
    noted = ["--tacticSources=-CUDNN,+CUBLAS", "--builderOptimizationLevel=5", "--noCudaGraph", "--refit"]
    held = [
        "--explicitBatch",
        "--noTF32",
        "--vc",
        "--useDLACore=-1",
        "--includeDataTransfers",
        "--nvtxMode=verbose",
    ]
    notes = built(octavo, *noted, *held, noted[0])["warnings"].splitlines()
    assert [note.split()[2] for note in notes] == [flag.split("=")[0] for flag in noted]
    assert "--fp16 has no effect" in trtexec(octavo, "--loadEngine=e", "--fp16").stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--useDLACore=0", "DLA"),
        ("--plugins=a.so", "plugins"),
        ("--maxBatch=8", "--shapes"),
        ("--saveengin=e", "Unknown option: --saveengin"),
        ("--FP16", "try: --fp16,"),
        ("--saveEngine e", "needs a value"),
        ("--saveEngine=m.onnx", "would replace"),
        ("--saveEngine=e --exportTimes=e", "would replace"),
        ("--saveEngine=e --loadEngine=f", "cannot go with"),
        ("--fp8 --int8", "cannot go with"),
        ("--best --stronglyTyped", "cannot go with"),
        ("--sparsity=on", "disable, enable, force"),
        ("--iterations=1.5", "whole number"),
        ("--duration=nan", "--duration"),
        ("--percentile=101", "--percentile"),
        ("--shapes=x", "name:value"),
        ("--shapes=x:1x-3x8x8", "1x3x224x224"),
        ("--shapes=x:3x8x8", "does not fit"),
        ("--optShapes=input:1x3x8x8", "name one of 'x'"),
        ("--useProfile=1", "no profile 1"),
        ("--memPoolSize=work:1", "workspace:4096"),
        ("--inputIOFormats=fp16:chw32", "dense arrays"),
        ("--inputIOFormats=int32:chw", "it is fp32"),
        ("--inputIOFormats=fp32:chw,fp32:chw", "one for each"),
        (f"{OBEY} --layerPrecisions=*:bf16", "cannot make"),
        (f"{OBEY} --layerOutputTypes=y_node:fp16+fp32", "2 types"),
        ("--loadInputs=x:x.npy", "has 768"),
        ("--loadInputs=z:x.npy", "not an input"),
    ],
)
def test_a_bad_flag_fails_and_writes_nothing(octavo, flags, message):
    assert message in failure(octavo, "--onnx=m.onnx", *flags.split())
    assert sorted(path.name for path in octavo.folder.iterdir()) == ["m.onnx", "x.npy"]
