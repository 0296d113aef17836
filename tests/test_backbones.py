"""The 2D backbones, and their ImageNet weights."""

import functools
import json
import re
from pathlib import Path

import huggingface_hub as hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from huggingface_hub import constants
from safetensors.numpy import save_file

from pigjax import settings
from pigjax.errors import UserError
from pigjax.models import mobilenet, pretrained, resnet
from pigjax.models.catalogue import MODELS
from tests.runs import tiny_config


def outline(factory, inputs=3, classes=1000):
    """A model's graph, and the shapes of its parameters and statistics."""
    model = nnx.eval_shape(lambda: factory(inputs, classes, dropout=0.5, rngs=nnx.Rngs(0)))
    model.eval()
    graph, *states = nnx.split(model, nnx.Param, nnx.BatchStat)
    return graph, [nnx.to_pure_dict(state) for state in states]


def logits_of(graph, weights, clips):
    return nnx.merge(graph, *weights)(clips)


def noise(*shape, seed=0):
    # The legacy generator's stream is frozen, which the reference logits rely on.
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("resnet18", 11_689_512),
        ("resnet34", 21_797_672),
        ("resnet50", 25_557_032),
        ("mobilenetv2", 3_504_872),
        ("vgg16", 138_357_544),
    ],
)
def test_backbones_have_timms_sizes_and_take_any_shape(name, parameters, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")  # A CPU may widen its products.
    graph, weights = outline(MODELS[name])
    assert sum(leaf.size for leaf in jax.tree.leaves(weights[0])) == parameters
    assert {leaf.dtype for leaf in jax.tree.leaves(weights)} == {np.dtype("float32")}
    clips = jax.ShapeDtypeStruct((2, 3, 75, 260, 3), "bfloat16")
    traced = jax.make_jaxpr(functools.partial(logits_of, graph))(weights, clips)
    assert [(out.shape, out.dtype) for out in traced.out_avals] == [((2, 1000), np.float32)]
    products = [
        e for e in traced.eqns if e.primitive.name in ("conv_general_dilated", "dot_general")
    ]
    assert all(product.outvars[0].aval.dtype == jnp.bfloat16 for product in products[:-1])


@pytest.mark.usefixtures("exact_arithmetic")
def test_a_clips_logits_are_the_mean_of_its_frames():
    graph, shapes = outline(MODELS["resnet_small"], inputs=10, classes=5)
    weights = [
        jax.tree.map(lambda leaf: 0.2 * noise(*leaf.shape), shapes[0]),
        jax.tree.map(lambda leaf: np.ones(leaf.shape, np.float32), shapes[1]),
    ]
    clips, logits = noise(1, 2, 16, 16, 10), jax.jit(functools.partial(logits_of, graph))
    frames = logits(weights, clips.swapaxes(0, 1))
    np.testing.assert_allclose(logits(weights, clips)[0], frames.mean(0), atol=1e-5)


def test_vgg_refuses_frames_that_its_pooling_would_empty():
    graph, weights = outline(MODELS["vgg16"])
    with pytest.raises(UserError, match=r"crop_size is 31.*at least 32"):
        logits_of(graph, weights, noise(1, 1, 31, 64, 3))


@pytest.mark.usefixtures("exact_arithmetic")
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 4e-3)])
def test_depthwise_is_the_grouped_convolution_with_its_gradients(stride, dtype, tolerance):
    def grouped(x, kernel, stride):
        return jax.lax.conv_general_dilated(
            x,
            kernel,
            (stride, stride, 1),  # In the kernel's order.
            ((1, 1), (1, 1), (0, 0)),
            dimension_numbers=("NTHWC", "OHWTI", "NTHWC"),
            feature_group_count=len(kernel),
        )

    def results(convolve, x, kernel, dy):
        y, pull_back = jax.vjp(lambda x, kernel: convolve(x, kernel, stride), x, kernel)
        return y, *pull_back(dy)

    results, kernel = jax.jit(results, static_argnums=0), noise(5, 3, 3, 1, 1, seed=1)
    x = noise(2, 3, 7, 6, 5).astype(dtype)  # One odd side and one even.
    dy = noise(*x[:, :, ::stride, ::stride].shape, seed=2).astype(dtype)
    ours = results(mobilenet.depthwise, x, kernel, dy)
    plain = results(grouped, x.astype("float32"), kernel, dy.astype("float32"))
    assert [result.dtype.name for result in ours] == [dtype, dtype, "float32"]
    for actual, expected in zip(ours, plain, strict=True):
        np.testing.assert_allclose(np.float32(actual), expected, rtol=tolerance, atol=1e-5)


@pytest.fixture
def tensors():
    """The contents of a file, in timm's names, for a ResNet of one narrow block."""
    shapes = {"fc.weight": (1000, 6), "fc.bias": (1000,)}
    for conv, norm, shape in [
        ("conv1", "bn1", (4, 3, 7, 7)),
        ("layer1.0.conv1", "layer1.0.bn1", (6, 4, 3, 3)),
        ("layer1.0.conv2", "layer1.0.bn2", (6, 6, 3, 3)),
        ("layer1.0.downsample.0", "layer1.0.downsample.1", (6, 4, 1, 1)),
    ]:
        shapes[f"{conv}.weight"], shapes[f"{norm}.num_batches_tracked"] = shape, (1,)
        for part in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{norm}.{part}"] = shape[:1]
    return {key: noise(*shape, seed=seed) for seed, (key, shape) in enumerate(shapes.items())}


@pytest.fixture
def file(tmp_path, tensors):
    save_file(tensors, tmp_path / "resnet18.safetensors")
    return tmp_path / "resnet18.safetensors"


def load_narrow(source, inputs=3, classes=5, **options):
    """Loads into the one-block ResNet, whose fresh weights are all 7."""
    factory = functools.partial(resnet.ResNet, resnet.Architecture(resnet.Block, (1,), (4, 6)))
    shapes = outline(factory, inputs, classes)[1]
    fresh = jax.tree.map(lambda leaf: np.full(leaf.shape, 7, leaf.dtype), shapes)
    loaded = pretrained.load(pretrained.locate("resnet18", str(source)), *fresh, **options)
    assert jax.tree.map(np.shape, list(loaded)) == jax.tree.map(np.shape, fresh)
    return loaded


def test_a_file_fills_everything_but_the_head(file, tensors):
    params, stats = load_narrow(file)
    kernel = params["stem"]["first"]["conv"]["kernel"]
    assert kernel[3, 5, 1, 0, 2] == tensors["conv1.weight"][3, 2, 5, 1]
    variance = stats["stages"][0]["layers"][0]["shortcut"]["norm"]["var"]
    np.testing.assert_array_equal(variance, tensors["layer1.0.downsample.1.running_var"])
    assert all((leaf == 7).all() for leaf in params.pop("head").values())
    assert not any((leaf == 7).any() for leaf in jax.tree.leaves((params, stats)))


def test_damaged_weights_are_refused_before_any_clip_is_read(file):
    file.write_bytes(file.read_bytes()[:-9])
    chosen = {"model.name": "resnet18", "model.weights": file}
    with pytest.raises(UserError, match="does not hold the weights of resnet18"):
        settings.check(tiny_config("nowhere", chosen, "tsml"))


def test_the_head_is_loaded_on_request_if_it_fits(file, tensors):
    params, _ = load_narrow(file, classes=1000, with_head=True)
    np.testing.assert_array_equal(params["head"]["kernel"], tensors["fc.weight"].T)
    with pytest.raises(UserError, match=r"fc\.bias has shape"):
        load_narrow(file, with_head=True)


@pytest.mark.parametrize("channels", [2, 10])
def test_a_flow_stem_repeats_the_mean_over_rgb_at_the_same_scale(file, tensors, channels):
    kernel = load_narrow(file, channels)[0]["stem"]["first"]["conv"]["kernel"]
    expected = tensors["conv1.weight"].mean(1) * 3 / channels
    for channel in range(channels):
        np.testing.assert_allclose(kernel[..., 0, channel], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("bn1.running_var", None, "lacks tensor bn1.running_var"),
        ("layer2.0.conv1.weight", noise(2), "surplus tensor layer2.0.conv1.weight"),
        ("layer1.0.conv1.weight", noise(6, 3, 3, 3), "(6, 3, 3, 3), not (6, 4, 3, 3)"),
        ("conv1.weight", noise(4, 1, 7, 7), "(4, 1, 7, 7), not (4, 3, 7, 7)"),
        ("bn1.bias", np.full(4, np.nan), "bn1.bias holds values that are not finite"),
    ],
)
def test_a_wrong_tensor_is_named(file, tensors, key, value, cause):
    save_file({k: v for k, v in (tensors | {key: value}).items() if v is not None}, file)
    with pytest.raises(UserError, match=rf"{file.name}.*{re.escape(cause)}.*model\.weights"):
        load_narrow(file)


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_truncated_file_is_refused(file, kept):
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(UserError, match=rf"{file.name}.*cut short.*model\.weights"):
        load_narrow(file)


def test_a_folder_holds_a_file_for_each_model(file):
    assert pretrained.locate("resnet18", str(file.parent)).file == file
    with pytest.raises(UserError, match=r"vgg16\.safetensors: no such file.*model\.weights"):
        pretrained.locate("vgg16", str(file.parent))


@pytest.mark.parametrize("name", ["resnet_small", "pmbscn34", "r2plus1d18", "c3d"])
def test_a_model_without_published_weights_says_so(name):
    with pytest.raises(UserError, match=rf"model\.weights.*{name} has no published weights"):
        pretrained.locate(name, "imagenet")


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "hub"


def test_offline_needs_a_cached_copy(offline_cache, file):
    with pytest.raises(UserError, match=r"(?s)not in the Hugging Face cache.*model\.weights"):
        load_narrow("imagenet")
    repository, commit = offline_cache / "models--timm--resnet18.a1_in1k", "0" * 40
    for folder in ("refs", f"snapshots/{commit}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    copy = file.rename(repository / "snapshots" / commit / "model.safetensors")
    assert pretrained.locate("resnet18", "imagenet").file == copy


@pytest.mark.usefixtures("offline_cache")
def test_a_download_sends_no_token_and_no_telemetry(monkeypatch):
    def download(repository, name, token):
        assert token is False
        assert constants.HF_HUB_DISABLE_TELEMETRY
        return f"{repository}/{name}"

    monkeypatch.setattr(hub, "hf_hub_download", download)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    assert pretrained.locate("vgg16", "imagenet").file == Path(
        "timm/vgg16.tv_in1k/model.safetensors"
    )
    assert not constants.HF_HUB_DISABLE_TELEMETRY


@pytest.mark.slow
@pytest.mark.usefixtures("exact_arithmetic")
@pytest.mark.parametrize(
    ("name", "size", "expected"),  # Every 200th logit that timm 1.0.32 gives for the same noise.
    [
        ("resnet18", (224, 224), [-8.5856, -10.1809, -8.4671, -3.9788, -9.4974]),
        ("resnet34", (224, 224), [-7.9134, -8.9897, -8.2266, -4.9508, -9.7603]),
        ("resnet50", (224, 224), [-8.9567, -8.9183, -7.9848, -5.6491, -9.0069]),
        ("mobilenetv2", (224, 224), [-0.2355, -0.0615, -0.0575, 0.2389, -0.6663]),
        ("vgg16", (224, 224), [-0.2801, -1.3823, -1.523, 2.3121, -2.4403]),
        # Too low for the dense layers' window, and wider than it.
        ("vgg16", (100, 260), [-0.307, -1.7011, -0.4691, 0.297, -2.0083]),
    ],
)
def test_imagenet_weights_give_timms_logits(name, size, expected):
    graph, shapes = outline(MODELS[name])
    weights = pretrained.load(pretrained.locate(name, "imagenet"), *shapes, with_head=True)
    logits = jax.jit(functools.partial(logits_of, graph))(weights, noise(1, 1, *size, 3))
    np.testing.assert_allclose(logits[0, ::200], expected, rtol=0, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", pretrained.REPOSITORIES)
def test_imagenet_weights_fit_a_flow_stream(name):
    _, shapes = outline(MODELS[name], inputs=2)
    weights = pretrained.load(pretrained.locate(name, "imagenet"), *shapes, with_head=True)
    assert jax.tree.map(np.shape, list(weights)) == jax.tree.map(np.shape, shapes)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "repository"), pretrained.REPOSITORIES.items())
def test_normalisation_is_the_repositorys_own(name, repository, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    path = hub.hf_hub_download(repository, "config.json", token=False)
    published = json.loads(Path(path).read_text())["pretrained_cfg"]
    assert pretrained.locate(name, "imagenet").normalisation == (
        tuple(published["mean"]),
        tuple(published["std"]),
    )
