"""Policies in rounds, and the two gradients of their regret."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import bre_jax as bre
from tests.slopes import assert_slopes
from tests.statistics import assert_mean

KEY = jax.random.key(0)
NOISE = np.array([0.5, 3.0])
TWO_ARMS = bre.gaussian_problem(None, NOISE, prior=(0.0, 1.0))


def optimist(params, posterior, rounds_left):
    return params[0] * posterior.mean + params[1] * jnp.sqrt(posterior.variance) * rounds_left


def regret_of_two(first, total):
    """E max θ - E max of the posterior means, when the first arm has so many of the pulls."""
    pulls = jnp.stack([first, total - first], axis=-1)
    learnt = (pulls / (pulls + jnp.broadcast_to(NOISE**2, pulls.shape))).sum(axis=-1)
    return (2**0.5 - jnp.sqrt(learnt)) / (2 * np.pi) ** 0.5


def estimates(regret, runs, **options):
    """Samples of the regret of fixed shares, and of its slope in the first arm's score."""

    def loss(score, key):
        return regret(TWO_ARMS, bre.Rounds(None, jnp.array([score, 0]), 2, 4, **options), key, runs)

    return jax.jit(jax.vmap(jax.value_and_grad(loss), (None, 0)))(-1.5, jax.random.split(KEY, 400))


def test_the_relaxed_regret_has_a_closed_form():
    wanted = jax.value_and_grad(lambda score: regret_of_two(8 * jax.nn.sigmoid(score), 8))(-1.5)
    for sample, mean in zip(estimates(bre.relaxed_regret, 500), wanted, strict=True):
        assert_mean(sample, mean)
        assert abs(mean) > 10 * stats.sem(sample)


@pytest.mark.parametrize("rounds", [pytest.param(1, marks=pytest.mark.slow), 19])
def test_a_relaxed_policy_knows_the_rounds_left(rounds):
    def switching(params, posterior, rounds_left):
        return jnp.array([jnp.where(rounds_left % 18 == 1, params, -params), 0])

    algorithm = bre.Rounds(switching, 20.0, rounds, 1)
    regrets = jax.vmap(lambda key: bre.relaxed_regret(TWO_ARMS, algorithm, key))
    first = 1 if rounds == 1 else 2  # the first arm gets the first round and the last
    assert_mean(regrets(jax.random.split(KEY, 2000)), regret_of_two(first, rounds))


def test_the_score_function_is_unbiased():
    def exact(score):
        chances = jax.scipy.stats.binom.pmf(jnp.arange(9), 8, jax.nn.sigmoid(score))
        return chances @ regret_of_two(jnp.arange(9), 8)

    found = estimates(bre.score_function_regret, 500, sampled=True)
    for sample, mean in zip(found, jax.value_and_grad(exact)(-1.5), strict=True):
        assert_mean(sample, mean)
        assert abs(mean) > 10 * stats.sem(sample)


def test_a_learned_allocation_is_an_algorithm():
    results = bre.simulate(TWO_ARMS, bre.Rounds(None, np.log([0.3, 0.7]), 1, 8), runs=20_000)
    assert set(results.arm_pulls[:, 0]) == {2, 3}
    assert (results.pulls == 8).all()
    assert_mean(results.arm_pulls[:, 0], 2.4)
    assert_mean(results.regret, np.dot([0.6, 0.4], regret_of_two(np.array([2, 3]), 8)))


@pytest.mark.slow
@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("problem", [None, "koolen-bernoulli", "synthetic1:angle=0.3", "tree-3x3"])
def test_a_policy_conforms(problem, sampled):
    algorithm = bre.Rounds(optimist, np.ones(2), 3, 20, sampled=sampled)
    bre.check_algorithm(algorithm, problem and bre.load_problem(problem))


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("rounds", [3, 20])
def test_relaxed_slopes(rounds):
    def regret(params, features, variance, noise):
        problem = bre.linear_problem(features, None, noise, prior=(0.0, variance))
        return bre.relaxed_regret(problem, bre.Rounds(optimist, params, rounds, 5), KEY, 16)

    features = np.array([[1, 0], [0, 1], [0.7, 0.8], [-1, 0.1]])
    assert_slopes(regret, np.ones(2), features, 1.5, 0.8, step=1e-6)


def test_no_slope_is_nan_at_a_share_of_zero():
    def regret(scores, noise):
        problem = bre.gaussian_problem(None, noise, prior=(0.0, 1.0))
        return bre.relaxed_regret(problem, bre.Rounds(None, scores, 2, 4), KEY)

    slopes = jax.jit(jax.grad(regret, (0, 1)))(np.array([0, 1, -np.inf, -1e4]), np.ones(4))
    assert all(np.isfinite(x).all() and np.any(x) for x in slopes)


@pytest.mark.slow
def test_a_long_rollout_keeps_about_the_root_of_its_rounds():
    def memory(rounds):
        def regret(params):
            return bre.relaxed_regret(TWO_ARMS, bre.Rounds(optimist, params, rounds, 4), KEY)

        program = jax.jit(jax.grad(regret)).lower(np.ones(2)).compile()
        return program.memory_analysis().temp_size_in_bytes

    assert memory(10_000) < 12 * memory(100)


@pytest.mark.parametrize(
    ("regret", "problem", "algorithm", "cause"),
    [
        (bre.relaxed_regret, TWO_ARMS, bre.bre_g(), "made with Rounds"),
        (bre.relaxed_regret, TWO_ARMS, bre.Rounds(None, np.zeros(3), 2, 4), "each of the 2 arms"),
        (bre.relaxed_regret, bre.gaussian_problem([0, 1]), bre.Rounds(None, NOISE, 2, 4), "prior"),
        (bre.score_function_regret, TWO_ARMS, bre.Rounds(None, NOISE, 2, 4), "sampled=True"),
    ],
)
def test_bad_input(regret, problem, algorithm, cause):
    with pytest.raises(bre.InputError, match=cause):
        regret(problem, algorithm, KEY)
