"""The printed algorithms as scalar numba, one run after another: the code to beat.

It is written to win: sizes are compile-time constants so that loops unroll, nothing is allocated
in a loop, normals come from the ziggurat, fast-math is on, the posterior is kept as a square root
so that a draw needs no Cholesky, and independent arms cost O(N) a draw. It finds the best arm at
ε = 0 with rewards in units of σ, and shares no code with bre_jax. The prior is the paper's with
λ = 1, or with `flat` there is none, and arms that span the rest are pulled once first.
"""

import functools
import math

import numba
import numpy as np
from scipy import linalg

jit = functools.partial(numba.njit, fastmath=True, error_model="numpy")
inline = functools.partial(jit, inline="always")


def draws_for(delta):
    return math.ceil(2 * math.log(2 / delta) / delta**2)


def linear_bre_g(features, means, delta, flat=False):
    """A function (rng, runs) -> (pulls, answers)."""
    arms, d = features.shape
    c, first = draws_for(delta), np.zeros(0, np.int64)
    if flat:
        first = linalg.qr(np.linalg.qr(features)[0].T, pivoting=True)[2][:d]
        features = features @ np.linalg.inv(features[first])

    @inline
    def best_of_draw(rng, mean, root, z):
        for k in range(d):
            z[k] = rng.standard_normal()
        best, top = 0, -1e300
        for i in range(arms):
            value = mean[i]
            for k in range(d):
                value += root[i, k] * z[k]
            if value > top:
                best, top = i, value
        return best

    @jit
    def simulate(rng, runs):
        pulls, answers = np.zeros(runs, np.int64), np.zeros(runs, np.int64)
        z = np.empty(d)
        for run in range(runs):
            mean, root = np.zeros(arms), features.copy()
            for k, arm in enumerate(first):
                mean += root[:, k] * (means[arm] + rng.standard_normal())
                pulls[run] += 1
            while True:
                leader = challenger = best_of_draw(rng, mean, root, z)
                for _ in range(c - 1):
                    challenger = best_of_draw(rng, mean, root, z)
                    if challenger != leader:
                        break
                if challenger == leader:
                    break
                arm = _greedy(root, leader, challenger, z, arms, d)
                _update(mean, root, arm, means[arm] + rng.standard_normal(), z, arms, d)
                pulls[run] += 1
            answers[run] = leader
        return pulls, answers

    return simulate


def gaussian_rewards(means):
    """A function (rng, arm) -> reward."""
    return inline(lambda rng, arm: means[arm] + rng.standard_normal())


def vote_rewards(votes, worth):
    """The same for arms whose `votes` (arms, levels) are resampled."""
    edges = np.cumsum(votes, axis=1) / votes.sum(axis=1, keepdims=True)

    @inline
    def reward(rng, arm):
        chance, level = rng.random(), 0
        while chance > edges[arm, level]:
            level += 1
        return worth[level]

    return reward


def independent_bre_g(arms, reward, delta, flat=False):
    """BRE-G for independent arms."""
    c = draws_for(delta)

    @inline
    def best_of_draw(rng, mean, deviation):
        best, top = 0, -1e300
        for i in range(arms):
            value = mean[i] + deviation[i] * rng.standard_normal()
            if value > top:
                best, top = i, value
        return best

    @jit
    def simulate(rng, runs):
        pulls, answers = np.zeros(runs, np.int64), np.zeros(runs, np.int64)
        for run in range(runs):
            mean, deviation, precision = np.zeros(arms), np.ones(arms), np.ones(arms)
            for arm in range(arms if flat else 0):
                mean[arm] = reward(rng, arm)
                pulls[run] += 1
            while True:
                leader = challenger = best_of_draw(rng, mean, deviation)
                for _ in range(c - 1):
                    challenger = best_of_draw(rng, mean, deviation)
                    if challenger != leader:
                        break
                if challenger == leader:
                    break
                arm = leader if precision[leader] <= precision[challenger] else challenger
                precision[arm] += 1
                mean[arm] += (reward(rng, arm) - mean[arm]) / precision[arm]
                deviation[arm] = 1 / math.sqrt(precision[arm])
                pulls[run] += 1
            answers[run] = leader
        return pulls, answers

    return simulate


def lingape(features, theta, delta):
    """LinGapE with the determinant width, the greedy rule and S = ‖θ‖."""
    arms, d = features.shape
    means, bound = features @ theta, float(np.linalg.norm(theta))

    @jit
    def simulate(rng, runs):
        pulls, answers = np.zeros(runs, np.int64), np.zeros(runs, np.int64)
        scratch = np.empty(d)
        for run in range(runs):
            mean, root, log_det, made = np.zeros(arms), features.copy(), 0.0, 0
            while True:
                arm = made
                if made >= arms:
                    leader = 0
                    for i in range(1, arms):
                        if mean[i] > mean[leader]:
                            leader = i
                    width = math.sqrt(log_det - 2 * math.log(delta)) + bound
                    challenger, top = 0, -1e300
                    for j in range(arms):
                        variance = 0.0
                        for k in range(d):
                            variance += (root[j, k] - root[leader, k]) ** 2
                        gap = mean[j] - mean[leader] + width * math.sqrt(variance)
                        if j != leader and gap > top:
                            challenger, top = j, gap
                    if top <= 0:
                        answers[run] = leader
                        break
                    arm = _greedy(root, leader, challenger, scratch, arms, d)
                reward = means[arm] + rng.standard_normal()
                log_det += math.log(_update(mean, root, arm, reward, scratch, arms, d))
                made += 1
            pulls[run] = made
        return pulls, answers

    return simulate


@inline
def _greedy(root, leader, challenger, y, arms, d):
    for k in range(d):
        y[k] = root[leader, k] - root[challenger, k]
    best, top = 0, -1.0
    for i in range(arms):
        covariance, variance = 0.0, 1.0
        for k in range(d):
            covariance += root[i, k] * y[k]
            variance += root[i, k] ** 2
        score = covariance * covariance / variance
        if score > top:
            best, top = i, score
    return best


@inline
def _update(mean, root, arm, reward, u, arms, d):
    """Sherman-Morrison on the square root. Returns the factor by which det A grows."""
    q = 1.0
    for k in range(d):
        u[k] = root[arm, k]
        q += u[k] ** 2
    gain, shrink = (reward - mean[arm]) / q, 1 / (q + math.sqrt(q))
    for i in range(arms):
        covariance = 0.0
        for k in range(d):
            covariance += root[i, k] * u[k]
        mean[i] += gain * covariance
        for k in range(d):
            root[i, k] -= shrink * covariance * u[k]
    return q
