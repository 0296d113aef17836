"""PMB-SCN, with the recipe of its paper.

    python -m pigjax.main --config=configs/pmbscn.py --config.data.path=clips/

The paper reports 97.63% top-1 on PBVD-5, which is not published. The `small` preset is a cut-down
network for a laptop; with no data.path, it trains on synthetic clips as a demonstration.
"""

from ml_collections import ConfigDict, config_dict

from pigjax.errors import require

PRESETS = ("paper", "small")


def get_config(preset: str = "paper") -> ConfigDict:
    require(preset in PRESETS, "The preset", preset, " or ".join(PRESETS))
    config = ConfigDict()
    config.seed = 0  # Of the starting weights, the order of clips, augmentation and dropout.
    config.precision = "auto"  # bfloat16 on GPUs that have it, else float32.
    config.cache_dir = config_dict.placeholder(str)  # Else $PIGJAX_CACHE, or ~/.cache/pigjax.

    config.data = data = ConfigDict()
    data.path = config_dict.placeholder(str)  # A folder of class folders, or a clip table.
    data.dataset = "clips"  # Or pbvd5 or farm6, for a local copy of a paper's dataset.
    data.partition = "a"  # Of pbvd5: a or c.
    data.fps = config_dict.placeholder(float)  # For videos whose own rate is missing or false.
    data.test_share = 0.2
    data.validation_share = 0.15
    data.split_by_group = True
    data.split_seed = 0  # Apart from `seed`, so that repeats share their test clips.
    data.frames = 32  # A window of 2.56 s.
    data.frame_rate = 12.5
    data.crop_size = 224
    data.short_side = (data.get_ref("crop_size") * 240 + 223) // 224
    data.mean = 0.45
    data.std = 0.225

    config.model = model = ConfigDict()
    model.name = "pmbscn34"
    model.dropout = 0.5

    config.train = train = ConfigDict()
    train.epochs = 300
    train.batch_size = 8
    train.learning_rate = 0.0125
    train.warmup_share = 34 / 300
    train.momentum = 0.9
    train.weight_decay = 1e-4
    train.validate_every = 5  # Epochs.
    train.checkpoint_every_s = 120.0

    config.test = test = ConfigDict()
    test.windows = 10
    test.crops = 3

    if preset == "small":
        data.frames, data.frame_rate, data.crop_size = 16, 6.25, 48
        model.name, model.dropout = "pmbscn_small", 0.2
        train.epochs, train.learning_rate = 14, 0.03
        train.validate_every, train.checkpoint_every_s = 1, 20.0
    return config.lock()
