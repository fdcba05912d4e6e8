"""The limits of docs/limits.md, each under a cap on memory."""

import unittest

import onnx

from tests.cli.workspace import HEADER, Workspace, cap_memory

NODES = 2_000_000
FUNCTION = '<domain: "example", opset_import: ["": 17, "example": 1]>'


def varint(n):
    return bytes([n]) if n < 0x80 else bytes([n & 0x7F | 0x80]) + varint(n >> 7)


def field(number, contents):
    """A message as a field of another. Protobuf's own writer is slow, or refuses to nest."""
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def nested(levels, level):
    """A graph in which each `level` holds the next as INNER, and makes `yK` from `yK+1`."""
    text = f"y{levels} = Neg(x)"
    for k in reversed(range(levels)):
        text = level.replace("K+1", str(k + 1)).replace("K", str(k)).replace("INNER", text)
    return f"g (float[2] x, bool c, int64 n) => (float[2] y0) <bool yes = {{1}}> {{ {text} }}"


def branches(levels):
    sides = "then_branch = a () => (yK+1) { INNER }, else_branch = b () => (eK) { eK = Abs(x) }"
    return nested(levels, f"yK = If(c) <{sides}>")


def calls(count, body):
    """Functions F0, F1... in whose `body` NEXT is the one after."""
    callees = [f"example.F{k}" for k in range(1, count)] + ["Neg"]
    return " ".join(
        f"{FUNCTION} F{k} (a) => (c) {{ {body.replace('NEXT', callee)} }}"
        for k, callee in enumerate(callees)
    )


class LimitsTest(Workspace):
    def compiles(self, model):
        self.succeeds("compile", model, "-o", "out", "--name=model", preexec_fn=cap_memory)

    def refusal(self, model):
        return self.fails(1, "compile", model, "-o", "out", preexec_fn=cap_memory)

    def test_nodes(self):
        node = onnx.helper.make_node("Neg", ["x"], ["y"]).SerializeToString()
        count = NODES + 1
        for name, contents in {
            "binary": b"\x08\x08" + field(7, field(1, node) * count),
            "function": b"\x08\x08" + field(25, field(7, node) * count),
            "text": f"{HEADER} g (float x) => (y) {{ {'y = Neg(x) ' * count} }}",
            "textproto": "graph { " + "node { op_type: 'Neg' }" * count + "}",
        }.items():
            with self.subTest(name):
                self.assertIn(f"limit of {NODES} nodes", self.refusal(self.write(name, contents)))

    def test_nodes_once_functions_are_inlined(self):
        graph = "g (float x) => (float y) { y = example.F0(x) }"
        model = self.model(graph + calls(40, "b = NEXT(a) c = NEXT(b)"))
        self.assertIn(f"limit of {NODES} nodes", self.refusal(model))

    def test_nested_subgraphs(self):
        self.compiles(self.write("64.onnxtxt", HEADER + branches(64)))
        graph = b""
        for _ in range(5000):
            graph = field(1, field(5, field(6, graph)))
        for name, contents in {
            "65.onnxtxt": HEADER + branches(65),
            "1000.onnxtxt": HEADER + branches(1000),
            "binary": b"\x08\x08" + field(7, graph),
            "textproto": "graph { " + "node { attribute { g { " * 5000,
        }.items():
            with self.subTest(name):
                self.assertIn("limit of 64 levels", self.refusal(self.write(name, contents)))

    def test_nested_functions(self):
        def model(levels):
            # The first call is to the inner half alone, which is within the limit.
            graph = "g (float x) => (float y) { t = example.F32(x) y = example.F0(t) }"
            return self.model(graph + calls(levels, "c = NEXT(a)"))

        self.compiles(model(64))
        for levels in (65, 10_000):
            self.assertIn("limit of 64 levels", self.refusal(model(levels)))

    def test_nested_loops_that_may_end_early(self):
        loop = """yK = Loop(n, yes, x) <body = b (iK, cK, vK) => (dK, yK+1) {
          dK = Less(iK, n) INNER
        }>"""
        self.compiles(self.write("8.onnxtxt", HEADER + nested(8, loop)))
        self.assertIn(
            "past the limit", self.refusal(self.write("60.onnxtxt", HEADER + nested(60, loop)))
        )

    def test_rank(self):
        def ones(rank):
            return ",".join(["1"] * rank)

        self.compiles(self.model(f"g (float[{ones(32)}] x) => (y) {{ y = Neg(x) }}"))
        for rank in (33, 50_000):
            axes = ",".join(map(str, range(rank)))
            for graph in [
                f"(float[{','.join('?' * rank)}] x) => (y) {{ y = Neg(x) }}",
                f"() => (y) <float[{ones(rank)}] w = {{1}}> {{ y = Neg(w) }}",
                f"(float x) => (y) <int64[{rank}] s = {{{ones(rank)}}}> {{ y = Reshape(x, s) }}",
                f"(float x) => (y) <int64[{rank}] s = {{{ones(rank)}}}> {{ y = Expand(x, s) }}",
                f"(float x) => (y) <int64[{rank}] a = {{{axes}}}> {{ y = Unsqueeze(x, a) }}",
                f"(float x, int64[{rank}] s) => (y) {{ y = Reshape(x, s) }}",
            ]:
                with self.subTest(graph[-30:], rank=rank):
                    message = self.refusal(self.model("g " + graph))
                    self.assertIn(f"rank {rank} is past the limit of 32", message)

    def test_elements(self):
        side = 1 << 25
        for graph in [
            f"(float[{side},{side}] x) => (y) {{ y = Neg(x) }}",
            f"() => (y) <float[{side},{side}] w = {{1}}> {{ y = Neg(w) }}",
            f"() => (y) <int64[2] s = {{{side},{side}}}> {{ y = ConstantOfShape(s) }}",
            f"(float[{side},1] a, float[{side}] b) => (y) {{ y = Add(a, b) }}",
            f"(float[{side}] x) => (y) <int64[1] r = {{{side}}}> {{ y = Tile(x, r) }}",
        ]:
            with self.subTest(graph):
                self.assertIn("limit of 2^48", self.refusal(self.model("g " + graph)))

    def test_a_sequence_of_maps_is_checked_before_its_table_is_made(self):
        count = 100_000  # keys in the first map, and maps: 40 GB of floats
        maps = onnx.SequenceProto(elem_type=onnx.SequenceProto.MAP)
        first = maps.map_values.add(key_type=onnx.TensorProto.INT64, keys=range(count))
        first.values.tensor_values.add(data_type=1, dims=[count], raw_data=bytes(4 * count))
        maps.map_values.extend([onnx.MapProto()] * count)
        self.write("x.pb", maps.SerializeToString())
        model = self.model("g (seq(map(int64, float)) x) => (seq(map(int64, float)) x) {}")
        message = self.fails(1, "run", model, "--input=x=x.pb", preexec_fn=cap_memory)
        self.assertIn("do not all have the same keys", message)

    def test_sparse_tensors_count_together(self):
        tensors = "".join(
            f"sparse_initializer {{ dims: {size} values {{ name: 'w{k}' data_type: 2 dims: 0 }} }}"
            f"output {{ name: 'w{k}' }}"
            for k, size in enumerate([1] + [1 << 30] * 1000)
        )
        model = self.write("model.pbtxt", f"ir_version: 8 graph {{ {tensors} }}")
        self.assertIn("limit of 1 GiB", self.refusal(model))


if __name__ == "__main__":
    unittest.main()
