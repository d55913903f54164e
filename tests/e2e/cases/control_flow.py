"""Models with branches, loops, sequences and functions, each with inputs that take its different paths."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from scripts.harness.program import Array, Arrays

RANDOM = np.random.default_rng(9)
CONSTANTS = {
    "yes": np.array(True),
    "yeses": np.array([True]),
    "zero": np.array(0),
    "one": np.array(1),
    "last": np.array(-1),
    "three": np.array(3),
    "forty": np.array(40),
    "at0": np.array([0]),
    "at1": np.array([1]),
    "half": np.float32(0.5),
    "nought": np.float32(0),
    "W": RANDOM.standard_normal((24, 24), np.float32) / 5,
    "U": RANDOM.standard_normal((4, 4), np.float32) / 2,
}


@dataclass
class Flow:
    model: onnx.ModelProto
    runs: list[Arrays]


def floats(*shape: int) -> Array:
    return RANDOM.standard_normal(shape, np.float32)


def parse(graph: str, *functions: str, opset: int = 18, **constants: Array) -> onnx.ModelProto:
    """The graph may read any of CONSTANTS. Functions are of the domain `own`."""
    opsets = f'opset_import: ["" : {opset}, "own" : 1]'
    texts = (text if text.startswith("<") else f'<domain: "own", {opsets}> {text}' for text in functions)
    model = onnx.parser.parse_model(f"<ir_version: 10, {opsets}> g {graph} {' '.join(texts)}")
    words = set("".join(c if c.isalnum() else " " for c in graph).split())
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), name)
        for name, array in (CONSTANTS | constants).items()
        if name in words
    )
    return model


def flow(model: onnx.ModelProto, *runs: tuple[object, ...]) -> Flow:
    names = [value.name for value in model.graph.input]
    return Flow(model, [dict(zip(names, map(np.asarray, run), strict=True)) for run in runs])


FLOWS: dict[str, Flow] = {}

FLOWS["if on data"] = flow(
    parse("""(float[N, 24] x, bool c) => (y) {
        r = Relu(x)
        t = Transpose(W)
        b = If(c) <then_branch = a () => (p) { m = MatMul(r, W) p = Add(m, x) },
                   else_branch = b () => (p) { m = MatMul(x, t) p = MatMul(m, W) }>
        y = MatMul(b, W)
    }"""),
    (floats(3, 24), True),
    (floats(2, 24), False),
)
FLOWS["if with other sizes"] = flow(
    parse("""(float[N, 4] x) => (y, k, same) {
        sum = ReduceSum <keepdims = 0> (x)
        c = Greater(sum, nought)
        b, unread, k, same = If(c) <
            then_branch = a () => (p, u, n, o) {
                p = Concat <axis = 0> (x, x) u = ReduceSum <keepdims = 0> (x) n = Shape(p) o = Identity(x) },
            else_branch = b () => (p, u, n, o) {
                p = Slice(x, at0, at0) u = Neg(x) n = Constant <value_ints = [7]> () o = Identity(U) }>
        y = MatMul(b, U)
    }"""),
    (np.abs(floats(3, 4)),),
    (-np.abs(floats(3, 4)),),
)
FLOWS["if on sizes"] = flow(
    parse("""(float[N, M] x, float[K] z) => (y) {
        sizes = Shape(x)
        n = Gather(sizes, zero)
        m = Gather(sizes, one)
        turned = Gather(sizes, order)
        both = Concat <axis = 0> (z, z)
        c = Less(n, m)
        y = If(c) <then_branch = a () => (p) { p = Reshape(x, turned) },
                   else_branch = b () => (p) { p = Unsqueeze(both, at1) }>
    }""", order=np.array([1, 0])),
    (floats(2, 3), floats(2)),
    (floats(3, 2), floats(5)),
)  # fmt: skip
FLOWS["squeeze if one"] = flow(
    parse("""(float[N, M, 4] x) => (y) {
        sizes = Shape(x)
        m = Gather(sizes, at1)
        c = Equal(m, at1)
        s = If(c) <then_branch = a () => (p) { p = Squeeze(x, at1) }, else_branch = b ()
            => (p) { p = Identity(x) }>
        y = MatMul(s, U)
    }"""),
    (floats(3, 1, 4),),
)
FLOWS["counted loop"] = flow(
    parse("""(float[2, 24] x, int64 n) => (y, rows, turns) {
        y, rows, turns = Loop(n, "", x) <body = b (int64 i, bool c, float[2, 24] h) => (go, g, row, j) {
            go = Identity(c) m = MatMul(h, W) s = Add(m, x) g = Tanh(s) row = Identity(g) j = Identity(i) }>
    }"""),
    *((floats(2, 24), n) for n in (5, 0, 1100)),
)
FLOWS["while loop"] = flow(
    parse("""(float[4] x, bool start) => (y, count) {
        y, count = Loop("", start, x, zero) <body = b (int64 i, bool c, float[4] h, int64 k) => (go, g, l) {
            g = Mul(h, half) l = Add(k, one) a = Abs(g) top = ReduceMax <keepdims = 0> (a)
                go = Greater(top, half) }>
    }"""),
    (floats(4) * 100, True),
    (floats(4), False),
)
FLOWS["swapping loop"] = flow(
    parse("""(float[3] x, double[3] z, float[3] w, int64[1] n) => (a, b, d) {
        a, b, d = Loop(n, yeses, x, w, z) <body = b (int64[1] i, bool[1] c, float[3] p, float[3] q,
            double[3] r)
            => (go, s, t, u) { go = Identity(c) s = Identity(q) t = Add(p, q) u = Add(r, z) }>
    }"""),
    *((floats(3), floats(3).astype(np.float64) / 3, floats(3), [n]) for n in (4, 3)),
)
FLOWS["growing cache"] = flow(
    parse("""(float[B, P, 4] past, float[B, 1, 4] x, int64 n) => (cache, y) {
        first = Concat <axis = 1> (past, x)
        weights = ReduceMean <keepdims = 0> (first, at2)
        cache, mask, y = Loop(n, yes, past, weights, x) <
            body = b (int64 i, bool c, float[?, ?, 4] k, float[?, ?] m, float[?, 1, 4] q)
                => (go, l, wider, r) {
                go = Identity(c)
                l = Concat <axis = 1> (k, q)
                t = Transpose <perm = [0, 2, 1]> (l)
                s = MatMul(q, t)
                bias = Unsqueeze(m, at1)
                biased = Add(s, bias)
                p = Softmax(biased)
                o = MatMul(p, l)
                r = MatMul(o, U)
                new = ReduceMean <keepdims = 0> (r, at2)
                wider = Concat <axis = 1> (m, new) }>
    }""", at2=np.array([2])),
    *((floats(2, past, 4), floats(2, 1, 4), n) for past, n in ((3, 40), (0, 2), (2, 0))),
)  # fmt: skip
FLOWS["nested loops"] = flow(
    parse("""(float[4] x, int64 n) => (y, z) {
        y, z = Loop(n, yes, x, none) <body = b (int64 i, bool c, float[4] h, float[?] pile) => (go, g, more) {
            go = Identity(c)
            g, rows = Loop(i, yes, h) <body = b (int64 j, bool d, float[4] p) => (on, q, top) {
                on = Identity(d)
                top = ReduceMax <keepdims = 0> (p)
                big = Greater(top, half)
                q = If(big) <then_branch = a () => (r) { r = MatMul(p, U) }, else_branch = b ()
                    => (r) { r = Add(p, x) }> }>
            more = Concat <axis = 0> (pile, rows) }>
    }""", none=floats(0)),
    (floats(4), 5),
)  # fmt: skip
FLOWS["unrolled loop"] = flow(
    parse("""(float[N, 24] x) => (y, rows) {
        y, rows = Loop(three, yes, x) <body = b (int64 i, bool c, float[N, 24] h) => (go, g, row) {
            go = Identity(c) m = MatMul(h, W) g = Relu(m) k = Cast <to = 1> (i) row = Mul(g, k) }>
    }"""),
    (floats(2, 24),),
)
FLOWS["short loop that breaks"] = flow(
    parse("""(float x) => (rows) {
        y, rows = Loop(three, yes, x) <body = b (int64 i, bool c, float h) => (go, g, row) {
            g = Sub(h, half) go = Greater(g, nought) row = Identity(h) }>
    }"""),
    (np.float32(0.7),),
    (np.float32(9),),
)
FLOWS["loop on constants"] = flow(
    parse("""(float[4, 4] x) => (y) {
        p = Loop(forty, yes, U) <body = b (int64 i, bool c, float[4, 4] h) => (go, g) { go = Identity(c)
            g = Sin(h) }>
        y = Add(p, x)
    }"""),
    (floats(4, 4),),
)
CELL = """body = b (float[4] h, float[4] a, float[4] e) => (float[4] g, float[4] o, float[4] p) {
    m = MatMul(h, U) s = Add(m, a) g = Tanh(s) o = Mul(g, e) p = Identity(g) }"""
FLOWS["scan"] = flow(
    parse(f"""(float[4] h0, float[T, 4] x, float[4, T] z) => (k, y, w) {{
        k, y, w = Scan(h0, x, z) <num_scan_inputs = 2, scan_input_axes = [0, -1],
            scan_input_directions = [0, 1],
            scan_output_axes = [1, 0], scan_output_directions = [0, 1], {CELL}>
    }}"""),
    (floats(4), floats(11, 4), floats(4, 11)),
    (floats(4), floats(1, 4), floats(4, 1)),
)
FLOWS["scan of opset 8"] = flow(
    parse(
        f"""(float[B, 4] h0, float[B, T, 4] x, float[B, T, 4] z) => (k, y, w) {{
        k, y, w = Scan("", h0, x, z) <num_scan_inputs = 2, directions = [1, 0], {CELL}>
    }}""",
        opset=8,
    ),
    (floats(2, 4), floats(2, 3, 4), floats(2, 3, 4)),
)
FLOWS["scan of opset 8 with lengths"] = flow(
    parse(
        f"""(int64[B] n, float[B, 4] h0, float[B, T, 4] x, float[B, T, 4] z) => (k, y, w) {{
        k, y, w = Scan(n, h0, x, z) <num_scan_inputs = 2, directions = [1, 0], {CELL}>
    }}""",
        opset=8,
    ),
    ([2, 3], floats(2, 4), floats(2, 3, 4), floats(2, 3, 4)),
)
FLOWS["fixed sequence"] = flow(
    parse("""(float[N, 4] x, float[M, 4] z) => (y, n, first, piled) {
        empty = SequenceEmpty()
        a = SequenceInsert(empty, x)
        b = SequenceInsert(a, z, zero)
        c = SequenceInsert(b, U, last)
        d = SequenceErase(c, zero)
        e = SequenceMap(d, U) <body = b (float[?, 4] p, float[4, 4] q)
            => (float[?, 4] r) { r = MatMul(p, q) }>
        y = ConcatFromSequence <axis = 0> (e)
        n = SequenceLength(c)
        some = Optional(c)
        has = OptionalHasElement(some)
        first = If(has) <then_branch = a () => (p) { f = OptionalGetElement(some) p = SequenceAt(f, zero) },
                         else_branch = b () => (p) { p = Identity(x) }>
        twice = SequenceConstruct(x, x)
        piled = ConcatFromSequence <axis = -1, new_axis = 1> (twice)
    }"""),
    (floats(2, 4), floats(3, 4)),
)
FLOWS["split sequence"] = flow(
    parse("""(float[N, 4] x, int64 at) => (y, n, row, part, end) {
        rows = SplitToSequence <keepdims = 0> (x)
        mapped = SequenceMap(rows) <body = b (float[4] p) => (float[4] r) { r = MatMul(p, U) }>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (mapped)
        row = SequenceAt(rows, at)
        parts = SplitToSequence(x, three)
        n = SequenceLength(parts)
        part = SequenceAt(parts, one)
        end = SequenceAt(parts, last)
    }"""),
    (floats(7, 4), 2),
    (floats(5, 4), -1),
)
FLOWS["sequence changed at run time"] = flow(
    parse("""(float[4] x, int64 at) => (y) {
        rows = SplitToSequence <keepdims = 0> (U)
        fewer = SequenceErase(rows, at)
        more = SequenceInsert(fewer, x, at)
        y = ConcatFromSequence <axis = 0> (more)
    }"""),
    (floats(4), 3),
    (floats(4), -1),
)
FLOWS["list appended to"] = flow(
    parse("""(float[N, T] x, int64 n) => (y, length) {
        start = SequenceConstruct(x)
        seed = ReduceMean(x, at1)
        list, h = Loop(n, yes, start, seed) <body = b (int64 i, bool c, seq(float[N, ?]) s, float[N, 1] p)
            => (go, u, q) {
            go = Identity(c) q = Cos(p) t = SequenceInsert(s, q) u = SequenceInsert(t, p) }>
        y = ConcatFromSequence <axis = 1> (list)
        length = SequenceLength(list)
    }"""),
    (floats(2, 3), 4),
    (floats(2, 3), 0),
)
FLOWS["list of growing tensors"] = flow(
    parse("""(float[N, 1] x, int64 n) => (y, length) {
        start = SequenceEmpty()
        list, h = Loop(n, yes, start, x) <body = b (int64 i, bool c, seq(float[N, ?]) s, float[N, ?] p)
            => (go, t, q) {
            go = Identity(c) r = Cos(p) q = Concat <axis = 1> (r, x) t = SequenceInsert(s, q) }>
        y = ConcatFromSequence <axis = 1> (list)
        length = SequenceLength(list)
    }"""),
    (floats(2, 1), 4),
)
FLOWS["repeat_interleave"] = flow(
    parse("""(float[N, 4] x, int64[N] counts) => (y) {
        n = Shape(counts)
        ones = ConstantOfShape <value = int64[1] {1}> (n)
        rows = SplitToSequence(x, ones)
        times = SplitToSequence(counts, ones)
        start = SequenceEmpty()
        list = Loop(n, yes, start) <body = b (int64 i, bool c, seq(float[?, 4]) s) => (go, t) {
            go = Identity(c) row = SequenceAt(rows, i) k = SequenceAt(times, i)
            shape = Concat <axis = 0> (k, at1)
            copies = Expand(row, shape) t = SequenceInsert(s, copies) }>
        y = ConcatFromSequence <axis = 0> (list)
    }"""),
    (floats(3, 4), [2, 0, 3]),
    (floats(1, 4), [1]),
)
FLOWS["list that is read"] = flow(
    parse("""(float[N, 4] x, int64 n) => (y, z) {
        start = SequenceConstruct(x)
        pair = SequenceConstruct(x, U)
        list, both = Loop(n, yes, start, pair) <body = b (int64 i, bool c, seq(float[?, 4]) s,
            seq(float[?, 4]) v) => (go, t, w) {
            go = Identity(c)
            p = SequenceAt(s, last) a = SequenceAt(v, zero) m = SequenceAt(v, one)
            q = MatMul(p, m) t = SequenceInsert(s, q) e = Add(a, q) w = SequenceConstruct(e, m) }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (list)
        z = ConcatFromSequence <axis = 0> (both)
    }"""),
    (floats(2, 4), 3),
)
FLOWS["list appended to in a branch"] = flow(
    parse("""(float[N, M] x) => (y) {
        start = SequenceEmpty()
        sizes = Shape(x)
        n = Gather(sizes, zero)
        list = Loop(n, yes, start) <body = b (int64 i, bool c, seq(float[M]) s) => (go, t) {
            go = Identity(c) row = Gather(x, i) head = Gather(row, zero) keep = Greater(head, nought)
            t = If(keep) <then_branch = a () => (u) { u = SequenceInsert(s, row) },
                          else_branch = b () => (u) { u = Identity(s) }> }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (list)
    }"""),
    (floats(4, 3) + np.float32([[9], [-9], [9], [9]]),),
)
FLOWS["functions"] = flow(
    parse(
        """(float[N, 4] x, int64 n) => (y) {
        a = own.Repeat <gain = 0.25> (x, n)
        b = own.Repeat(a, n)
        c = own.Act:old(b)
        y = own.Act(c)
    }""",
        """Repeat <gain: float = 0.75> (x, n) => (y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[?, 4] h) => (go, g) {
            go = Identity(c) a = own.Act <slope: float = @gain> (h) g = Sub(a, x) }> }""",
        "Act <slope> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }",
        '<domain: "own", overload: "old", opset_import: ["" : 18]> Act (x) => (y) { y = Sin(x) }',
    ),
    (floats(2, 4), 3),
)
FLOWS["sum that starts as one number"] = flow(
    parse("""(float[N] x, int64 n) => (y) {
        start = Unsqueeze(nought, at0)
        y = Loop(n, yes, start) <body = b (int64 i, bool c, float[?] h) => (go, g) { go = Identity(c)
            g = Add(h, x) }>
    }"""),
    (floats(5), 3),
    (floats(5), 0),
)
FLOWS["fp16 loop"] = flow(
    parse(
        """(float16[N, 4] x, int64 n) => (y) {
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float16[N, 4] h) => (go, g) {
            go = Identity(c) m = MatMul(h, U) g = Sigmoid(m) }>
    }""",
        U=CONSTANTS["U"].astype(np.float16),
    ),
    (floats(2, 4).astype(np.float16), 3),
)


def merged_decoder(with_past: onnx.ModelProto) -> onnx.ModelProto:
    """Both forms of a decoder behind an If on `use_cache_branch`, with the weights outside the branches."""
    graph = with_past.graph
    pasts = [value.name for value in graph.input if value.name.startswith("past")]
    outer = {value.name for value in (*graph.input, *graph.initializer)}

    def branch(prefix: str, emptied: list[str]) -> onnx.GraphProto:
        def own(name: str) -> str:
            return name if not name or (name in outer and name not in emptied) else prefix + name

        nodes = [helper.make_node("Slice", [name, "at0", "at0", "at2"], [own(name)]) for name in emptied]
        for node in graph.node:
            nodes.append(
                helper.make_node(node.op_type, map(own, node.input), map(own, node.output), node.name)
            )
            nodes[-1].attribute.extend(node.attribute)
        outputs = [onnx.ValueInfoProto(name=own(value.name)) for value in graph.output]
        return helper.make_graph(nodes, prefix, [], outputs)

    choice = helper.make_node(
        "If",
        ["use_cache_branch"],
        [value.name for value in graph.output],
        "merged",
        then_branch=branch("cached.", []),
        else_branch=branch("first.", pasts),
    )
    switch = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    bounds = [numpy_helper.from_array(np.array([axis]), f"at{axis}") for axis in (0, 2)]
    merged = helper.make_graph(
        [choice], "g", [*graph.input, switch], graph.output, [*graph.initializer, *bounds]
    )
    return helper.make_model(merged, opset_imports=with_past.opset_import, ir_version=with_past.ir_version)
