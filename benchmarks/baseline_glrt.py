"""Top-two and tracking on independent arms, which stop by the GLRT at its proven threshold."""

import math

import numpy as np
from baseline_parts import (
    bare,
    beta_moments,
    bits,
    highest,
    inline,
    lowest,
    repeated,
    rewards,
    settle,
    shuffle,
)
from scipy import special

_TOLERANCE = 1e-3  # leaves w* within about 0.5%; a finer one would only cost time
_EDGE = 1e-6  # w* keeps rates this far from 0 and 1, and takes closer means as tied
_MOST_STEPS = 30


def eb_tc(case, plain=False):
    """The `plain` one works out every divergence and the threshold anew for each pull."""

    @inline
    def choose(rng, pulls, order, count, mean, leader, challenger, work):
        return leader if rng.random() < 0.5 else challenger

    return _until_glrt(case, choose, explores=True, plain=plain)


def t3c(case):
    """For the best arm."""
    arms, is_bernoulli, cost = len(case.means), case.is_bernoulli, _pair_cost(case)

    @inline
    def choose(rng, pulls, order, count, mean, leader, challenger, work):
        drawn, top = 0, -1e300
        for i in range(arms):
            if is_bernoulli:
                centre, deviation = beta_moments(mean[i] * count[i], count[i])
            else:
                centre, deviation = mean[i], 1 / math.sqrt(count[i])
            value = centre + deviation * rng.standard_normal()
            if value > top:
                drawn, top = i, value
        if rng.random() < 0.5:
            return drawn
        closest, least = challenger, 1e300
        for i in range(arms if drawn != leader else 0):  # the test has found its leader's
            own = cost(count, mean, work[0], drawn, i) if mean[i] < mean[drawn] else 0.0
            if i != drawn and own < least:
                closest, least = i, own
        return closest

    return _until_glrt(case, choose, explores=False)


def track_and_stop(case):
    """D-tracking, for the best arm."""
    arms, solve = len(case.means), _solver(case)

    @inline
    def choose(rng, pulls, order, count, mean, leader, challenger, work):
        second, ratio = order[highest(mean, order, 1, arms)], work[1]
        if mean[leader] - mean[second] < 4 * _EDGE:
            return leader if count[leader] <= count[second] else second
        scale = (pulls + 1) / solve(mean, leader, second, ratio)
        arm, most = 0, -1e300
        for i in range(arms):
            if scale * ratio[i] - count[i] > most:
                arm, most = i, scale * ratio[i] - count[i]
        return arm

    return _until_glrt(case, choose, explores=True)


def oracle(case):
    """For the best arm."""
    arms, ratio = len(case.means), np.ones(len(case.means))
    _solver(case)(case.means, *np.argsort(-case.means)[:2], ratio)
    spacing = 1 / ratio

    @inline
    def choose(rng, pulls, order, count, mean, leader, challenger, work):
        arm, least = 0, 1e300
        for i in range(arms):
            if count[i] * spacing[i] < least:
                arm, least = i, count[i] * spacing[i]
        return arm

    return _until_glrt(case, choose, explores=False)


def _until_glrt(case, choose, explores, plain=False):
    """`choose` gets the closest pair, and in `work` the arms' likelihoods and a row of its own."""
    arms, k, is_bernoulli = len(case.means), case.k, case.is_bernoulli
    reward, cost, threshold = rewards(case), _pair_cost(case, plain), _threshold(case)

    @bare
    def run(rng, order, costs, work, total, count, mean):
        shuffle(rng, order, arms)
        count[:], work[0], work[1] = 1, 0, 1
        for i in range(arms):
            total[i] = mean[i] = reward(rng, i)
        # The threshold and the least count only grow, so old values do until they are passed.
        pulls, arm, bar, fewest = arms, -1, 0.0, 1.0
        while True:
            is_stale = settle(mean, order, k, arms)[2] or arm < 0 or plain
            leader, challenger, evidence = 0, 0, 1e300
            for i in range(k):
                for j in range(k, arms):
                    a, b = order[i], order[j]
                    if is_stale or a == arm or b == arm:
                        costs[i, j] = cost(count, mean, work[0], a, b)
                    if costs[i, j] < evidence:
                        leader, challenger, evidence = a, b, costs[i, j]
            if plain or evidence > bar:
                bar = threshold(pulls)
                if evidence > bar:
                    return pulls, bits(order, k)
            arm = -1
            if explores and (fewest + arms / 2) ** 2 <= pulls:
                rarest = order[lowest(count, order, 0, arms)]
                fewest = count[rarest]
                arm = rarest if (fewest + arms / 2) ** 2 <= pulls else -1
            if arm < 0:
                arm = choose(rng, pulls, order, count, mean, leader, challenger, work)
            total[arm] += reward(rng, arm)
            count[arm] += 1
            mean[arm] = total[arm] / count[arm]
            if is_bernoulli and not plain:
                work[0, arm] = count[arm] * _negentropy(mean[arm])
            pulls += 1

    scratch = np.arange(arms), np.zeros((k, arms)), np.zeros((2, arms))
    return repeated(run, *scratch, *np.zeros((3, arms)))


@inline
def _negentropy(rate):
    return rate * math.log(rate) + (1 - rate) * math.log(1 - rate) if 0 < rate < 1 else 0.0


@inline
def _kl(rate, other):
    wins = rate * math.log(rate / other) if rate > 0 else 0.0
    return wins + ((1 - rate) * math.log((1 - rate) / (1 - other)) if rate < 1 else 0.0)


def _pair_cost(case, plain=False):
    """The log likelihood ratio against equal means of arms a and b."""

    @inline
    def gaussian(count, mean, likelihood, a, b):
        return count[a] * count[b] * (mean[a] - mean[b]) ** 2 / (2 * (count[a] + count[b]))

    @inline
    def bernoulli(count, mean, likelihood, a, b):
        both = count[a] + count[b]
        pooled = (count[a] * mean[a] + count[b] * mean[b]) / both
        if plain:
            return count[a] * _kl(mean[a], pooled) + count[b] * _kl(mean[b], pooled)
        return likelihood[a] + likelihood[b] - both * _negentropy(pooled)

    return bernoulli if case.is_bernoulli else gaussian


def _threshold(case):
    """Garivier and Kaufmann's (2016) for rates, and otherwise Kaufmann and Koolen's (2021)."""
    surprise = math.log(case.k * (len(case.means) - case.k) / case.delta)
    if case.is_bernoulli:
        return inline(lambda pulls: surprise + math.log(2 * pulls))
    rate = np.linspace(0.501, 0.999, 999)
    g = 2 * rate * (1 - np.log(4 * rate)) + np.log(special.zeta(2 * rate)) - np.log(1 - rate) / 2
    constant = ((2 * g + surprise) / rate).min()
    return inline(lambda pulls: constant + 4 * math.log(4 + math.log(pulls)))


def _solver(case):
    """A function that turns `ratio` into w* over the leader's weight, and returns its sum.

    The inner roots give each rival the runner-up's cost, and the outer one makes the rivals'
    quotients of divergences sum to 1. The outer unknown is the runner-up's ratio: a pull moves that
    far less than it moves the cost, and the sum is nearly its square.
    """
    arms = len(case.means)

    @bare
    def gaussian(mean, leader, second, ratio):
        x, total = ratio[second], 1.0
        for _ in range(_MOST_STEPS):
            level, quotients, total = (mean[leader] - mean[second]) ** 2 * x / (1 + x), 0.0, 1.0
            for i in range(arms):
                if i != leader:
                    ratio[i] = level / ((mean[leader] - mean[i]) ** 2 - level)
                    quotients += ratio[i] ** 2
                    total += ratio[i]
            if abs(quotients - 1) < 2 * _TOLERANCE:
                break
            x /= math.sqrt(quotients)
        ratio[leader] = 1
        return total

    @inline
    def divergences(high, low, x, high_own, low_own):
        middle = (high + x * low) / (1 + x)
        win, loss = math.log(middle), math.log(1 - middle)
        return high_own - high * win - (1 - high) * loss, low_own - low * win - (1 - low) * loss

    @bare
    def bernoulli(mean, leader, second, ratio):
        high, near = min(mean[leader], 1 - _EDGE), max(mean[second], _EDGE)
        high_own, near_own, total = _negentropy(high), _negentropy(near), 1.0
        for _ in range(_MOST_STEPS):
            ours, theirs = divergences(high, near, ratio[second], high_own, near_own)
            level, quotients, total = ours + ratio[second] * theirs, ours / theirs, 1.0
            for i in range(arms):
                if i == leader or i == second:  # noqa: SIM109
                    continue
                low, x = max(mean[i], _EDGE), ratio[i]
                low_own = _negentropy(low)
                for _ in range(_MOST_STEPS):
                    ours, theirs = divergences(high, low, x, high_own, low_own)
                    step = (level - ours) / theirs - x
                    x = max(x + step, x / 8)
                    if step**2 < _TOLERANCE * x**2:  # Newton's error is the step's square
                        break
                ratio[i] = x
                quotients += ours / theirs * (x / (x - step)) ** 2
                total += x
            ratio[second] /= math.sqrt(quotients)
            if (quotients - 1) ** 2 < _TOLERANCE / 10:
                break
        ratio[leader] = 1
        return total + ratio[second]

    return bernoulli if case.is_bernoulli else gaussian
