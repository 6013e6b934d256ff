"""BRE-G with every draw made, for what `baseline.py` leaves out: rates, top-K and trees."""

import math

import baseline
import numpy as np
from baseline_parts import (
    bare,
    beta_moments,
    bits,
    inline,
    repeated,
    rewards,
    settle,
    shuffle,
    with_bits,
)


def bre_g(case):
    arms, reward = len(case.means), rewards(case)
    if case.features is not None:
        return with_bits(baseline.linear_bre_g(case.features, case.means, case.delta))
    if case.is_bernoulli:
        return _on_rates(case)
    if case.k > 1:
        return _top_k(case)
    return with_bits(baseline.independent_bre_g(arms, reward, case.delta, flat=True))


def _on_rates(case):
    """The best move, with Gaussians that have the Beta posteriors' moments."""
    arms, replies, reward = len(case.means), case.replies, rewards(case)
    moves, c = arms // replies, baseline.draws_for(case.delta)

    @inline
    def best_of_draw(rng, mean, deviation, draw):
        best, top = 0, -1e300
        for move in range(moves):
            worth = 1e300
            for i in range(move * replies, (move + 1) * replies):
                draw[i] = mean[i] + deviation[i] * rng.standard_normal()
                worth = min(worth, draw[i])
            if worth > top:
                best, top = move, worth
        return best

    @inline
    def worst_leaf(values, move):
        leaf = move * replies
        for i in range(leaf + 1, leaf + replies):
            if values[i] < values[leaf]:
                leaf = i
        return leaf

    @bare
    def run(rng, total, count, mean, deviation, draw):
        total[:], count[:], pulls = 0, 0, 0
        mean[:], deviation[:] = beta_moments(0.0, 0.0)
        while True:
            leader = challenger = best_of_draw(rng, mean, deviation, draw)
            for _ in range(c - 1):
                challenger = best_of_draw(rng, mean, deviation, draw)
                if challenger != leader:
                    break
            if challenger == leader:
                return pulls, 1 << leader
            a, b = worst_leaf(draw, leader), worst_leaf(mean, challenger)
            is_ours = deviation[a] ** 2 * (count[b] + 3) >= deviation[b] ** 2 * (count[a] + 3)
            arm = a if is_ours else b
            total[arm] += reward(rng, arm)
            count[arm] += 1
            mean[arm], deviation[arm] = beta_moments(total[arm], count[arm])
            pulls += 1

    return repeated(run, *np.zeros((5, arms)))


def _top_k(case):
    arms, k, reward = len(case.means), case.k, rewards(case)
    c = baseline.draws_for(case.delta)

    @bare
    def run(rng, order, count, mean, deviation, draw):
        shuffle(rng, order, arms)
        count[:], deviation[:], pulls = 1, 1, arms
        for i in range(arms):
            mean[i] = reward(rng, i)
        while True:
            leader = differing = 0
            for made in range(c):
                for i in range(arms):
                    draw[i] = mean[i] + deviation[i] * rng.standard_normal()
                moved = settle(draw, order, k, arms)[2]
                if made == 0:
                    leader = bits(order, k)
                elif moved:
                    differing = leader ^ bits(order, k)
                    break
            if differing == 0:
                return pulls, leader
            arm, fewest = 0, 1e300
            for i in range(arms):
                if differing >> i & 1 and count[i] < fewest:
                    arm, fewest = i, count[i]
            count[arm] += 1
            mean[arm] += (reward(rng, arm) - mean[arm]) / count[arm]
            deviation[arm] = 1 / math.sqrt(count[arm])
            pulls += 1

    return repeated(run, np.arange(arms), *np.zeros((4, arms)))
