"""The settings that do not depend on the method."""

from ml_collections import ConfigDict, config_dict

from pigjax.errors import require

PRESETS = ("paper", "small")


def common_config(method: str) -> ConfigDict:
    config = ConfigDict()
    config.method = method  # Names the run, and picks the demonstration's behaviours.
    config.seed = 0  # Of the starting weights, the order of clips, augmentation and dropout.
    config.precision = "auto"  # bfloat16 on GPUs that have it, else float32.
    config.cache_dir = config_dict.placeholder(str)  # Else $PIGJAX_CACHE, or ~/.cache/pigjax.

    config.data = data = ConfigDict()
    data.path = config_dict.placeholder(str)  # Class folders, a table, or a BORIS or CVAT file.
    data.videos = config_dict.placeholder(str)  # That file's videos, if they are not beside it.
    data.tracks = config_dict.placeholder(str)  # With tracks, clips are crops of their subjects.
    data.labels = ""  # As in "sit=rest,lie=rest,other=", which merges two and drops a third.
    data.single_animal = False  # True if you have cropped the clips to one animal yourself.
    data.dataset = "clips"  # Or pbvd5, farm6 or edinburgh, for a local copy of that dataset.
    data.partition = "a"  # Of pbvd5: a or c.
    data.fps = config_dict.placeholder(float)  # For videos whose own rate is missing or false.
    data.test_share = 0.2
    data.validation_share = 0.15
    data.folds = 0  # From 2, cross-validation tests every clip once, in place of test_share.
    data.split_by_group = True
    data.split_seed = 0  # Apart from `seed`, so that repeats share their test clips.
    data.frame_rate = 12.5

    config.model, config.train, config.test = ConfigDict(), ConfigDict(), ConfigDict()
    return config


def paper_config(method: str, preset: str) -> ConfigDict:
    """With the settings of a network that is trained step by step."""
    require(preset in PRESETS, "The preset", preset, " or ".join(PRESETS))
    config = common_config(method)
    data, train = config.data, config.train
    data.feed = "auto"  # Training frames stay on the device if they fit. Or device, or stream.
    data.crop_size = 224 if preset == "paper" else 48
    data.short_side = (data.get_ref("crop_size") * 240 + 223) // 224
    # Or imagenet, a file of published weights, a folder of them, or a run or export to fine-tune.
    config.model.weights = "random"
    train.calibrate = False  # True fits a temperature on the validation clips.
    train.schedule = "cosine"  # Or constant.
    train.validate_every = 5  # Epochs.
    train.checkpoint_every_s = 120.0 if preset == "paper" else 20.0
    return config
