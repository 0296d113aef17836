"""TSML, two-stream mutual learning, with the recipe of its paper.

    python -m pigjax.main --config=configs/tsml.py --config.data.path=clips/

The paper reports 96.52% top-1 on its farm set, which is not published. The `small` preset has
cut-down students for a laptop; with no data.path, it trains on synthetic clips as a demonstration.
"""

from ml_collections import ConfigDict

from pigjax.configs.common import paper_config


def get_config(preset: str = "paper") -> ConfigDict:
    config = paper_config("tsml", preset)
    data, model, train, test = config.data, config.model, config.train, config.test

    data.test_share = 720 / 3606
    data.frames = 1
    data.flow_stack = 1  # Flow fields that the flow stream sees at once.
    data.crop_at_test = True
    data.mean = (0.485, 0.456, 0.406)  # For a random start. Trained weights bring their own.
    data.std = (0.229, 0.224, 0.225)

    model.name = "resnet50"  # Student 1: resnet18, resnet34, resnet50, mobilenetv2 or vgg16.
    model.peer = "twin"  # Student 2: twin, none, or another of those.
    model.streams = "rgb,flow"  # Or either alone.
    model.dropout = 0.0

    train.epochs = 500
    train.batch_size = 16
    train.learning_rate = 0.001
    train.warmup_share = 0.0
    train.momentum = 0.9
    train.nesterov = False
    train.weight_decay = 0.0
    train.alpha = 0.5  # Student 2's share of a stream's loss.

    test.windows = 25
    test.crops = 1

    if preset == "small":
        model.name, data.frame_rate = "resnet_small", 6.25
        train.epochs, train.learning_rate, train.warmup_share = 60, 0.06, 0.1
    return config.lock()
