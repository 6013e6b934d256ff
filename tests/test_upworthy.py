"""A prior learned from half of Upworthy's headline tests, measured on the other half."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bre_jax as bre
from tests.statistics import Z, assert_rate_under

DELTA, EPSILON, RUNS = 0.05, 0.002, 24  # runs for each test, on average


def prior(params, arms):
    """On the logits: a test's headlines share a level, and each has an effect of its own."""
    level, between, within = params
    return level, between**2 + within**2 * jnp.eye(arms)


def learned(tests):
    most = max(map(len, tests))
    clicks, views = (
        np.array([np.pad(test[name], (0, most - len(test))) for test in tests])
        for name in ("clicks", "impressions")
    )

    @jax.jit
    @jax.value_and_grad
    def loss(params):
        problem = bre.independent_problem(None, prior=prior(params, most), family="logistic")
        each = jax.vmap(bre.log_marginal_likelihood, (None, None, 0, 0))
        return -each(problem, np.arange(most), clicks, views).mean()

    bounds = [(-9, 0), (0.01, 3), (0.01, 3)]
    return optimize.minimize(loss, [-3, 1, 1], jac=True, bounds=bounds).x


def simulated(rates, family, params):
    """Each run draws one of these tests of a size, the same whatever the model."""

    def problem(key):
        own = jax.random.choice(key, jnp.array(rates))
        known = None if params is None else prior(params, len(own))
        return bre.independent_problem(own, prior=known, family=family)

    algorithm = bre.bre_g(DELTA, EPSILON, posterior="auto" if params is None else "laplace")
    return bre.simulate(problem, algorithm, RUNS * len(rates), seed=len(rates[0])).to_frame()


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_a_learned_prior_saves_the_logistic_model_pulls(data):
    tests = [rows for _, rows in pd.read_csv(data / "upworthy.csv").groupby("test", sort=False)]
    params = learned(tests[::2])
    print(f"\nlevel, and deviations between and within tests: {params.round(3)}")
    by_size, pulls = collections.defaultdict(list), {}
    for test in tests[1::2]:
        by_size[len(test)].append((test.clicks / test.impressions).to_numpy())
    for name, model in {
        "logistic": ("logistic", None),
        "learned": ("logistic", params),
        "bernoulli": ("bernoulli", None),
    }.items():
        runs = pd.concat(simulated(rates, *model) for rates in by_size.values())
        wrong, cut_off = ~runs.correct.to_numpy(), (runs.status != "stopped").sum()
        pulls[name] = runs.pulls.to_numpy()
        print(
            f"{name}: {with_error(pulls[name])} pulls, "
            f"{with_error(pulls['logistic'] - pulls[name])} saved, "
            f"{wrong.sum()} of {len(wrong)} wrong, {cut_off} cut off"
        )
        assert_rate_under(wrong, DELTA)
        assert not cut_off
    saved = pulls["logistic"] - pulls["learned"]
    assert saved.mean() > Z * stats.sem(saved)


def with_error(sample):
    return f"{sample.mean():,.0f} ± {stats.sem(sample):,.0f}"
