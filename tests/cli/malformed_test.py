"""A malformed model gets one diagnostic, which says where, and exit status 1."""

import unittest

import onnx

from tests.cli.workspace import HEADER, Workspace

NODE = r'node "culprit" \([\w.]+, opset \d+\): '
FUNCTION = '<domain: "example", opset_import: ["": 17, "example": 1]>'


def graph(nodes, x="float[2] x"):
    return f"g ({x}, bool c) => (y) {{ {nodes} }}"


def branch(nodes):
    sides = f"then_branch = a () => (z) {{ {nodes} }}, else_branch = b () => (x) {{}}"
    return graph(f"y = If(c) <{sides}>")


def sized(node, *sizes):
    return graph(f"s = Constant<value_ints = {list(sizes)}>() [culprit] y = {node}", "float[4] x")


class MalformedTest(Workspace):
    def refusal(self, model):
        message = self.fails(1, "compile", model, "-o", "out")
        self.assertTrue(message.startswith(f"error: {model}: "), message)
        return message

    def with_tensor(self, name="model.onnx", external=None, **fields):
        model = onnx.parser.parse_model(HEADER + "g () => (y) { y = Identity(w) }")
        tensor = model.graph.initializer.add(name="w", **fields)
        for key, value in (external or {}).items():
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key=key, value=value)
        return self.write(name, model.SerializeToString())

    def test_graphs(self):
        call = graph("y = example.F(x)") + FUNCTION
        for text, expected in [
            (graph("[culprit] y = Neg(y)"), NODE + ".*cycle"),
            (graph("[culprit] y = Neg(z) z = Abs(y)"), NODE + ".*cycle"),
            (branch("z = Neg(y)"), r"\(If, opset 17\): .*cycle"),
            (graph("[culprit] y = Neg(nothing)"), NODE + '.*"nothing" is not defined'),
            (branch("[culprit] z = Neg(nothing)"), NODE + '.*"nothing" is not defined'),
            (graph("z = Neg(x)"), 'output "y" is not defined'),
            (graph("y = Neg(x) [culprit] y = Abs(x)"), NODE + '"y" is defined twice'),
            (graph("[culprit] x = Neg(c) y = Abs(x)"), NODE + '"x" is defined twice'),
            (graph("y = Neg(x)", "float[2] x, float[3] x"), '"x" is defined twice'),
            ("g () => (w) <float w = {1}, float w = {2}> {}", '"w" is defined twice'),
            (graph("[culprit] y = Flatten<axis = 0, axis = 1>(x)"), NODE + '.*"axis".* twice'),
            (
                call + "F (a) => (b) { b = Neg(a) }" + FUNCTION + "F (a) => (b) { b = Abs(a) }",
                "F.* twice",
            ),
            (graph("[culprit] y = Flatten<axis = 1.0>(x)"), NODE + ".*must be INT, not FLOAT"),
            (graph('[culprit] y = Cast<to = "float">(x)'), NODE + ".*must be INT, not STRING"),
            (graph("[culprit] y = If<then_branch = 1, else_branch = 2>(c)"), NODE + ".*be GRAPH"),
            (call + "F (a) => (b) { [culprit] b = example.F(a) }", NODE + ".*recursive"),
            (
                call + "F (a) => (b) { b = example.G(a) }"
                f"{FUNCTION} G (a) => (b) {{ [culprit] b = example.F(a) }}",
                NODE + ".*recursive",
            ),
            (graph("y = Neg(x)", "float[2,-3] x"), r'input "x": .*\[2,-3\].*negative'),
            (graph("y = Neg(x)", f"float[{1 << 62},4] x"), 'input "x": .*past the limit'),
            (sized("ConstantOfShape(s)", -2), NODE + ".*negative"),
            (sized("Tile(x, s)", 1 << 62), NODE + ".*past the limit"),
            (sized("Pad(x, s)", (1 << 63) - 1, (1 << 63) - 1), NODE + ".*past the limit"),
            (sized("Reshape(x, s)", (1 << 62) + 1, 4), NODE + ".*past the limit"),
        ]:
            with self.subTest(text):
                self.assertRegex(self.refusal(self.model(text)), expected)

    def test_an_attribute_of_an_operator_that_has_no_schema(self):
        text = graph("[culprit] y = com.microsoft.QuickGelu<alpha = 2>(x)")
        model = self.write("model.onnx", HEADER.replace("example", "com.microsoft") + text)
        self.assertRegex(self.refusal(model), NODE + ".*must be FLOAT, not INT")

    def test_tensors(self):
        types = onnx.TensorProto
        for fields, expected in [
            ({"data_type": types.FLOAT, "dims": [2], "raw_data": b"1234"}, "holds 4 bytes"),
            ({"data_type": types.FLOAT, "dims": [2], "float_data": [1]}, "holds 1 elem"),
            ({"data_type": types.INT4, "dims": [3], "raw_data": b"1"}, "holds 1 bytes"),
            ({"data_type": types.STRING, "dims": [2], "string_data": [b""]}, "holds 1 str"),
            ({"data_type": types.FLOAT, "dims": [1 << 40]}, "holds 0"),
            ({"data_type": types.FLOAT, "dims": [-1, -1], "float_data": [1]}, "negative"),
            ({"data_type": types.FLOAT, "dims": [1 << 32, 1 << 32]}, "past the limit"),
        ]:
            with self.subTest(expected):
                self.assertRegex(self.refusal(self.with_tensor(**fields)), f'"w": .*{expected}')

    def external(self, **entries):
        return self.with_tensor("model/model.onnx", entries, data_type=2, dims=[2])

    def test_external_data_stays_inside_the_folder(self):
        outside = self.folder / self.write("other/data", "ab")
        self.write("model-2/data", "ab")
        inside = self.folder / self.write("model/deeper/data", "cd")
        (self.folder / "model/file").symlink_to(outside)
        (self.folder / "model/folder").symlink_to(outside.parent)
        (self.folder / "model/sibling").symlink_to("../model-2/data")
        (self.folder / "model/near").symlink_to(inside)
        for location in [
            "../other/data",
            "deeper/../../other/data",
            str(outside),
            "file",
            "folder/data",
            "sibling",
        ]:
            with self.subTest(location):
                message = self.refusal(self.external(location=location))
                self.assertIn(f'"{location}" is outside the model\'s folder', message)
        for location in ["deeper/data", "./deeper/../deeper/data", "near"]:
            with self.subTest(location):
                self.assertIn("99", self.succeeds("run", self.external(location=location)))

    def test_a_hub_cache_may_link_only_to_its_blobs(self):
        self.with_tensor("blobs/1", {"location": "data"}, data_type=2, dims=[2])
        self.write("blobs/2", "cd")
        self.write("other", "ab")
        snapshot = self.folder / "snapshots/abc"
        snapshot.mkdir(parents=True)
        (snapshot / "model.onnx").symlink_to("../../blobs/1")
        (snapshot / "data").symlink_to("../../blobs/2")
        self.assertIn("99", self.succeeds("run", "snapshots/abc/model.onnx"))
        (snapshot / "data").unlink()
        (snapshot / "data").symlink_to("../../other")
        self.assertIn("outside", self.refusal("snapshots/abc/model.onnx"))

    def test_external_data_stays_inside_its_file(self):
        self.write("model/data", "ab")
        for entries, expected in [
            ({"offset": "1"}, "too short"),
            ({"offset": str((1 << 63) - 1)}, "too short"),
            ({"offset": "-1"}, 'offset "-1"'),
            ({"length": "1"}, "holds 1 bytes"),
        ]:
            with self.subTest(entries):
                self.assertIn(expected, self.refusal(self.external(location="data", **entries)))


if __name__ == "__main__":
    unittest.main()
