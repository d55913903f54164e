"""Each case, planned and run on every device, against ONNX Runtime."""

import functools

import numpy as np
import onnx
import pytest

from tests.e2e.cases import (
    convolutions,
    everyday,
    exporters,
    imported,
    lowered,
    operator_forms,
    patterns,
    ranges,
)
from tests.e2e.cases.graph import run
from tests.e2e.cases.simulate import half

MODULES = everyday, imported, lowered, convolutions, patterns, exporters, operator_forms, ranges
MAKERS = {name: make for module in MODULES for name, make in module.CASES.items()}
MARGIN_DB = 3


@functools.cache
def make(name):
    with np.errstate(all="ignore"):  # Faulty variants overflow on purpose.
        return MAKERS[name]()


@pytest.fixture(params=MAKERS)
def case(request):
    return make(request.param)


def check_plan(octavo, case, device):
    case.write(octavo.folder)
    flags = ["model.onnx", "-o", "model.engine", *case.build, "--device", device]
    built = octavo("build", *flags, status=2 if case.refuse else 0)
    if case.refuse:
        assert case.refuse in built.stderr
        assert not (octavo.folder / "model.engine").exists()
        return
    plan = octavo.json("inspect", "model.engine", "--device", device)
    layers = "\n".join(f"{x['kind']} {x['precision']} {x['nodes']}: {x['why']}" for x in plan["layers"])
    assert list(case.plan_faults(plan)) == [], f"{case.summary}\n{layers}"


def test_runs(octavo, case, device):
    check_plan(octavo, case, device)
    if case.refuse:
        return
    expected, actual = (
        case.expected(),
        octavo.run("model.engine", case.inputs, "--device", device),
    )
    assert {k: (v.dtype, v.shape) for k, v in actual.items()} == {
        k: (v.dtype, v.shape) for k, v in expected.items()
    }
    worst = case.worst_db(expected, actual)
    assert worst >= case.min_sqnr_db, case.summary


def test_plans_and_compiles_for_hopper(octavo, case):
    check_plan(octavo, case, "cuda:sm_90")


def test_the_case_is_fair(case):
    """Right implementations pass and faulty ones fail, by a margin. A refused model is really invalid."""
    if case.refuse:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            case.expected()
        return
    onnx.checker.check_model(case.model, full_check=True)
    expected = case.expected()

    def scores(variants):
        outputs = {k: v if isinstance(v, dict) else run(v, case.inputs) for k, v in variants.items()}
        return {label: case.worst_db(expected, values) for label, values in outputs.items()}

    good, faulty = scores(case.good or {"fp16": half(case.model, case.inputs)}), scores(case.faulty)
    assert all(db >= case.min_sqnr_db + MARGIN_DB for db in good.values()), good
    assert all(db <= case.min_sqnr_db - MARGIN_DB for db in faulty.values()), faulty
