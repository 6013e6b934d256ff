"""The size of a growing batch, and the two ways to divide it, on random inputs."""

from fractions import Fraction

import jax
import numpy as np
import pytest

import bre_jax as bre
from bre_jax.algorithms.batches import at_most, checked_batch, in_order_of, in_proportion, next_size

CASES = 500
# With up to 8 arms the work is done in another way.
SHAPES = [(5, "float64"), (40, "float64"), (40, "float32")]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (7, 7),
        (1e3, 1000),
        (" 1.00 % ", "1%"),
        (".5%", "0.5%"),
        ("100%", "100%"),
        ("0.07%", "0.07%"),
    ],
)
def test_a_batch_has_one_spelling(written, meant):
    assert checked_batch(written) == meant


@pytest.mark.parametrize(
    "batch", ["0%", "-1%", "101%", "0.001%", "1.005%", "%", "1%%", "nan%", "", "ten", 0, 0.01, None]
)
def test_bad_batches_are_refused(batch):
    with pytest.raises(bre.InputError, match="batch must"):
        bre.bre_g(batch=batch)


@pytest.mark.parametrize("percent", ["0.01", "0.07", "1", "29", "99.99", "100"])
def test_the_size_is_exact_in_32_bits(percent):
    spread = np.geomspace(1, 2**31 - 1, CASES).astype(int)
    pulls = [0, 99, 100, 199, 200, 10_000, 2**31 - 1, *spread.tolist()]
    exact = [min(max(int(Fraction(percent) * n / 100), 1), 2**30) for n in pulls]
    for xp in np, jax.numpy:
        assert next_size(f"{percent}%", xp.asarray(pulls, "int32")).tolist() == exact


def sizes(random, most):
    return np.append([0, 1, most], most ** random.random(CASES - 3)).astype("int32")


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("arms", "dtype"), SHAPES)
def test_in_proportion(arms, dtype):
    random = np.random.default_rng(0)
    size, weights = sizes(random, 2**30), random.lognormal(0, 3, (CASES, arms)).astype(dtype)
    weights[::4] = 1
    weights[random.random(weights.shape) < 0.3] = 0
    weights[-1] = 0
    counts = np.array(jax.jit(jax.vmap(in_proportion))(size, weights))
    totals = weights.sum(axis=1, dtype=float)
    np.testing.assert_array_equal(counts.sum(axis=1), np.where(totals > 0, size, 0))
    assert counts.min() == 0
    assert not counts[weights == 0].any()
    shares = weights * (size / totals.clip(1e-30))[:, None]
    round_off = size * max(arms * 2.0**-29, 4 * np.finfo(dtype).eps)
    assert (np.abs(counts - shares) < 1 + round_off[:, None]).all()


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("arms", [5, 40])
def test_at_most(arms):
    random = np.random.default_rng(0)
    size, wanted = sizes(random, 2**20) - 1, random.geometric(0.01, (CASES, arms)).astype("int32")
    wanted[::2] = wanted[::2] < 50
    counts = np.array(jax.jit(jax.vmap(at_most))(size, wanted))
    np.testing.assert_array_equal(counts.sum(axis=1), size.clip(0, wanted.sum(axis=1)))
    assert ((counts >= 0) & (counts <= wanted)).all()


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("arms", "dtype"), SHAPES)
def test_in_order_of(arms, dtype):
    random = np.random.default_rng(0)
    size = sizes(random, 2**30 if dtype == "float64" else 2**19)  # whose sums must be exact
    steps = random.integers(-200, 200, (CASES, arms))
    ranks = random.choice([-1, 1], steps.shape) * 1.01**steps  # closer ones may count as equal
    ranks[::2] = random.choice([-np.inf, -2.5, -0.0, 0.0, 1e-30, 3, np.inf], ranks[::2].shape)
    most = np.floor(size[:, None] * random.random(ranks.shape) ** 4 + random.random(ranks.shape))
    most[::5] = np.floor(most[::5] / arms)  # so that all together may have too little room
    counts = jax.jit(jax.vmap(in_order_of))(size, ranks.astype(dtype), most.astype(dtype))
    for left, own, room, found in zip(size.tolist(), ranks, most, counts.tolist(), strict=True):
        for arm in np.argsort(-own, kind="stable"):
            assert found[arm] == min(left, room[arm])
            left -= found[arm]
