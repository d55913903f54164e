"""ONNX's own node tests, as they are, through engines that are built, saved, loaded and run.

Run as a module, it lists what became of the cases: python -m tests.e2e.test_operators [DEVICE [PATTERN]]
"""

import os
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from scripts.harness.engine_runner import EngineRunner, RunnerError
from scripts.harness.node_cases import cases_by_operator, node_cases
from scripts.harness.oracle import Oracle
from scripts.operator_table import OLDEST_OPSET, PAGE, page_with_table, versions
from tests.e2e.reference_runner import assert_same, describe

# Of the plain cases that ONNX Runtime passes.
LEAST_SHARE = 0.98

# The specification divides a window's sum by its elements, of the input and of `pads`. This case has no pads,
# yet also counts what ceil_mode lets hang over the end, against ONNX's other cases of ceil_mode, ONNX Runtime
# and PyTorch. So ONNX Runtime gives its expected values.
MISTAKEN = ("test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",)

# A machine with a GPU may bring its own onnx. Version 1.24 corrected the values that these expect.
OLD_ONNX = onnx.defs.onnx_opset_version() < 29
if OLD_ONNX:
    MISTAKEN += (
        "test_maxunpool_export_with_output_shape",
        "test_resize_downsample_scales_cubic_align_corners",
        "test_resize_downsample_scales_linear_align_corners",
    )
needs_newest_onnx = pytest.mark.skipif(OLD_ONNX, reason="this onnx lacks the newest operators and cases")

# These expect the very numbers that NumPy's generator draws, which the specification does not ask for.
RANDOM = re.compile("test_bernoulli")

FAULTS = ("wrong", "crashed", "refused namelessly", "stored invalid ONNX")


def difference(outputs, case, slack=0):
    """What is wrong, or None. `slack` is in units of the last place of an output's largest value, or of 1."""
    try:
        assert outputs.keys() == case.expected.keys()
        for name, wanted in case.expected.items():
            atol = case.atol
            if slack and wanted.dtype.kind == "f":
                atol += (
                    slack * np.finfo(wanted.dtype).eps * np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
                )
            assert_same({name: outputs[name]}, {name: wanted}, case.name, case.rtol, atol)
    except AssertionError as error:
        return " ".join(str(error).split())[:400] or "it has other outputs"
    return None


def by_onnx_runtime(case):
    """None if it cannot run the case."""
    try:
        return Oracle(case.model)(case.inputs) if case.plain else None
    except Exception:  # Its errors have no base class of their own.
        return None


def operators_in(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators_in(attribute.g)


def judge(runner, device, case):
    """A verdict, and its reason."""
    try:
        outcome = runner.run(device, case.model, case.inputs)
    except RunnerError as error:
        return "crashed", str(error)
    if outcome.refusal:
        named = any(operator in outcome.refusal for operator in operators_in(case.model.graph))
        return "refused" if named else "refused namelessly", outcome.refusal.splitlines()[0]
    if not case.plain:
        return "wrong", "it ran without its inputs"
    try:
        onnx.checker.check_model(outcome.written, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return "stored invalid ONNX", str(error)
    if RANDOM.match(case.name):
        return "drew" if np.isin(outcome.outputs["y"], (0, 1)).all() else "wrong", ""
    if case.name.startswith(MISTAKEN):
        case = replace(case, expected=by_onnx_runtime(case))
    if (reason := difference(outcome.outputs, case)) is None:
        return "followed the specification" if case.name.startswith(MISTAKEN) else "passed", ""
    # Some cases ask for more than their type's rounding allows. That is no pass, and no wrong answer either.
    return "wrong" if difference(outcome.outputs, case, slack=2) else "missed by rounding", reason


def judge_all(device, cases):
    # Compiling a case's kernels for a GPU takes a hundred times as long as all else.
    workers = 1 if device == "cpu" else len(os.sched_getaffinity(0))

    def judge_share(first):
        with EngineRunner() as runner:
            return {case.name: judge(runner, device, case) for case in cases[first::workers]}

    with ThreadPoolExecutor(workers) as pool:
        return {
            name: result for share in pool.map(judge_share, range(workers)) for name, result in share.items()
        }


def passed_by_onnx_runtime():
    results = ((case, by_onnx_runtime(case)) for case in node_cases())
    return {case.name for case, outputs in results if outputs and not difference(outputs, case)}


def listed(verdicts, kinds):
    return "\n".join(
        f"{name}: {kind}: {why}" for name, (kind, why) in sorted(verdicts.items()) if kind in kinds
    )


def as_in_models(case):
    """The first input has free sizes, and the others are constants, so that weights reach the kernels."""
    case = replace(case.with_constants(), name=f"{case.name} with constants")
    for info in case.model.graph.input:
        array = case.inputs[info.name]
        info.CopyFrom(describe(info.name, array, tuple(np.flatnonzero(np.array(array.shape) != 1))))
    return case


def cases_as_in_models():
    """Of an operator with dozens of cases, every fourth."""
    return [
        as_in_models(case) for cases in cases_by_operator().values() for case in cases[:16] + cases[16::4]
    ]


def test_onnx_node_cases(device):
    verdicts = judge_all(device, node_cases())
    assert not listed(verdicts, FAULTS)
    due = {name: verdicts[name] for name in passed_by_onnx_runtime()}
    assert len(due) > 1000
    passed = sum(kind == "passed" for kind, _ in due.values())
    assert passed >= LEAST_SHARE * len(due), listed(due, ("refused", "missed by rounding"))
    if device == "cpu":
        # Rounding excuses a miss only where ONNX Runtime, on the same processor, does no better.
        assert not listed(due, ("missed by rounding",))


def test_onnx_node_cases_with_constants_and_free_sizes(device):
    verdicts = judge_all(device, cases_as_in_models())
    assert not listed(verdicts, FAULTS)
    assert sum(kind == "passed" for kind, _ in verdicts.values()) > 0.9 * len(verdicts)


def at_version(case, opset):
    """The case in an older or newer form. None if there is no such form."""
    case = case.with_constants()
    graph, node = case.model.graph, case.model.graph.node[0]
    (imported,) = (entry for entry in case.model.opset_import if entry.domain == node.domain)
    given, wanted = (onnx.defs.get_schema(node.op_type, v, node.domain) for v in (imported.version, opset))
    imported.version, case.model.ir_version = opset, max(case.model.ir_version, 4)  # For its constants.
    for attribute in list(node.attribute):
        if (
            attribute.name not in wanted.attributes
            and attribute == given.attributes[attribute.name].default_value
        ):
            node.attribute.remove(attribute)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for formal, name in zip(given.inputs, list(node.input), strict=False):
        if name in constants and (old := wanted.attributes.get(formal.name.lower())):
            values = constants[name].ravel().tolist()
            single = old.type in (old.type.INT, old.type.FLOAT)
            node.attribute.append(
                helper.make_attribute(old.name, values[0] if single else values, attr_type=int(old.type))
            )
            node.input.remove(name)
    while node.input[-1:] == [""]:
        node.input.pop()
    try:
        onnx.checker.check_model(case.model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    return replace(case, name=f"{case.name} at {opset}")


def with_defaults(case):
    """Every default is spelled out."""
    case = case.copy()
    node = case.model.graph.node[0]
    (opset,) = (entry.version for entry in case.model.opset_import if entry.domain == node.domain)
    given = {attribute.name for attribute in node.attribute}
    for name, attribute in onnx.defs.get_schema(node.op_type, opset, node.domain).attributes.items():
        if name not in given and attribute.default_value.type:
            node.attribute.append(attribute.default_value)
    return case


# Their meanings or defaults have changed, so ONNX Runtime gives the expected values if it can.
CHANGED = {"GroupNormalization", "HammingWindow", "Hardmax", "LogSoftmax", "RoiAlign", "Softmax"}


def forms_at(cases, opset):
    forms = list(islice(filter(None, (at_version(case, opset) for case in cases)), 4))
    if cases[0].operator in CHANGED:
        known = [replace(form, expected=values) for form in forms if (values := by_onnx_runtime(form))]
        forms = known or forms[:1]
    return forms + [with_defaults(form) for form in forms[:1]]


# No node test has their older forms. test_operator_forms.py and test_control_flow.py do.
OTHER_FORMS = {"Loop", "OptionalGetElement", "OptionalHasElement", "Resize"}


@needs_newest_onnx
def test_every_version_of_every_operator():
    cases, known, faults = cases_by_operator(), versions(), []
    with EngineRunner() as runner:
        assert runner.newest_opset() >= onnx.defs.onnx_opset_version()
        for name in runner.operators().keys() & cases.keys():
            for version in known[name]:
                forms = forms_at(cases[name], version if "." in name else max(version, OLDEST_OPSET))
                verdicts = {f"{form.name}, {i}": judge(runner, "cpu", form) for i, form in enumerate(forms)}
                faults += listed(verdicts, FAULTS).splitlines()
                if all(kind == "refused" for kind, _ in verdicts.values()) and name not in OTHER_FORMS:
                    faults.append(f"{name}-{version} runs in no form: {verdicts}")
    assert not faults, "\n".join(sorted(faults))


@needs_newest_onnx
def test_the_manuals_table_is_current():
    with EngineRunner() as runner:
        assert PAGE.read_text() == page_with_table(runner), "run: python -m scripts.operator_table"
    assert "not probed" not in PAGE.read_text(), "sketch a probe in scripts/harness/probes.py"


def report(device="cpu", pattern=""):
    passable = passed_by_onnx_runtime()
    for cases in (node_cases(), cases_as_in_models()):
        cases = [case for case in cases if re.search(pattern, case.name)]
        verdicts = judge_all(device, cases)
        due = passable & verdicts.keys()
        plain = {case.name for case in cases if case.plain}
        for name, (kind, why) in verdicts.items():
            if kind != "passed" and (name in plain or kind in FAULTS):
                print(f"{'*' if name in due else ' '} {name}: {kind}: {why}")
        for which, names in (("all", verdicts), ("plain", plain), ("(*) passed by ONNX Runtime", due)):
            if names:
                print(f"{len(names)} {which}:", dict(Counter(verdicts[name][0] for name in names)))


if __name__ == "__main__":
    report(*sys.argv[1:])
