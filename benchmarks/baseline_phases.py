"""Fixed-budget elimination in NumPy, with one draw for each arm and phase."""

import math

import numpy as np


def by_phases(case, halving):
    """One run after another. One call draws all phases, as a call costs more than spare draws."""
    phases, draw, arms = _phases(case, halving), _sums(case), len(case.means)
    pulls, kept = np.array(phases).T
    pulls, means = pulls[:, None], np.tile(case.means, (len(phases), 1))
    drops = np.repeat(np.arange(len(phases)), -np.diff(kept, prepend=arms)).tolist()

    def run(rng):
        sums = draw(rng, pulls, means)
        sums = (sums if halving else sums.cumsum(axis=0)) + 1e-9 * rng.random(arms)  # for ties
        gone = np.zeros(arms)
        for phase in drops:
            gone[(sums[phase] + gone).argmin()] = np.inf
        return gone.argmin()

    def simulate(rng, runs):
        return _outcomes(case, phases, np.array([run(rng) for _ in range(runs)], int))

    return simulate


def across_runs(case, halving, lot=1_000):
    """The same for a `lot` of runs at once, which is no scalar code."""
    phases, draw, arms = _phases(case, halving), _sums(case), np.arange(len(case.means))

    def run(rng, runs):
        alive, sums = rng.permuted(np.tile(arms, (runs, 1)), axis=1), 0  # the order breaks ties
        for pulls, kept in phases:
            sums = draw(rng, pulls, case.means[alive]) + (0 if halving else sums)
            best = (-sums).argsort(kind="stable")[:, :kept]
            alive, sums = np.take_along_axis(alive, best, 1), np.take_along_axis(sums, best, 1)
        return alive[:, 0]

    def simulate(rng, runs):
        lots = [run(rng, min(lot, runs - done)) for done in range(0, runs, lot)]
        return _outcomes(case, phases, np.concatenate(lots))

    return simulate


def _phases(case, halving):
    """For each phase, the pulls of each survivor and how many of them stay."""
    arms, budget = len(case.means), case.budget
    if halving:
        sizes = np.array([math.ceil(arms / 2**i) for i in range(math.ceil(math.log2(arms)))])
        pulls = budget // (sizes * len(sizes))
    else:
        sizes = np.arange(arms, 1, -1)
        quotas = np.ceil((budget - arms) / ((0.5 + (1 / sizes).sum()) * sizes)).astype(int)
        pulls = np.diff(quotas, prepend=0)
    pulls[-1] += (budget - pulls @ sizes) // 2  # the last two share the rest, but for an odd pull
    sizes, pulls = sizes[pulls > 0], pulls[pulls > 0]  # a phase without pulls joins the one before
    return list(zip(pulls.tolist(), [*sizes[1:].tolist(), 1], strict=True))


def _sums(case):
    if case.is_bernoulli:
        return lambda rng, pulls, means: rng.binomial(pulls, means)
    return lambda rng, pulls, means: pulls * means + pulls**0.5 * rng.standard_normal(means.shape)


def _outcomes(case, phases, winners):
    sizes = [len(case.means), *(kept for _, kept in phases[:-1])]
    made = sum(size * pulls for size, (pulls, _) in zip(sizes, phases, strict=True))
    return np.full(len(winners), made), 1 << winners
