"""A part of a generated graph as an ONNX test case."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from tests.differential.graph import Graph, Value, bodies


def reads(node: onnx.NodeProto) -> list[str]:
    """The node's inputs, and what its bodies capture."""
    names = list(node.input)
    for body in bodies(node):
        local = {x.name for x in body.input} | {y for inner in body.node for y in inner.output}
        names += [name for inner in body.node for name in reads(inner) if name not in local]
    return names


def _declare(x: Value) -> onnx.ValueInfoProto:
    """Equal sizes share a symbol, but for some inputs' that are equal only at run time."""
    prefix = x.name if zlib.crc32(x.name.encode()) % 5 == 0 else "n"
    return x.info([s if isinstance(s, int) else "_".join([prefix, *map(str, s)]) for s in x.shape])


@dataclass(frozen=True)
class Case:
    graph: Graph
    outputs: tuple[str, ...]
    cuts: frozenset[str] = frozenset()  # values that are given instead of computed

    def nodes(self) -> list[onnx.NodeProto]:
        needed = set(self.outputs)
        nodes = []
        for node in reversed(self.graph.nodes):
            if needed.intersection(node.output) - self.cuts:
                nodes.append(node)
                needed.update(reads(node))
        return nodes[::-1]

    def model(self) -> onnx.ModelProto:
        nodes = self.nodes()
        values, constants = self.graph.values, self.graph.constants
        made = {name for node in nodes for name in node.output}
        given = dict.fromkeys(name for node in nodes for name in reads(node) if name not in made)
        graph = helper.make_graph(
            nodes,
            "generated",
            [_declare(values[name]) for name in given if name not in constants],
            [values[name].info() for name in self.outputs],
            [numpy_helper.from_array(constants[name], name) for name in given if name in constants],
        )
        opsets = [helper.make_opsetid("", self.graph.opset)]
        return helper.make_model_gen_version(graph, opset_imports=opsets)

    def bounds(self) -> list[str]:
        """Options of kiln that allow each symbol no more than its range in the data sets."""
        return sorted(
            {
                f"--dim={dim.dim_param}={min(size)}..{max(size)}"
                for x in self.model().graph.input
                for dim, size in zip(
                    x.type.tensor_type.shape.dim, self.graph.values[x.name].shape, strict=True
                )
                if not isinstance(size, int)
            }
        )

    def write(self, folder: Path) -> None:
        model = self.model()
        onnx.checker.check_model(model, full_check=True)
        for k in range(self.graph.data_sets):
            data_set = folder / f"test_data_set_{k}"
            data_set.mkdir(parents=True)
            for role, ports in (("input", model.graph.input), ("output", model.graph.output)):
                for i, port in enumerate(ports):
                    tensor = numpy_helper.from_array(self.graph.values[port.name].arrays[k])
                    onnx.save_tensor(tensor, data_set / f"{role}_{i}.pb")
        onnx.save(model, folder / "model.onnx")

    def text(self) -> str:
        """In ONNX's syntax. Large constants appear as inputs named `c...`."""
        most_shown = 12
        model = self.model()
        for tensor in list(model.graph.initializer):
            if self.graph.constants[tensor.name].size > most_shown:
                model.graph.initializer.remove(tensor)
                model.graph.input.append(_declare(self.graph.values[tensor.name]))
        return str(onnx.printer.to_text(model))
