"""LinGapE pull for pull against a plain NumPy version, driven through the public protocol."""

import jax
import numpy as np
import pytest
from scipy import optimize

import bre_jax as bre

pytestmark = pytest.mark.usefixtures("x64")

SIGMA, LAMBDA, BOUND, DELTA, EPSILON = 0.7, 2.0, 3.0, 0.1, 0.1


def printed_width(width, features, precision, start, pulls, flat):
    arms, d = features.shape
    log_det = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(start)[1]
    if flat:
        x = np.log(2 / DELTA)
        return np.sqrt(log_det + 2 * x) + np.sqrt(d + 2 * np.sqrt(d * x) + 2 * x)
    longest = (features**2).sum(axis=1).max()
    bias = np.sqrt(LAMBDA) * BOUND / SIGMA
    return {
        "determinant": np.sqrt(log_det + 2 * np.log(1 / DELTA)) + bias,
        "dimension": np.sqrt(d * np.log(arms**2 * (1 + pulls * longest / LAMBDA) / DELTA)) + bias,
        "heuristic": np.sqrt(2 * np.log((1 + np.log(pulls)) / DELTA)),
    }[width]


def printed_scores(rule, features, inverse, counts, xi):
    if rule == "greedy":
        return (features @ inverse @ xi) ** 2 / (1 + np.diag(features @ inverse @ features.T))
    both = optimize.linprog(
        np.ones(2 * len(features)), A_eq=np.hstack([features.T, -features.T]), b_eq=xi
    ).x
    shares = both.reshape(2, -1).sum(axis=0)
    return np.where(shares > 1e-9, -counts / np.maximum(shares, 1e-9), -np.inf)


@pytest.mark.parametrize(
    ("width", "rule", "flat"),
    [
        ("determinant", "greedy", False),
        ("dimension", "greedy", False),
        ("heuristic", "ratio", False),
        ("determinant", "ratio", True),
    ],
)
def test_every_pull_and_the_stop(width, rule, flat):
    rng = np.random.default_rng(3)
    features, theta = rng.normal(size=(7, 3)), rng.normal(size=3) * 0.4
    prior = None if flat else (0, SIGMA**2 / LAMBDA)
    problem = bre.linear_problem(features, theta, SIGMA, prior=prior, norm_bound=BOUND)
    task, algorithm = problem.task, bre.lingape(DELTA, EPSILON, width=width, rule=rule)
    ask, tell, key = jax.jit(algorithm.ask), jax.jit(algorithm.tell), jax.random.key(0)
    spanning = features[problem.model.span.arms]
    start = spanning.T @ spanning if flat else LAMBDA * np.eye(3)

    state, counts, sums = algorithm.init(task, key), np.zeros(7), np.zeros(7)
    for pulls in range(5000):
        state, request = ask(task, state, key)
        arm = int(request.arms[0])
        if pulls < 7:
            assert counts[arm] == 0
        else:
            precision = (not flat) * start + features.T @ (counts[:, None] * features)
            inverse = np.linalg.inv(precision)
            means = features @ inverse @ features.T @ sums
            leader = means.argmax()
            gaps = features - features[leader]
            c = SIGMA * printed_width(width, features, precision, start, pulls, flat)
            bounds = means - means[leader] + c * np.sqrt(np.diag(gaps @ inverse @ gaps.T))
            bounds[leader] = -np.inf
            assert request.stop == (bounds.max() <= EPSILON)
            if request.stop:
                break
            scores = printed_scores(rule, features, inverse, counts, gaps[bounds.argmax()])
            assert scores[arm] == pytest.approx(scores.max(), rel=1e-6)
        reward = features[arm] @ theta + SIGMA * rng.normal()
        state = tell(task, state, request, np.array([reward]))
        counts[arm] += 1
        sums[arm] += reward
    assert 10 < pulls < 4999
    assert algorithm.recommend(task, state, key).tolist() == [leader]
