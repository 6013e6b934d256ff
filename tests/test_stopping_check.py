"""One round of BRE's check, skipped and literal, against closed forms and a NumPy loop."""

import math

import jax
import numpy as np
import pytest
from scipy import stats

import bre_jax as bre
from tests.statistics import assert_rate, assert_same_categories

pytestmark = pytest.mark.usefixtures("x64")

ROUNDS = 20_000


def rounds(mean, covariance, k, delta, epsilon, sampler, dtype=float):
    problem = bre.gaussian_problem(np.zeros(len(mean), dtype), prior=(mean, covariance))
    posterior = bre.initial_posterior(problem.model)

    def check(key):
        return bre.monte_carlo_check(posterior, bre.TopK(k), key, delta, epsilon, sampler=sampler)

    return jax.device_get(jax.vmap(check)(jax.random.split(jax.random.key(0), ROUNDS)))


def draws_for(delta):
    return math.ceil(2 * math.log(2 / delta) / delta**2)


@pytest.mark.parametrize(
    ("delta", "z", "sampler", "dtype"),
    [
        (0.9, 0.5, "auto", float),  # c = 2, where one draw too few or many shows plainly
        (0.9, 0.5, "literal", float),
        (0.3, 2.0, "literal", float),
        (0.3, 2.0, "auto", float),
        (0.05, 3.4, "auto", float),
        (1e-20, 13.65, "auto", float),
        (1e-20, 13.65, "auto", np.float32),
    ],
)
def test_two_arms_stop_as_often_as_the_closed_form_says(delta, z, sampler, dtype):
    verdicts = rounds([z, 0], [0.5, 0.5], 1, delta, 0.0, sampler, dtype)
    # Either arm may lead, and must then win c - 1 more draws.
    expected = np.exp(float(draws_for(delta)) * stats.norm.logcdf([z, -z])).sum()
    assert 0.1 < expected < 0.9
    assert_rate(verdicts.stop, expected)
    np.testing.assert_array_equal(verdicts.challenged, ~verdicts.stop)


def printed_rounds(rng, mean, covariance, k, delta, epsilon):
    """Algorithm 1. A row holds the leader's members, and the contrast (zero after a stop)."""
    draws = rng.multivariate_normal(mean, covariance, (ROUNDS, draws_for(delta)))
    best = draws >= np.sort(draws)[..., -k, None]
    leader = best[:, 0]
    beaten = (draws * best).sum(-1) - (draws * leader[:, None]).sum(-1) > epsilon
    challenger = best[np.arange(ROUNDS), beaten.argmax(axis=1)]
    return np.hstack([leader, leader.astype(int) - challenger])


@pytest.mark.parametrize("sampler", ["auto", "literal"])
@pytest.mark.parametrize(
    ("arms", "k", "epsilon"),
    [
        *[(5, 1, 0.0), (5, 1, 0.3), (6, 2, 0.0), (6, 2, 0.5)],
        *(pytest.param(*case, marks=pytest.mark.slow) for case in [(12, 3, 0.6), (40, 1, 0.0)]),
    ],
    ids=["best", "best-epsilon", "top-2", "listed-cover", "swap-cover", "many-arms"],
)
def test_leaders_challengers_and_stops_follow_the_printed_loop(arms, k, epsilon, sampler):
    rng = np.random.default_rng(arms + k)
    mean = rng.permutation(np.where(np.arange(arms) < k, 1.1, 0) - 0.05 * np.arange(arms))
    root = rng.normal(size=(arms, 3)) * 0.15
    covariance = root @ root.T + 0.1 * np.eye(arms)
    verdicts = rounds(mean, covariance, k, 0.3, epsilon, sampler)
    assert 50 < verdicts.stop.sum() < 0.9 * ROUNDS
    ours = np.hstack(
        [np.eye(arms)[verdicts.leader].sum(axis=1), verdicts.contrast * ~verdicts.stop[:, None]]
    )
    assert_same_categories(ours, printed_rounds(rng, mean, covariance, k, 0.3, epsilon))
