"""The posteriors against plain linear algebra."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import bre_jax as bre
from bre_jax.problems.span import span_of
from tests.statistics import assert_mean

pytestmark = pytest.mark.usefixtures("x64")

update = jax.jit(lambda posterior, *observation: posterior.update(*observation))


def covariance_of(posterior):
    return np.array(jax.vmap(posterior.covariance)(jnp.eye(len(posterior.mean))))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("with_prior", [False, True])
@pytest.mark.parametrize("kind", ["independent", "linear", "rank-deficient"])
def test_updates_in_any_order_give_the_exact_posterior(kind, with_prior, seed):
    rng = np.random.default_rng(seed)
    features = np.eye(6) if kind == "independent" else rng.normal(size=(6, 4))
    if kind == "rank-deficient":
        features[:, 3], features[5] = features[:, 0] - features[:, 1], 0
        features[5] = features[4]
    d, noise = features.shape[1], rng.uniform(0.5, 2, 6)
    mean, root = rng.normal(size=d), rng.normal(size=(d, d))
    covariance = root @ root.T + np.eye(d)
    if kind == "independent":
        covariance = np.diag(np.diag(covariance))
        prior = (mean, np.diag(covariance)) if with_prior else None
        problem = bre.gaussian_problem(np.zeros(6), noise, prior=prior)
    else:
        prior = (mean, covariance) if with_prior else None
        problem = bre.linear_problem(features, np.zeros(d), noise, prior=prior)

    precision = np.linalg.inv(covariance) * with_prior
    information = precision @ mean
    posterior = bre.initial_posterior(problem.model)
    for arm in rng.permutation(np.arange(30) % 6):
        count = rng.integers(1, 4)
        total = rng.normal(5 * count)
        posterior = update(update(posterior, arm, 0.0, 0), arm, total, count)
        precision += count * np.outer(features[arm], features[arm]) / noise[arm] ** 2
        information += features[arm] * total / noise[arm] ** 2

    inverse = np.linalg.pinv(precision, rcond=1e-10)
    expected = features @ inverse @ features.T
    np.testing.assert_allclose(posterior.mean, features @ inverse @ information, atol=1e-10)
    np.testing.assert_allclose(covariance_of(posterior), expected, atol=1e-10)
    np.testing.assert_allclose(posterior.variance, np.diag(expected), atol=1e-10)


def test_information_is_the_log_determinant():
    features = np.random.default_rng(0).normal(size=(5, 3))
    posterior = bre.initial_posterior(bre.linear_problem(features, np.zeros(3), prior=(0, 1)).model)
    for arm in range(5):
        posterior = update(posterior, arm, 1.0, 2)
    expected = np.linalg.slogdet(np.eye(3) + 2 * features.T @ features)[1]
    assert posterior.information == pytest.approx(expected, rel=1e-6)


def test_a_full_prior_makes_independent_arms_correlated():
    covariance = np.array([[2, 1], [1, 3]])
    problem = bre.gaussian_problem([0, 0], prior=([1, -1], covariance))
    draws = np.array(bre.initial_posterior(problem.model).sample(jax.random.key(0), (200, 200)))
    assert draws.shape == (200, 200, 2)
    first, second = (draws.reshape(-1, 2) - [1, -1]).T
    for sample, expected in [(first, 0), (second, 0), (first * second, 1), (second**2, 3)]:
        assert_mean(sample, expected)


def test_bernoulli_arms_have_the_moments_of_their_beta_posterior():
    posterior = bre.initial_posterior(bre.bernoulli_problem([0.5, 0.5]).model).update(1, 3, 10)
    beta = stats.beta([1, 4], [1, 8])
    np.testing.assert_allclose(posterior.mean, beta.mean())
    np.testing.assert_allclose(posterior.variance, beta.var())


def test_nearly_parallel_arms_keep_their_variance_in_float32():
    features = np.array([[1000, 1000], [1000, 1001]], np.float32)
    start = bre.initial_posterior(bre.linear_problem(features, [0, 0], prior=(0, 1)).model)
    end = jax.lax.fori_loop(0, 2000, lambda t, posterior: posterior.update(t % 2, 0.0), start)
    assert end.root.dtype == jnp.float32
    x = features.astype(float)
    expected = np.diag(x @ np.linalg.inv(np.eye(2) + 1000 * x.T @ x) @ x.T)
    np.testing.assert_allclose(end.variance, expected, rtol=1e-2)


@pytest.mark.parametrize("traced", [False, True])
def test_the_rank_is_found_under_a_large_offset(traced):
    day, dose = np.random.default_rng(0).normal(size=(2, 40))
    features = np.column_stack([np.ones(40), 1e8 + day, day, dose, 0 * day, 3 * dose - day])
    span = (jax.jit(span_of) if traced else span_of)(features)
    assert (span.arms >= 0).sum() == 3
    np.testing.assert_allclose(span.coordinates.T @ features[span.arms], features, 1e-9, 1e-9)


def test_the_starting_arms_do_not_depend_on_units():
    grid = np.array([[1, a, b] for a in range(4) for b in range(5)], float)
    spans = [bre.linear_problem(x, np.zeros(3)).model.span for x in (grid, grid * [1, 1e6, 1e-3])]
    np.testing.assert_array_equal(spans[0].arms, spans[1].arms)
    np.testing.assert_allclose(spans[0].coordinates.T @ grid[spans[0].arms], grid, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "kind", "reward", "cause"),
    [
        ("bernoulli", "beta", -1, "from 0 to the count"),
        ("bernoulli", "auto", 2, "from 0 to the count"),
        ("logistic", "laplace", -1, "from 0 to the count"),
        ("poisson", "auto", -1, "at least 0"),
        ("exponential", "auto", -1, "at least 0"),
        ("gaussian", "auto", np.nan, "finite"),
    ],
)
def test_a_reward_that_the_family_cannot_give_is_refused(family, kind, reward, cause):
    posterior = bre.initial_posterior(
        bre.independent_problem([0.2, 0.4], family=family).model, kind
    )
    with pytest.raises(bre.InputError, match=cause):
        posterior.update(0, reward)
