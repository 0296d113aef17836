"""Exports: their graphs, their wholeness, and what is refused when they are read."""

import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import safetensors.numpy

import pigjax
from pigjax.data.clips import Clip
from pigjax.data.decoding import decode_clips
from pigjax.errors import UserError
from pigjax.inference import onnx_graph
from pigjax.main import main
from tests.runs import documented_program

WITHOUT_JAX = "import sys; sys.modules['jax'] = None\n"
RUN_ONNX = """
import os; os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, onnxruntime
session = onnxruntime.InferenceSession("export/model.onnx")
views = numpy.load("views.npy")
parts = [session.run(None, {"views": part})[0] for part in (views[:1], views[1:])]
numpy.save("probabilities.npy", numpy.concatenate(parts))
"""


def python(program, *arguments, **options):
    command = [sys.executable, "-c", WITHOUT_JAX + program, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout


@pytest.mark.usefixtures("exact_arithmetic")
def test_both_graphs_give_the_models_probabilities_at_any_batch(either_run, colours, tmp_path):
    export, video = tmp_path / "export", colours / "green/6.mp4"
    for form in ("onnx", "stablehlo"):  # The second joins the first.
        assert main(["export", str(either_run.workdir), f"--out={export}", f"--format={form}"]) == 0
    files = {"model.json", "weights.safetensors", "model.onnx", "model.stablehlo"}
    assert {path.name for path in tmp_path.rglob("*")} == {"export", *files}

    model = pigjax.load(export, precision="float32")
    sampling = model.description.preprocessing.sampling(None)
    [(_, record)] = decode_clips([Clip(video, "", "")], sampling, lambda clip: clip.record)
    cuts, order = model.scorer.cut(record)
    views, expected = np.array([cuts[n].frames for n, _ in order]), model.score([record])[0]
    np.save(tmp_path / "views.npy", views)
    python(RUN_ONNX, cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "probabilities.npy"), expected, atol=1e-4)
    program = jax.export.deserialize(bytearray((export / "model.stablehlo").read_bytes()))
    np.testing.assert_allclose(program.call(views), expected, atol=1e-4)

    central = json.loads(python(documented_program("export.md", "onnxruntime"), export, video))
    assert central == pytest.approx(model.predict(video).probabilities, abs=0.05)


def test_the_description_says_what_the_model_was_tested_on(twins, tmp_path):
    pigjax.export(twins.workdir, tmp_path)
    stored = json.loads((tmp_path / "model.json").read_text())
    assert (stored["format_version"], stored["students"]) == (1, ["resnet_small"])
    assert stored["input"]["shape"] == [1, 32, 32, 5]
    assert stored["scores"] == {"test": twins.metrics["test"]}
    assert stored["data"]["split"] == "clips held out at random"
    tested = [clip for clip in stored["clips"] if clip["split"] == "test"]
    assert len(tested) == twins.metrics["test"]["clips"]
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1


def test_a_graph_that_computes_something_else_leaves_nothing(finished, tmp_path, monkeypatch):
    monkeypatch.setitem(onnx_graph._ALIKE, "max", "Min")
    with pytest.raises(UserError, match="onnx form does not compute"):
        pigjax.export(finished.workdir, tmp_path / "export", "onnx")
    assert not any(tmp_path.iterdir())


def test_nothing_else_is_overwritten(finished, twins, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="not an empty folder"):
        pigjax.export(finished.workdir, tmp_path)
    with pytest.raises(UserError, match="holds another model"):
        pigjax.export(finished.workdir, twins.workdir / "model")
    with pytest.raises(UserError, match="untested students"):
        pigjax.export(twins.workdir / "students", tmp_path / "new")
    with pytest.raises(UserError, match="safetensors, stablehlo or onnx"):
        pigjax.export(finished.workdir, tmp_path / "new", "tflite")


def with_tensors(edit):
    return lambda data: safetensors.numpy.save(edit(safetensors.numpy.load(data)))


def with_keys(**changes):
    return lambda data: json.dumps(json.loads(data) | changes).encode()


HEAD = "student1.rgb.head.bias"


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("weights.safetensors", lambda data: data[:-100], "cut short"),
        ("weights.safetensors", lambda data: b"", "cut short"),
        ("weights.safetensors", lambda d: d[:-4] + bytes([d[-4] ^ 1]) + d[-3:], "altered"),
        (
            "weights.safetensors",
            with_tensors(lambda t: {k: t[k] for k in t if k != HEAD}),
            f"lacks tensor {HEAD}",
        ),
        ("weights.safetensors", with_tensors(lambda t: t | {"x": t[HEAD]}), "surplus tensor x"),
        ("model.json", with_keys(format_version=2, classes=None), "format version 2.*Upgrade"),
        ("model.json", with_keys(classes=list("abcd")), r"has shape \(3,\), not \(4,\)"),
        ("model.json", with_keys(classes=list("aab")), "not different names"),
        ("model.json", with_keys(students=["pmbscn99"]), "pmbscn99"),
        ("model.json", with_keys(stream_weights=[2]), "a share for each stream"),
        ("model.json", lambda data: data.replace(b'"windows"', b'"w"'), "lacks 'windows'"),
        ("model.json", lambda data: data[:200], "damaged"),
    ],
)
def test_a_model_is_never_partly_loaded(finished, tmp_path, name, edit, message):
    shutil.copytree(finished.workdir / "model", tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(edit((tmp_path / name).read_bytes()))
    with pytest.raises(UserError, match=f"{tmp_path}.*{message}"):
        pigjax.load(tmp_path)
