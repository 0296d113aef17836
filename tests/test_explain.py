"""Feature maps and Grad-CAM."""

import cv2
import numpy as np
import pytest

import pigjax
from pigjax.errors import UserError
from pigjax.inference.activations import _over_frame
from pigjax.main import main
from tests.runs import COLOURS
from tests.videos import make_video


@pytest.fixture(scope="module")
def red_beside_blue(tmp_path_factory):
    frame = np.repeat(np.uint8([[COLOURS["red"], COLOURS["blue"]]]), 48, axis=1).repeat(32, axis=0)
    return make_video(tmp_path_factory.mktemp("halves") / "$a$.mp4", [frame] * 30)


def test_heat_lies_where_the_class_is(finished, red_beside_blue, tmp_path):
    for label, side in (("RED", 0), ("blue", 1)):
        found = pigjax.explain(finished.workdir, red_beside_blue, tmp_path, label=label).activations
        halves = [half.mean((1, 2)) for half in np.array_split(found.heat["rgb"], 2, axis=2)]
        assert (halves[side] > 2 * halves[1 - side]).all()
    assert found.heat["rgb"].shape == found.frames.shape[:3]
    assert {"rgb/lateral2", "rgb/res4.slow", "rgb/res4.fast"} <= found.maps.keys()
    assert found.stage == "res4"


def test_both_streams_are_drawn_at_any_stage(twins, red_beside_blue, tmp_path, capsys):
    arguments = ["explain", str(twins.workdir), str(red_beside_blue), f"--out={tmp_path}/new"]
    assert main([*arguments, "--stage=res3"]) == 0
    _, *pictures = capsys.readouterr().out.splitlines()
    assert pictures == [f"{tmp_path}/new/{name}.png" for name in ("grad_cam", "feature_maps")]
    assert all(cv2.imread(picture).std() > 10 for picture in pictures)
    found = pigjax.explain(twins.workdir, red_beside_blue, tmp_path, stage="res3").activations
    assert (found.stage, list(found.heat)) == ("res3", ["rgb", "flow"])


@pytest.mark.parametrize(
    ("chosen", "message"),
    [({"stage": "res9"}, "one of lateral1, res2"), ({"label": "pink"}, "one of blue, green, red")],
)
def test_an_unknown_stage_or_class_lists_the_known(
    finished, red_beside_blue, tmp_path, chosen, message
):
    with pytest.raises(UserError, match=message):
        pigjax.explain(finished.workdir, red_beside_blue, tmp_path, **chosen)


@pytest.mark.parametrize(("stage", "centre"), [("res4", 16), ("conv5", 23.5)])
def test_a_cells_heat_is_centred_on_what_it_saw(stage, centre):
    heat = _over_frame(np.eye(4, dtype=np.float32)[1] * np.ones((4, 1), "f4"), (64, 64), stage)
    assert np.average(np.arange(64), weights=heat[0]) == pytest.approx(centre, abs=0.1)
