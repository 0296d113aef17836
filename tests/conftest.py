import itertools
import os
from pathlib import Path

import jax
import pytest

import pigjax
from pigjax.devices import cache_compilations
from tests.runs import COLOURS, SHORT, coloured_classes, frozen_config, still_frames, tiny_config
from tests.videos import make_video


def pytest_collection_modifyitems(items):
    if not os.environ.get("PIGJAX_SLOW"):
        for item in items:
            if "slow" in item.keywords:
                item.add_marker(pytest.mark.skip(reason="slow tier: set PIGJAX_SLOW=1"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public videos: fights/, overhead/ and video_formats/."""
    folder = os.environ.get("PIGJAX_REAL_DATA")
    if not folder:
        pytest.skip("set PIGJAX_REAL_DATA to the folder of real videos")
    return Path(folder)


@pytest.fixture
def exact_arithmetic():
    """Keeps a GPU from rounding float32 products to TF32."""
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One cache for all tests and their subprocesses, and never the user's."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIGJAX_CACHE", str(folder))
        cache_compilations(folder / "compiled")
        yield folder


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    return coloured_classes(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="session")
def finished(colours, tmp_path_factory):
    """An unbroken tiny run. Tests must leave it as it is."""
    return pigjax.train(tiny_config(colours), tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def twins(colours, tmp_path_factory):
    """The same of TSML."""
    return pigjax.train(tiny_config(colours, SHORT, "tsml"), tmp_path_factory.mktemp("twins"))


@pytest.fixture(scope="session")
def stills(tmp_path_factory):
    """The colours without their flicker, which a model of motion would study instead."""
    folder = tmp_path_factory.mktemp("stills")
    for colour, seed in itertools.product(COLOURS, range(8)):
        frames = still_frames((colour, 1 + seed / 2), seed=seed)
        make_video(folder / colour / f"{seed}.mp4", list(frames), fps=10)
    return folder


@pytest.fixture(scope="session")
def frozen(stills, tmp_path_factory):
    """A tiny run of the recommended recipe."""
    return pigjax.train(frozen_config(stills), tmp_path_factory.mktemp("frozen"))


@pytest.fixture(params=["finished", "twins"])
def either_run(request):
    return request.getfixturevalue(request.param)
