"""The fast layers against plain ones, values and gradients."""

import functools

import jax
import numpy as np
import pytest
from flax import nnx

from pigjax.models.conv import Plan, choose_plan, convolve
from pigjax.models.norm import BatchNorm
from pigjax.models.pool import max_pool

pytestmark = pytest.mark.usefixtures("exact_arithmetic")

LAYERS = {
    "fast stem": ((8, 7, 7, 5, 3), (1, 2, 2)),
    "slow stem": ((16, 7, 7, 1, 3), (1, 2, 2)),
    "temporal": ((8, 3, 3, 3, 8), (1, 1, 1)),
    "wide": ((32, 3, 3, 1, 8), (1, 1, 1)),
    "strided": ((16, 3, 3, 3, 8), (1, 2, 2)),
    "shortcut": ((16, 1, 1, 1, 8), (1, 2, 2)),
    "video stem": ((16, 7, 7, 3, 3), (1, 2, 2)),
    "strided in time too": ((16, 3, 3, 3, 8), (2, 2, 2)),
    "lateral": ((16, 1, 1, 5, 8), (4, 1, 1)),
}


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def plain_convolution(x, kernel, strides):
    kernel = kernel.transpose(3, 1, 2, 4, 0)
    padding = [(size // 2, size // 2) for size in kernel.shape[:3]]
    return jax.lax.conv_general_dilated(
        x, kernel, strides, padding, dimension_numbers=("NTHWC", "THWIO", "NTHWC")
    )


def assert_same_with_gradients(fast, plain, *inputs):
    def value_and_gradients(function, *inputs):
        y, pull_back = jax.vjp(function, *inputs)
        return y, *pull_back(random(1, *y.shape)[0])

    run = jax.jit(value_and_gradients, static_argnums=0)
    for actual, expected in zip(run(fast, *inputs), run(plain, *inputs), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("plan", [Plan(), Plan(2, 4), Plan(1, 2, "patches")], ids=str)
@pytest.mark.parametrize("layer", LAYERS)
def test_every_plan_is_the_plain_convolution(layer, plan):
    kernel, strides = LAYERS[layer]
    assert_same_with_gradients(
        functools.partial(convolve, strides=strides, plan=plan),
        functools.partial(plain_convolution, strides=strides),
        random(2, 8, 7, 16, kernel[4]),
        random(*kernel),
    )


@pytest.mark.parametrize("size", [(8, 12), (7, 14), (1, 5)])
def test_winograds_form_is_the_plain_convolution(size):
    kernel, strides = LAYERS["temporal"]
    assert_same_with_gradients(
        functools.partial(convolve, strides=strides, plan=Plan(form="winograd")),
        functools.partial(plain_convolution, strides=strides),
        random(2, 3, *size, kernel[4]),
        random(*kernel),
    )


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize("layer", LAYERS)
def test_the_chosen_plan_fits_any_width(layer, backend, training):
    kernel, strides = LAYERS[layer]
    for width in [1, 7, 12, 15, 30, 56]:
        x = random(1, 4, 3, width, kernel[4])
        plan = choose_plan(x.shape, kernel, strides, backend, training)
        fast = functools.partial(convolve, strides=strides, plan=plan)
        plain = functools.partial(plain_convolution, strides=strides)
        assert jax.eval_shape(fast, x, random(*kernel)) == jax.eval_shape(plain, x, random(*kernel))


@pytest.mark.parametrize("size", [(8, 6), (7, 5), (1, 2)])
def test_max_pool_is_the_plain_one_even_with_ties(size):
    plain = functools.partial(
        nnx.max_pool, window_shape=(1, 3, 3), strides=(1, 2, 2), padding=((0, 0), (1, 1), (1, 1))
    )
    assert_same_with_gradients(max_pool, plain, random(2, 3, *size, 4).round())


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize(("relu", "shortcut"), [(0, 0), (1, 0), (1, 1), (0, 1)])
def test_batch_norm_is_the_plain_one(relu, shortcut, backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)

    def fast(x, scale, bias, skip):
        layer = BatchNorm(4)
        layer.scale[...], layer.bias[...] = scale, bias
        return layer(x, skip if shortcut else None, relu=relu)

    def plain(x, scale, bias, skip):
        y = jax.nn.standardize(x, axis=(0, 1, 2, 3), epsilon=1e-5) * scale + bias + shortcut * skip
        return jax.nn.relu(y) if relu else y

    x = random(2, 4, 7, 3, 4)
    assert_same_with_gradients(fast, plain, 2 * x + 1, random(4), random(4)[::-1], x[::-1])
