"""Confidence bounds and racing, at the proven threshold. A pull changes one arm's interval."""

import math

import numpy as np
from baseline_parts import bare, bits, highest, inline, lowest, repeated, rewards, settle, shuffle

_MOST_PULLS = 2**31  # for which the threshold holds
_TOLERANCE = 5e-3  # of the divergence before Newton's last step, which leaves 1e-5 of a width
_MOST_STEPS = 50


def lucb(case, kl):
    """Top-K. A member needs only its lower bound, and an outsider its upper one."""
    arms, k, reward = len(case.means), case.k, rewards(case)
    beta, reach = _threshold(case), _reach(case, kl)

    @inline
    def bound(arm, is_member, count, mean, width, edge):
        side = 1 - mean[arm] if is_member else mean[arm]
        width[arm] = reach(side, beta / count[arm], width[arm])
        edge[arm] = mean[arm] - width[arm] if is_member else mean[arm] + width[arm]

    @bare
    def run(rng, order, total, count, mean, width, edge):
        shuffle(rng, order, arms)
        count[:], width[:], pulls, weakest, strongest = 1, 0, arms, 0, 0
        for i in range(arms):
            total[i] = mean[i] = reward(rng, i)
        while True:
            if settle(mean, order, k, arms)[2] or pulls == arms:
                for i in range(arms):
                    bound(order[i], i < k, count, mean, width, edge)
            else:
                bound(weakest, True, count, mean, width, edge)
                bound(strongest, False, count, mean, width, edge)
            weakest = order[lowest(edge, order, 0, k)]
            strongest = order[highest(edge, order, k, arms)]
            if edge[weakest] >= edge[strongest]:
                return pulls, bits(order, k)
            for arm in (weakest, strongest):
                total[arm] += reward(rng, arm)
                count[arm] += 1
                mean[arm] = total[arm] / count[arm]
            pulls += 2

    return repeated(run, np.arange(arms), *np.zeros((5, arms)))


def on_moves(case, kl, style):
    """The styles "m-lucb", "lucb-mcts" and "ugape". Without a tree, each arm is a move."""
    arms, k, replies, reward = len(case.means), case.k, case.replies, rewards(case)
    moves, beta, reach = arms // replies, _threshold(case), _reach(case, kl)
    pulls_both, is_ugape = style == "m-lucb", style == "ugape"

    @inline
    def pull(rng, arm, leaves, leaf, lower, upper, score):
        total, count, mean, below, above = leaves[0], leaves[1], leaves[2], leaves[3], leaves[4]
        total[arm] += reward(rng, arm)
        count[arm] += 1
        mean[arm], radius = total[arm] / count[arm], beta / count[arm]
        below[arm] = reach(1 - mean[arm], radius, below[arm])
        above[arm] = reach(mean[arm], radius, above[arm])
        move, own, low, high, worth = arm // replies, 0, 1e300, 1e300, 1e300
        for i in range(move * replies, (move + 1) * replies):
            if mean[i] - below[i] < low:
                own, low = i, mean[i] - below[i]
            high, worth = min(high, mean[i] + above[i]), min(worth, mean[i])
        leaf[move], lower[move] = own, low
        upper[move] = mean[own] + above[own] if pulls_both else high
        score[move] = worth if pulls_both else mean[own]

    @bare
    def run(rng, leaves, order, by_upper, leaf, lower, upper, score):
        shuffle(rng, order, moves)
        leaves[:], pulls = 0, arms
        for arm in range(arms):
            pull(rng, arm, leaves, leaf, lower, upper, score)
        while True:
            if is_ugape:
                kth, after, _ = settle(upper, by_upper, k, moves)
                for i in range(moves):
                    score[by_upper[i]] = lower[by_upper[i]] - upper[after if i < k else kth]
            settle(score, order, k, moves)
            a, b = order[lowest(lower, order, 0, k)], order[highest(upper, order, k, moves)]
            if lower[a] >= upper[b]:
                return pulls, bits(order, k)
            if pulls_both:
                pull(rng, leaf[b], leaves, leaf, lower, upper, score)
                pulls += 1
            elif upper[b] - lower[b] > upper[a] - lower[a]:
                a = b
            pull(rng, leaf[a], leaves, leaf, lower, upper, score)
            pulls += 1

    orders = np.tile(np.arange(moves), (3, 1))
    return repeated(run, np.zeros((5, arms)), *orders, *np.zeros((3, moves)))


def lil_ucb(case):
    arms, reward = len(case.means), rewards(case)
    scale, factor = 2 * 1.5**2 * case.variance, 5 / case.delta

    @bare
    def run(rng, total, count, index):
        total[:], count[:], index[:], pulls = 0, 0, 1e300, 0
        while True:
            arm, top = 0, index[0]
            for i in range(1, arms):
                if index[i] > top:
                    arm, top = i, index[i]
            total[arm] += reward(rng, arm)
            count[arm] += 1
            n, pulls = count[arm], pulls + 1
            if n >= 2:
                index[arm] = total[arm] / n + math.sqrt(scale * math.log(factor * math.log(n)) / n)
            if pulls >= 2 * arms and n >= 1 + (1 + 10 / arms) * (pulls - n):
                return pulls, 1 << arm

    return repeated(run, *np.zeros((3, arms)))


def racing(case, kl):
    """Top-K. Survivors have equal counts, so their bounds are in the order of their sums."""
    arms, k, reward = len(case.means), case.k, rewards(case)
    beta, reach = _threshold(case), _reach(case, kl)

    @bare
    def run(rng, order, total):
        shuffle(rng, order, arms)
        total[:], pulls, rounds, alive, places, answer = 0, 0, 0, arms, k, 0
        below = above = 0.0
        while True:
            for i in range(alive):
                total[order[i]] += reward(rng, order[i])
            pulls, rounds = pulls + alive, rounds + 1
            weakest, strongest, _ = settle(total, order, places, alive)
            share = 1 / rounds
            while places > 1:  # the last member can only leave with the last outsider
                i, rival = highest(total, order, 0, places), total[strongest] * share
                own = total[order[i]] * share
                if own - rival <= reach(1 - own, beta * share, below) + reach(
                    rival, beta * share, above
                ):
                    break
                if order[i] == weakest:
                    return pulls, answer | bits(order, places)
                answer, places, alive = answer | 1 << order[i], places - 1, alive - 1
                order[i], order[places] = order[places], order[alive]
            below = reach(1 - total[weakest] * share, beta * share, below)
            while alive > places:
                j = lowest(total, order, places, alive)
                above = reach(total[order[j]] * share, beta * share, above)
                if (total[weakest] - total[order[j]]) * share <= below + above:
                    break
                alive -= 1
                order[j] = order[alive]
            if alive == places:
                return pulls, answer | bits(order, places)

    return repeated(run, np.arange(arms), np.zeros(arms))


def find_top_winner(case):
    """Pull by pull, in rounds. Only the end of a phase needs a look at the means."""
    arms, replies, reward, delta = len(case.means), case.replies, rewards(case), case.delta
    moves, sigma = arms // replies, math.sqrt(case.variance)

    @bare
    def run(rng, order, total, worth):
        shuffle(rng, order, arms)
        total[:], pulls, rounds, alive, growth = 0, 0, 0, arms, 1.0
        while True:
            growth *= 2
            while rounds < growth**2 / 2 * math.log(2 * arms * growth / delta):
                for i in range(alive):
                    total[order[i]] += reward(rng, order[i])
                pulls, rounds = pulls + alive, rounds + 1
            worth[:], top, slack = 1e300, -1e300, 4 * sigma / growth * rounds
            for i in range(alive):
                worth[order[i] // replies] = min(worth[order[i] // replies], total[order[i]])
            for move in range(moves):
                top = max(top, worth[move]) if worth[move] < 1e300 else top
            kept = contending = 0
            for i in range(alive):
                arm, move = order[i], order[i] // replies
                if total[arm] - worth[move] <= slack and top - worth[move] <= slack:
                    order[kept], kept, contending = arm, kept + 1, contending | 1 << move
            alive = kept
            if contending & (contending - 1) == 0:
                return pulls, contending

    return repeated(run, np.arange(arms), np.zeros(arms), np.zeros(moves))


def _threshold(case):
    """The β with 2eN(β ln T + 1)exp(-β) = δ."""
    beta = 1.0
    for _ in range(50):
        beta = math.log(
            2 * math.e * len(case.means) * (beta * math.log(_MOST_PULLS) + 1) / case.delta
        )
    return beta


def _reach(case, kl):
    """A function (mean, radius, guess) -> how far above the mean its upper bound lies.

    The lower bound of a mean is as far below it as the upper one of 1 - mean is above that.
    """
    twice = 2 * case.variance
    if kl and case.is_bernoulli:
        return _kl_reach
    return inline(lambda mean, radius, guess: math.sqrt(twice * radius))


@bare
def _kl_reach(rate, radius, guess):
    room = 1 - rate
    if rate <= 0 or room <= 0:
        return room * (1 - math.exp(-radius))
    width = guess if 0 < guess < room else min(math.sqrt(radius / 2), room / 2)
    for _ in range(_MOST_STEPS):
        win, loss = rate + width, room - width
        excess = rate * math.log(rate / win) + room * math.log(room / loss) - radius
        width = min(width - excess * win * loss / width, room - loss / 8)
        if abs(excess) < _TOLERANCE * radius or loss < 1e-9:
            break
    return width
