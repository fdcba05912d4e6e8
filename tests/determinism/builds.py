"""Models that give the build machine every chance to show, and the ways to compile them."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

FUNCTIONS = ("Atan", "Cos", "Elu", "Erf", "Exp", "Log", "Sigmoid", "Sin", "Softplus", "Tanh")

# Winograd's weights are computed at compile time, and the product's input is calibrated.
NETWORK = """<ir_version: 10, opset_import: ["": 20]>
network (float[1,32,16,16] x) => (float[1,10] y) {
  a = Conv<pads = [1, 1, 1, 1]>(x, kernel)
  b = Softplus(a)
  c = GlobalAveragePool(b)
  d = Flatten(c)
  e = MatMul(d, matrix)
  y = Softmax(e)
}"""

# All but the last node are folded.
FOLDED = f"""<ir_version: 10, opset_import: ["": 20]>
folded (double[N,1] x) => (double[N,M] y) {{
  {" ".join(f"of_{name} = {name}(table)" for name in FUNCTIONS)}
  power = Pow(table, table)
  all = Concat<axis = 0>(power, {", ".join(f"of_{name}" for name in FUNCTIONS)})
  y = Mul(x, all)
}}"""

LIBRARIES = "--static-library --shared-library --thread-pool"
INT8 = "--quantize=int8 --calibration={folder}/samples"

# For each build: the program's variable, and its arguments but for the output folder.
KILN, GLOW = "KILN", "MODEL_COMPILER"
BUILDS = {
    "native": (KILN, "{folder}/network.onnx --cpu=x86-64-v3 " + LIBRARIES),
    "native_folded": (KILN, "{folder}/folded.onnx --cpu=x86-64,x86-64-v4"),
    "native_int8": (KILN, "{folder}/network.onnx --cpu=x86-64-v3 " + INT8),
    "arm": (KILN, "{folder}/network.onnx --target=aarch64-linux-gnu --weights=int4"),
    "wasm": (KILN, "{folder}/network.onnx --target=wasm"),
    "wasm_folded": (KILN, "{folder}/folded.onnx --target=wasm"),
    "wasm_int8": (KILN, "{folder}/network.onnx --target=wasm --ranges=histogram " + INT8),
    "glow": (GLOW, "-model={folder}/network.onnx -target=x86_64 -mcpu=haswell -g -llvm-save-asm"),
}


def write_sources(folder: Path) -> None:
    random = np.random.default_rng(0)

    def noise(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, dtype=np.float32)

    (folder / "samples").mkdir(parents=True)
    for k in range(3):
        np.save(folder / f"samples/{k}.npy", noise(1, 32, 16, 16))
    for text, constants in (
        (NETWORK, {"kernel": noise(32, 32, 3, 3) / 16, "matrix": noise(32, 10)}),
        (FOLDED, {"table": random.uniform(0.1, 4, 4000)}),
    ):
        model = onnx.parser.parse_model(text)
        for name, values in constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        path = folder / f"{model.graph.name}.onnx"
        onnx.save(model, path, save_as_external_data=True, location=f"{path.stem}.data")


def build(
    name: str, folder: Path, cwd: Path, env: Mapping[str, str], prefix: Sequence[str] = ()
) -> dict[str, bytes]:
    """Compiles the sources in `folder`, which may be relative to `cwd`; gives the files."""
    program, template = BUILDS[name]
    arguments = [word.format(folder=folder) for word in template.split()]
    output = folder / name
    if program == KILN:
        arguments = ["compile", "-q", *arguments, f"--output={output}"]
    else:
        arguments.append(f"-emit-bundle={output}")
    command = [*prefix, os.path.abspath(os.environ[program]), *arguments]
    subprocess.run(command, cwd=cwd, env=env, check=True)
    return {file.name: file.read_bytes() for file in (cwd / output).iterdir()}


def differing(one: Mapping[str, bytes], other: Mapping[str, bytes]) -> list[str]:
    return sorted(name for name in {*one, *other} if one.get(name) != other.get(name))
