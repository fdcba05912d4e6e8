"""Ordinary mistakes are named, and ordinary oddities simply work."""

import gzip
import io
import json
import struct
import unittest
import zipfile

import numpy as np
import onnx

from tests.cli.workspace import ADD, HEADER, TargetWorkspace

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)
NEG = "g (float[N,3] x) => (float[N,3] y) {\n  y = Neg(x)  # café\n}\n"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9000\n"


def zipped(name, contents):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(name, contents)
    return archive.getvalue()


def safetensors(header_bytes):
    header = json.dumps({"w": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}})
    return struct.pack("<Q", header_bytes) + header.ljust(header_bytes).encode() + b"\x07"


class NamedTest(TargetWorkspace):
    def test_other_files_are_identified_with_the_next_step(self):
        model = (self.folder / self.model(ADD)).read_bytes()
        for contents, advice in [
            (LFS_POINTER, "Git LFS.*git lfs pull"),
            (LFS_POINTER.replace("\n", "\r\n"), "Git LFS.*git lfs pull"),
            ("\ufeff\r\n<!doctype html><title>404</title>", "HTML.*download"),
            (gzip.compress(model), "gzip.*unpack"),
            (zipped("model.onnx", model), "zip.*unzip"),
            (zipped("archive/data.pkl", b"\x80\x02}."), "PyTorch.*torch.onnx.export"),
            (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "PyTorch.*torch.onnx.export"),
            # The header's length comes first, and may read as another format's signature.
            *((safetensors(size), "safetensors.*export") for size in (72, 0x280, 0x8B1F)),
            (b"\x1c\0\0\0TFL3\x14\0 \0", "TFLite.*tf2onnx"),
            (b"\x14\0\0\0ORTM\0\0\0\0", r"\.ort.*the \.onnx file"),
            (("\ufeff" + HEADER + NEG).encode("utf-16-le"), "UTF-16.*UTF-8"),
        ]:
            with self.subTest(advice):
                message = self.fails(1, "run", self.write("model.onnx", contents))
                self.assertRegex(message, f"^error: model.onnx: .*{advice}")

    def test_missing_external_data_is_named(self):
        model = onnx.parser.parse_model(HEADER + "g () => (float[2,3] y) { y = Neg(w) }")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((9, 9), "f"), "w"))
        path = self.folder / self.write("my models/model.onnx", b"")
        onnx.save(model, path, save_as_external_data=True, location="poids é.bin", size_threshold=0)
        self.assertIn("-1", self.succeeds("run", "my models/model.onnx"))
        data = self.folder / self.write("my models/poids é.bin", LFS_POINTER)
        self.assertRegex(self.fails(1, "run", "my models/model.onnx"), "poids é.bin.*git lfs pull")
        data.unlink()
        self.assertIn('"my models/poids é.bin"', self.fails(1, "run", "my models/model.onnx"))

    def test_a_misspelling_suggests_the_right_word(self):
        model = self.model(ADD.replace("N", "batch"))
        np.save(self.folder / "x.npy", ROWS)
        for arguments, word in [
            (["run", model, "--ouptuts=out"], "--outputs"),
            (["run", model, "-outputs", "out"], "--outputs"),
            (["run", model, "--outputs_only=sum"], "--outputs-only"),
            (["run", model, "--input=Left=x.npy"], "left"),
            (["run", model, "--dim=bacth=2"], "batch"),
            (["run", model, "--outputs-only=summ"], "sum"),
            (["run", model, "--inputs-only=rigt"], "right"),
            (["compile", model, "-o=out", "--shape=rihgt=1x3"], "right"),
            (["compile", model, "-o=out", "--state=lef=sum"], "left"),
            (["compile", model, "-o=out", "--state=left=sun"], "sum"),
            (["bench", model, "--at=Batch=2"], "batch"),
            (["verify", model, "--expect=sun=x.npy"], "sum"),
        ]:
            with self.subTest(arguments):
                self.assertIn(f'did you mean "{word}"?', self.fails(2, *arguments))


class SimplyWorksTest(TargetWorkspace):
    def result(self, model, values=ROWS, file="x.npy", folder="out"):
        array = io.BytesIO()
        np.save(array, values)
        self.write(file, array.getvalue())
        self.succeeds("run", model, "--input", f"x={file}", "--outputs", folder)
        return self.load_tensor(f"{folder}/output_0.pb").tolist()

    def test_spaces_other_alphabets_and_capitals_in_paths(self):
        model = self.model(NEG, "Mes modèles #1/模型 (2).ONNX")
        result = self.result(model, file="données/a=b 100%.NPY", folder="résultats 1")
        self.assertEqual(result, (-ROWS).tolist())
        self.assertIn("Größe 2/", self.succeeds("compile", model, "-o", "Größe 2"))

    def test_text_as_windows_saves_it(self):
        text = HEADER + "\n" + NEG
        textproto = "# café\n" + str(onnx.parser.parse_model(text))
        for name, contents in {"m.ONNXTXT": text, "m.PBTXT": textproto}.items():
            with self.subTest(name):
                self.write(name, "\ufeff" + contents.replace("\n", "\r\n"))
                self.assertEqual(self.result(name), (-ROWS).tolist())

    def test_npy_in_fortran_order_or_big_endian(self):
        model = self.model("g (int64[2,3,4] x) => (int64[2,3,4] y) { y = Neg(x) }")
        values = np.arange(24).reshape(2, 3, 4) * 0x01020304
        for order, dtype in [("F", "<i8"), ("C", ">i8"), ("F", ">i8")]:
            with self.subTest(order=order, dtype=dtype):
                saved = values.astype(dtype, order=order)
                self.assertEqual(self.result(model, saved), (-values).tolist())

    def test_stale_or_missing_value_info(self):
        body = """{
          t = Neg(x)
          yes = Constant<value = bool {1}>()
          two = Constant<value_int = 2>()
          u = Loop(two, yes, t) <
            body = b (int64 i, bool c, float[SHAPE] v) => (bool c, float[SHAPE] w) { w = Add(v, t) }
          >
          y = Neg(u)
        }"""
        for output, values, shape in [
            ("y", "", ""),
            ("float[1,3] y", "<float[1,3] t, float[1,3] u, float[1] gone>", "1,3"),
            ("float[M] y", "<float[7,7,7] t, float[-1,0] u>", "M,M"),
        ]:
            with self.subTest(values):
                text = body.replace("SHAPE", shape)
                model = self.model(f"g (float[N,3] x) => ({output}) {values} {text}")
                self.assertEqual(self.result(model), (3 * ROWS).tolist())


if __name__ == "__main__":
    unittest.main()
