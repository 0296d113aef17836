"""The command line: flags, messages and exit status."""

import json
import shutil
import subprocess
import sys

import pytest

import pigjax
from pigjax.commands.flags import load_config
from pigjax.main import main
from pigjax.models.catalogue import VIEWS
from tests.videos import make_video, spoil


def test_the_paper_recipe_is_the_default_and_is_locked():
    config = load_config("pmbscn", "", [])
    data, train = config.data, config.train
    assert (config.model.name, config.model.dropout) == ("pmbscn34", 0.5)
    assert (data.frames / data.frame_rate, data.short_side, data.crop_size) == (2.56, 240, 224)
    assert (train.epochs, train.batch_size, train.learning_rate) == (300, 8, 0.0125)
    with pytest.raises(AttributeError, match="locked"):
        train.epoch = 3


@pytest.mark.parametrize(
    ("flags", "model", "epochs"),
    [
        ([], "pmbscn_small", load_config("pmbscn", "small", []).train.epochs),
        (["--config.train.epochs=300"], "pmbscn_small", 300),
        (["--config.model.name", "pmbscn18", "--config.train.epochs=2"], "pmbscn18", 2),
        (["--config.data.path=clips"], "pmbscn34", 300),
    ],
)
def test_no_path_means_the_small_preset_under_the_users_flags(flags, model, epochs, monkeypatch):
    monkeypatch.setattr(pigjax, "train", lambda config, workdir: sys.exit(config), raising=False)
    with pytest.raises(SystemExit) as stopped:
        main(["--config=pmbscn", *flags])
    assert (stopped.value.code.model.name, stopped.value.code.train.epochs) == (model, epochs)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.data.path=nowhere", "nowhere does not exist"),
        ("--config.data.path=", "data.path is ''"),
        ("--config.train.epoch=3", "epoch"),
        ("--config.train.epochs=many", "many"),
        ("--config.train.epochs=0", "train.epochs is 0"),
        ("--config.train.batch_size=-1", "train.batch_size is -1"),
        ("--config.data.short_side=100", "data.short_side is 100"),
        ("--config.data.fps=0", "frame rate is 0"),
        ("--config.data.dataset=pbvd", "one of clips, edinburgh, farm6, pbvd5"),
        ("--config.model.name=34", "pmbscn34"),
        ("--config.precision=half", "bfloat16"),
        ("--config=pmbscn:tiny", "paper or small"),
        ("--config=nowhere.py", "no config file nowhere.py"),
        ("--config.train.learning_rate=inf", "must be finite"),
        ("--epochs=3", "epochs"),
        ("clips/", "Unexpected argument 'clips/'"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(flag, message, colours, tmp_path, capsys):
    workdir = tmp_path / "run"
    path = f"--config.data.path={colours}"
    assert main(["train", "--config=pmbscn", f"--workdir={workdir}", path, flag]) == 2
    out, err = capsys.readouterr()
    assert message in err
    assert (out, workdir.exists()) == ("", False)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("c.data.cropsize = 112", "Did you mean data.crop_size?"),
        ("del c.data.mean", "lacks data.mean"),
    ],
)
def test_a_users_own_config_is_checked_for_wrong_keys(edit, message, tmp_path, capsys):
    (tmp_path / "own.py").write_text(
        "from pigjax.configs import pmbscn\n"
        "def get_config(preset='small'):\n"
        f" c = pmbscn.get_config(preset).unlock(); {edit}; return c"
    )
    assert main([f"--config={tmp_path / 'own.py'}"]) == 2
    assert message in capsys.readouterr().err


def test_a_one_pathway_model_brings_its_view_unless_one_is_set():
    data = load_config("pmbscn", "", ["--config.model.name=r3d18"]).data
    assert (data.frames, data.frames / data.frame_rate, data.crop_size) == (16, 2.56, 112)
    data = load_config("pmbscn", "", ["--config.data.frames=8", "--config.model.name=c3d"]).data
    assert (data.frames, data.crop_size, data.short_side) == (8, 112, 120)


def test_models_lists_sizes_for_the_classes_asked(monkeypatch, capsys):
    views = {name: VIEWS[name] for name in ("r3d18", "r3d18_mini", "resnet18")}
    monkeypatch.setattr("pigjax.models.catalogue.VIEWS", views)
    assert main(["models", "--classes=400", "--json"]) == 0
    video, frame = map(json.loads, capsys.readouterr().out.splitlines())
    assert (video["name"], video["parameters"]) == ("r3d18", 33_371_472)
    assert (round(video["gflops"] / 2, 1), frame["view"]) == (40.7, "1x224x224")


def test_help_imports_no_jax():
    program = "import sys, pigjax.main as m; m.main(['--help']); sys.exit('jax' in sys.modules)"
    out = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout
    assert b"inspect" in out


@pytest.fixture
def mixed(tmp_path):
    make_video(tmp_path / "lying/a.mp4", 25)
    make_video(tmp_path / "lying/b.AVI", 125, codec="mpeg4", format="avi")
    long = make_video(
        tmp_path / "walking/c.mp4", 300, options={"g": "25", "sc_threshold": "0", "bf": "0"}
    )
    spoil(long, 5, 6)
    shutil.copy(tmp_path / "lying/a.mp4", tmp_path / "walking/copy.mp4")
    (tmp_path / "walking/empty.mp4").touch()
    for stray in (".DS_Store", "._a.mp4", "Thumbs.db", "notes.txt"):
        (tmp_path / "lying" / stray).write_text("not a clip")
    return tmp_path


def test_inspect_prints_a_json_line_a_clip(mixed, capsys):
    assert main(["inspect", str(mixed), "--json"]) == 1
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["frames"] for row in rows if not row["lost"]] == [25, 125, 25, None]
    assert rows[0] == {
        **{"path": "lying/a.mp4", "label": "lying", "frames": 25, "duration_s": 1},
        **{"width": 64, "height": 48, "lost": [], "error": None},
    }
    assert rows[-1]["error"] == "the file is empty"


def test_inspect_shows_durations_duplicates_and_damage(mixed, capsys):
    assert main(["inspect", str(mixed), f"--figure={mixed / 'durations.png'}"]) == 1
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {
        "0-2 s 4-6 s 10-30 s all",
        "lying 1 1 0 2",
        "walking 1 0 1 2",
        "lying/a.mp4 [lying] = walking/copy.mp4 [walking]",
        "walking/c.mp4: no picture from 5.00 to 6.00 s",
        "walking/empty.mp4: the file is empty",
    } <= set(lines)
    assert (mixed / "durations.png").read_bytes().startswith(b"\x89PNG")


def test_inspect_measures_events(tmp_path, capsys):
    make_video(tmp_path / "day.mp4", 100)
    table = tmp_path / "events.csv"
    table.write_text("path,label,start_s,stop_s\nday.mp4,a,1,2\nday.mp4,b,3,9\nday.mp4,a,5,6\n")
    assert main(["inspect", str(table), "--json"]) == 1
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["frames"], row["duration_s"]) for row in rows] == [(25, 1), (25, 1), (None, None)]
    assert rows[1]["lost"] == [[4, 9]]
    assert "ends at 4 s" in rows[2]["error"]
