"""The probability that an answer is good, against quadrature and plain counting."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import bre_jax as bre
from tests.slopes import assert_slopes
from tests.statistics import Z, assert_mean

KEY = jax.random.key(0)
MEAN, DEVIATIONS = np.array([0.5, 0.3, 0.0, -0.4, 0.45]), np.array([0.3, 1, 0.6, 2, 0.1])
# Five arms in two dimensions.
FACTOR = np.array([[1, 0], [0, 1], [0.8, 0.7], [-0.5, 0.4], [0.2, -1.0]])


def quadrature(mean, deviations):
    def densities(x):
        below = stats.norm.logcdf(x, mean, deviations)
        return stats.norm.pdf(x, mean, deviations) * np.exp(below.sum() - below)

    return integrate.quad_vec(densities, -15, 15, points=list(mean))[0]


@pytest.mark.parametrize("arms", [2, 3, 5])  # XLA picks its kernels by shape
def test_independent_arms_are_within_a_hundredth_of_quadrature(arms):
    random = np.random.default_rng(0)
    for key in jax.random.split(KEY, 10):
        mean, deviations = random.normal(0, 0.5, arms), random.uniform(0.1, 2, arms)
        found = bre.probability_best(mean, np.diag(deviations**2), key)
        np.testing.assert_allclose(found, quadrature(mean, deviations), atol=0.01)


def test_a_singular_covariance_is_within_a_hundredth_of_quadrature():
    places = stats.norm.ppf((np.arange(700) + 0.5) / 700)
    worlds = MEAN + np.stack(np.meshgrid(places, places), axis=-1).reshape(-1, 2) @ FACTOR.T
    wanted = np.bincount(worlds.argmax(axis=1), minlength=5) / len(worlds)
    np.testing.assert_allclose(
        bre.probability_best(MEAN, FACTOR @ FACTOR.T, KEY), wanted, atol=0.01
    )


@pytest.mark.parametrize(
    ("mean", "factor", "wanted"),
    [
        ([0, 0, 0, -9, -9], [[1, 0], [1, 0], [0, 1], [0, 0], [0, 0]], [0.25, 0.25, 0.5, 0, 0]),
        ([1, 0, 0, 0, 0], np.zeros((5, 2)), [1, 0, 0, 0, 0]),
        ([0, 0, 0, 0, 0], np.ones((5, 2)), [0.2] * 5),
    ],
)
def test_duplicates_and_certainty(mean, factor, wanted):
    arguments = np.array(mean, float), np.array(factor, float) @ np.transpose(factor), KEY
    np.testing.assert_allclose(bre.probability_best(*arguments), wanted, atol=0.015)
    slopes = jax.jacrev(bre.probability_best, (0, 1))(*arguments)
    assert all(np.isfinite(x).all() for x in slopes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "epsilon", "sets"),
    [([0, 4], 0.0, None), ([0, 1], 0.4, None), ([1, 2], 0.1, [[0], [1, 2], [0, 3, 4]])],
)
def test_sets_agree_with_counting(answer, epsilon, sets):
    worlds = MEAN + np.random.default_rng(0).normal(size=(400_000, 2)) @ FACTOR.T
    rivals = sets or itertools.combinations(range(5), 2)
    best = np.max([worlds[:, list(rival)].sum(axis=1) for rival in rivals], axis=0)
    wanted = np.mean(worlds[:, answer].sum(axis=1) >= best - epsilon)
    found = bre.probability_good(MEAN, FACTOR @ FACTOR.T, KEY, answer, epsilon=epsilon, sets=sets)
    assert wanted > 0.05
    assert found == pytest.approx(wanted, abs=Z * np.sqrt(wanted * (1 - wanted) / 10_000))


def test_a_duplicate_does_not_make_an_answer_bad():
    factor = FACTOR[[0, 0, 1, 2, 3]]
    assert bre.probability_good([9, 9, 0, 0, 0], factor @ factor.T, KEY, [0, 2]) < 0.01
    assert bre.probability_good([9, 9, 0, 0, 0], factor @ factor.T, KEY, [0]) > 0.99


@pytest.mark.usefixtures("x64")
def test_the_gradient_is_unbiased():
    def chance(x, key):
        return bre.probability_best(x[:5], x[5:] ** 2, key, samples=16)[1]

    point = np.concatenate([MEAN, DEVIATIONS])
    samples = jax.jit(jax.vmap(jax.grad(chance), (None, 0)))(point, jax.random.split(KEY, 4000))
    for sample, step in zip(np.transpose(samples), 1e-4 * np.eye(10), strict=True):
        high, low = (quadrature(*np.split(x, 2))[1] for x in (point + step, point - step))
        assert_mean(sample, (high - low) / 2e-4)
    assert np.std(samples, axis=0).max() < 0.2  # or any gradient would pass


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_the_gradient_is_that_of_the_estimate_at_a_singular_covariance():
    def chance(mean, factor, epsilon):
        return bre.probability_good(mean, factor @ factor.T, KEY, [0, 4], epsilon=epsilon)

    assert_slopes(chance, MEAN, FACTOR, 0.2, step=1e-4, tolerance=0.01)


def test_a_seed_is_no_key():
    with pytest.raises(bre.InputError, match="key must be"):
        bre.probability_best([0, 1], [1, 1], 0)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((jnp.eye(3), [0]), {}, "shape"),
        (([[1, 2], [2, 1]], [0]), {}, "negative variance"),
        (([1, 1], [2]), {}, "answer"),
        (([1, 1], [0]), {"sets": [[1], [0, 1]]}, "one of the sets"),
        (([1, 1], [0]), {"epsilon": -1}, "epsilon"),
        (([1, 1], [0]), {"epsilon": [0, 1]}, "one epsilon"),
    ],
)
def test_bad_input(arguments, options, cause):
    with pytest.raises(bre.InputError, match=cause):
        bre.probability_good([0, 1], arguments[0], KEY, arguments[1], **options)
