"""Video networks that start from Kinetics weights, or from inflated ImageNet ones."""

import functools
import importlib.util
import sys
from unittest import mock

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from pigjax import settings
from pigjax.errors import UserError
from pigjax.models import pretrained
from pigjax.models.inflation import DONORS, inflate
from pigjax.models.network import Network, Weights
from pigjax.models.published_names import published_name
from pigjax.models.tensors import by_name
from tests.runs import tiny_config

pytestmark = pytest.mark.usefixtures("exact_arithmetic")


def own(weights):
    return tuple(part["student1"]["rgb"] for part in weights)


def of_one_model(parts):
    return Weights(*({"student1": {"rgb": part}} for part in parts))


def random_weights(name):
    rng = np.random.default_rng(0)

    def draw(leaf):
        if leaf.ndim == 1:
            return rng.uniform(0.5, 1, leaf.shape).astype("f4")
        return rng.standard_normal(leaf.shape, "f4") * (leaf.shape[0] / leaf.size) ** 0.5

    return jax.tree.map(draw, own(Network([name], 5).shapes))


@pytest.fixture(scope="module")
def torchvision_models():
    if not importlib.util.find_spec("torchvision"):
        pytest.skip("needs torchvision")
    # This part fails unless its compiled operators suit the build of PyTorch. None is needed.
    sys.modules.setdefault("torchvision._meta_registrations", mock.Mock())
    from torchvision.models.video import resnet

    def with_authors_widths():
        blocks = resnet.BasicBlock, [resnet.Conv2Plus1D] * 4, [3, 4, 6, 3]
        model = resnet.VideoResNet(*blocks, resnet.R2Plus1dStem)
        for number, (width, middle) in enumerate([(128, 288), (256, 576), (512, 1152)], start=2):
            getattr(model, f"layer{number}")[0].conv2[0] = resnet.Conv2Plus1D(width, width, middle)
        return model

    flat, deep = resnet.Conv3DNoTemporal, resnet.Conv3DSimple
    mixed = resnet.BasicBlock, [deep, deep, flat, flat], [2] * 4, resnet.BasicStem
    transforms = resnet.R3D_18_Weights.DEFAULT.transforms()
    assert (tuple(transforms.mean), tuple(transforms.std)) == pretrained.KINETICS
    return {
        "r3d18": resnet.r3d_18,
        "r2plus1d18": resnet.r2plus1d_18,
        "r2plus1d34": with_authors_widths,
        "mc4": functools.partial(resnet.VideoResNet, *mixed),
    }


@pytest.mark.parametrize(
    "name",
    [
        "r3d18",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("r2plus1d18", "r2plus1d34", "mc4")),
    ],
)
def test_kinetics_weights_give_torchvisions_logits(name, torchvision_models, tmp_path):
    import torch

    torch.manual_seed(0)
    theirs, clips = torchvision_models[name](), torch.randn(2, 3, 5, 32, 36)
    with torch.no_grad():
        for norm in (m for m in theirs.modules() if isinstance(m, torch.nn.BatchNorm3d)):
            norm.momentum = 0.9
            norm.weight.uniform_(0.3, 0.7), norm.bias.uniform_(-0.3, 0.3)
        theirs(torch.randn(4, 3, 5, 32, 36))  # So that the statistics suit the weights.
        expected = theirs.eval()(clips).numpy()
    torch.save(theirs.state_dict(), tmp_path / f"{name}.pth")

    network, source = Network([name], 400), pretrained.locate(name, str(tmp_path))
    weights = of_one_model(pretrained.load(source, *own(network.shapes), with_head=True))
    logits = jax.jit(network.logits)(weights, clips.movedim(1, -1).numpy())[:, 0, 0]
    print(name, np.abs(logits - expected).max())
    assert np.abs(expected[0] - expected[1]).max() > 0.01
    np.testing.assert_allclose(logits, expected, atol=1e-4)

    config = tiny_config("", {"model.name": name, "model.weights": source.file})
    assert settings.preprocessing(config).mean == pretrained.KINETICS[0]
    with pytest.raises(UserError, match="does not hold the weights of r3d34: it lacks"):
        pretrained.load(source._replace(model="r3d34"), *own(Network(["r3d34"], 5).shapes))
    source.file.write_bytes(source.file.read_bytes()[:1000])
    with pytest.raises(UserError, match="cut short"):
        pretrained.load(source, *own(network.shapes))


@pytest.mark.parametrize(("name", "donor"), DONORS.items())
def test_an_inflated_network_first_sees_each_frame_as_its_resnet_does(name, donor):
    """In cut-down copies. One pathway's stem does not pool, so both go on from its res2."""
    networks = [Network([f"{model}_mini"], 5) for model in (name, donor)]
    flat = random_weights(f"{donor}_mini")
    deep = inflate(flat, random_weights(f"{name}_mini"))
    clips = np.random.default_rng(0).standard_normal((1, 8, 32, 32, 3), "f4")

    @functools.partial(jax.jit, static_argnums=0)
    def stages(number, parts, clips, res2):
        outputs = {}

        def tap(stage, x):
            outputs[stage] = x
            return res2 if res2 is not None and stage == "rgb/res2" else x

        networks[number].logits(of_one_model(parts), clips, tap=tap)
        return outputs

    ours = stages(0, deep, clips, None)
    if "rgb/res5.slow" in ours:
        actual, expected = ours["rgb/res5.slow"], stages(1, flat, clips[:, ::4], None)["rgb/res5"]
    else:
        actual, expected = ours["rgb/res5"], stages(1, flat, clips, ours["rgb/res2"])["rgb/res5"]
        expected = expected[:, :: 8 // actual.shape[1]]
    assert expected.std() > 0.1
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


def test_a_local_imagenet_file_is_inflated(tmp_path):
    tensors = {
        published_name("resnet18", path): (
            a[:, :, :, 0].transpose(0, 3, 1, 2) if a.ndim == 5 else a.T
        ).copy()
        for path, a in by_name(random_weights("resnet18")).items()
    }
    save_file(tensors, file := tmp_path / "resnet18.safetensors")
    for source in (tmp_path, file):
        assert pretrained.locate("mc4", str(source)) == (file, "resnet18")
    params, _ = own(Network(["mc4"], 5).initialise(0, str(file)))
    kernel = params["stem"]["first"]["conv"]["kernel"]
    assert list(kernel[3, 5, 1, :, 2]) == [0, tensors["conv1.weight"][3, 2, 5, 1], 0]
