"""The recipe to start with: frozen DINOv2 and measures of motion, under a linear head.

    python -m pigjax.main --config=configs/recommended.py --config.data.path=clips.csv

It needs no GPU, and sees only brightness, so colour and infrared pictures look more alike to it.
docs/recommended.md has its scores. With no data.path, it trains on synthetic clips.
"""

from ml_collections import ConfigDict

from pigjax.configs.common import common_config
from pigjax.errors import require
from pigjax.models.dino import PATCH


def get_config(preset: str = "small") -> ConfigDict:
    require(preset == "small", "The preset", preset, "small, the only one of this config")
    config = common_config("recommended")
    data, model, train, test = config.data, config.model, config.train, config.test

    model.name = "dino_motion"
    model.weights = "dinov2"  # Downloaded once. Or a copy of its file, or random.

    data.validation_share = 0.0  # The temperature comes from folds within the training clips.
    data.crop_size = 11 * PATCH  # The whole frame is squeezed to this, in whole patches.
    data.short_side = (data.get_ref("crop_size") + PATCH // 2) // PATCH * PATCH
    data.flow_stack = 8  # A moment is one frame and the flow of so many: 0.64 s.
    data.frames = 8  # Moments in a window: 5.12 s.

    train.epochs = 200  # The solver's iterations, at most.
    train.batch_size = 4  # Frames that the encoder takes at a time. A GPU likes more.
    train.weight_decay = 0.3  # The ridge penalty.
    train.calibrate = True

    test.windows = 15  # Views of a clip, in training too: ten windows, and five of all of it.
    return config.lock()
