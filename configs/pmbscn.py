"""PMB-SCN, with the recipe of its paper.

    python -m pigjax.main --config=configs/pmbscn.py --config.data.path=clips/

The paper reports 97.63% top-1 on PBVD-5, which is not published. The `small` preset is a cut-down
network for a laptop; with no data.path, it trains on synthetic clips as a demonstration.
"""

from ml_collections import ConfigDict, FieldReference

from pigjax.configs.common import paper_config
from pigjax.models.catalogue import ONE_PATHWAY, VIEWS


def get_config(preset: str = "paper") -> ConfigDict:
    config = paper_config("pmbscn", preset)
    data, model, train, test = config.data, config.model, config.train, config.test

    model.name = "pmbscn34"  # `pigjax models` lists the others, and the paper's baselines.
    model.dropout = 0.5

    data.frames = _by_model(model, 32, ONE_PATHWAY.frames)
    data.frame_rate = _by_model(model, 12.5, 6.25)  # A window of 2.56 s.
    if preset == "paper":
        data.crop_size = _by_model(model, 224, ONE_PATHWAY.side)
    data.crop_at_test = False  # The paper tests on squares of 240.
    data.mean = (0.45, 0.45, 0.45)  # For a random start. Trained weights bring their own.
    data.std = (0.225, 0.225, 0.225)

    train.epochs = 300
    train.batch_size = 8
    train.learning_rate = 0.0125
    train.warmup_share = 34 / 300
    train.momentum = 0.9
    train.nesterov = True
    train.weight_decay = 1e-4

    test.windows = 10
    test.crops = 3
    test.one_pass = False  # True runs overlapping views at once: much faster, and not the paper's.

    if preset == "small":
        data.frames, data.frame_rate, data.crop_at_test = 16, 6.25, True
        model.name, model.dropout = "pmbscn_small", 0.2
        train.epochs, train.learning_rate, train.validate_every = 14, 0.03, 1
    return config.lock()


def _by_model(model: ConfigDict, usual: float, one_pathway: float) -> FieldReference:
    """A default that follows `model.name`. ml_collections has no public way to apply a function."""
    return FieldReference(usual)._apply_op(_chosen, model.get_ref("name"), one_pathway)


def _chosen(usual: float, name: str, one_pathway: float) -> float:
    return one_pathway if VIEWS.get(name) == ONE_PATHWAY else usual
