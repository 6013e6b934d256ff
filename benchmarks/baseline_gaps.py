"""LinGapE and XY-static, which stop when no gap's upper bound is above 0."""

import math

import baseline
import numpy as np
from baseline_parts import bare, bits, inline, repeated, rewards, settle, shuffle, with_bits
from scipy import linalg


def lingape(case):
    """Independent arms have no prior, and so the width of the scale-free start."""
    if case.features is not None:
        return with_bits(baseline.lingape(case.features, case.theta, case.delta))
    arms, k, noise, reward = len(case.means), case.k, case.variance, rewards(case)
    surprise = math.log(2 / case.delta)
    start = math.sqrt(arms + 2 * math.sqrt(arms * surprise) + 2 * surprise)

    @bare
    def run(rng, order, count, mean, variance):
        shuffle(rng, order, arms)
        count[:], variance[:], pulls, log_det = 1, noise, arms, 0.0
        for i in range(arms):
            mean[i] = reward(rng, i)
        while True:
            settle(mean, order, k, arms)
            width = math.sqrt(log_det + 2 * surprise) + start
            leader, challenger, top = 0, 0, -1e300
            for i in range(k):
                for j in range(k, arms):
                    a, b = order[i], order[j]
                    gap = mean[b] - mean[a] + width * math.sqrt(variance[a] + variance[b])
                    if gap > top:
                        leader, challenger, top = a, b, gap
            if top <= 0:
                return pulls, bits(order, k)
            arm = leader if count[leader] <= count[challenger] else challenger
            count[arm] += 1
            share = 1 / count[arm]
            mean[arm] += (reward(rng, arm) - mean[arm]) * share
            variance[arm], log_det, pulls = noise * share, log_det - math.log(1 - share), pulls + 1

    return repeated(run, np.arange(arms), *np.zeros((3, arms)))


def xy_static(case):
    """For the best arm. The design is solved once, before the runs."""
    return _in_turn(case) if case.features is None else _by_design(case)


def _blocked(case, variance):
    """A function that looks for a rival that may still be best, and tries the last one first.

    It returns that rival or -1, the leader, and the squared width. That only grows, so an old one
    does while a rival blocks under it.
    """
    arms = len(case.means)
    constant = math.log(6 * arms**2 / (math.pi**2 * case.delta))

    @inline
    def blocked(mean, spread, pulls, rival, squared):
        leader = 0
        for i in range(1, arms):
            if mean[i] > mean[leader]:
                leader = i
        lead = mean[leader] - mean[rival]
        if rival == leader or lead**2 >= squared * variance(spread, leader, rival):
            rival, squared = -1, 8 * (constant + 2 * math.log(pulls))
            for i in range(arms):
                lead = mean[leader] - mean[i]
                if i != leader and lead**2 < squared * variance(spread, leader, i):
                    rival = i
        return rival, leader, squared

    return blocked


def _in_turn(case):
    """The design of independent arms with equal noise is uniform."""
    arms, noise, reward = len(case.means), case.variance, rewards(case)
    blocked = _blocked(case, inline(lambda share, a, b: noise * (share[a] + share[b])))

    @bare
    def run(rng, mean, share):
        mean[:], pulls, rounds, rival, squared = 0, 0, 0, 0, 0.0
        while True:
            rounds += 1
            for arm in range(arms):
                share[arm], pulls = 1 / rounds, pulls + 1
                mean[arm] += (reward(rng, arm) - mean[arm]) * share[arm]
                if pulls >= arms:
                    rival, leader, squared = blocked(mean, share, pulls, rival, squared)
                    if rival < 0:
                        return pulls, 1 << leader

    return repeated(run, *np.zeros((2, arms)))


def _by_design(case):
    (arms, d), reward, update = case.features.shape, rewards(case), baseline._update
    first = linalg.qr(case.features.T, pivoting=True)[2][:d]
    start = case.features @ np.linalg.inv(case.features[first])
    weights = _xy_design(start, first)
    support = np.flatnonzero(weights)
    spacing, size = 1 / weights[support], len(support)
    due_at_first = np.isin(support, first) * spacing

    @inline
    def variance(root, a, b):
        total = 0.0
        for k in range(d):
            total += (root[a, k] - root[b, k]) ** 2
        return total

    blocked = _blocked(case, variance)

    @bare
    def run(rng, mean, root, due, scratch):
        mean[:], pulls, rival, squared = 0, d, 0, 0.0
        for k in range(d):
            seen = reward(rng, first[k])
            for i in range(arms):
                root[i, k] = start[i, k]
                mean[i] += start[i, k] * seen
        for i in range(size):
            due[i] = due_at_first[i]
        while True:
            rival, leader, squared = blocked(mean, root, pulls, rival, squared)
            if rival < 0:
                return pulls, 1 << leader
            turn = 0
            for i in range(1, size):
                if due[i] < due[turn]:
                    turn = i
            due[turn] += spacing[turn]
            update(mean, root, support[turn], reward(rng, support[turn]), scratch, arms, d)
            pulls += 1

    return repeated(run, np.zeros(arms), np.zeros((arms, d)), np.zeros(size), np.zeros(d))


def _xy_design(features, first, steps=1_000, power=64):
    """Frank-Wolfe on a high norm of the pairs' variances, from a pull of each of the `first`."""
    counts = np.bincount(first, minlength=len(features))
    pairs = (features[:, None] - features).reshape(-1, features.shape[1])
    for _ in range(steps):
        solved = pairs @ np.linalg.inv(features.T * counts @ features)
        variances = (solved * pairs).sum(axis=1)
        urgency = (variances / variances.max()) ** (power - 1)
        counts[(urgency @ (solved @ features.T) ** 2).argmax()] += 1
    return counts / counts.sum()
