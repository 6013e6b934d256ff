"""Without a prior, the rewards' origin and units and the features' units do not matter."""

import numpy as np
import pytest

import bre_jax as bre
from tests.statistics import assert_rate_under, assert_same_distribution, assert_same_rate

MEANS = np.array([6, 5.75, 5.5, 5.25, 5])
FEATURES = np.array([[1, a, b] for a in (0, 1, 2) for b in (0, 1)], float)
THETA = np.array([5, 0.4, 0.5])
UNITS = np.array([1, 1000, 1])

VARIANTS = {
    "independent": [
        bre.gaussian_problem(MEANS),
        bre.gaussian_problem(MEANS + 1000),
        bre.gaussian_problem(MEANS * 1000, noise=1000),
    ],
    "linear": [
        bre.linear_problem(FEATURES, THETA),
        bre.linear_problem(FEATURES, THETA + np.array([1000, 0, 0])),
        bre.linear_problem(FEATURES, THETA * 1000, noise=1000),
        bre.linear_problem(FEATURES * UNITS, THETA / UNITS),
    ],
}


@pytest.mark.parametrize(
    ("arms", "algorithm"),
    [
        ("independent", "bre-g"),
        ("linear", "bre-g"),
        pytest.param("linear", "bre-r", marks=pytest.mark.slow),
        ("linear", "lingape"),
    ],
)
def test_shifts_and_scales_change_nothing(arms, algorithm):
    plain, *others = (
        bre.simulate(problem, bre.load_algorithm(algorithm), 2000, seed)
        for seed, problem in enumerate(VARIANTS[arms])
    )
    assert_rate_under(~plain.correct, 0.05)
    for other in others:
        assert_same_distribution(plain.pulls, other.pulls)
        assert_same_rate(~other.correct, (~plain.correct).mean(), 2000)
