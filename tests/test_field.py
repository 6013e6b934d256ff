"""The field's algorithms, pull for pull against plain NumPy versions of their printed rules."""

import math

import jax
import numpy as np
import pytest
from scipy import optimize, special

import bre_jax as bre
from tests.kinds import KINDS
from tests.statistics import assert_rate, assert_same_runs

pytestmark = pytest.mark.usefixtures("x64")

slow = pytest.mark.slow
DELTA = 0.05


def rounds(problem, algorithm, start=1):
    """Drives a run. Once every arm has `start` pulls, yields each counts, means and request."""
    task, truth, rng = problem.task, problem.environment.means, np.random.default_rng(1)
    ask, tell = jax.jit(algorithm.ask), jax.jit(algorithm.tell)
    keys = jax.random.split(jax.random.key(0), 5000)
    state, (counts, sums) = algorithm.init(task, keys[0]), np.zeros((2, len(truth)))
    for key in keys:
        state, request = ask(task, state, key)
        request = jax.device_get(request)
        if counts.min() >= start:
            yield counts.copy(), sums / counts, request
        if request.stop:
            return
        if problem.model.family == "bernoulli":
            rewards = 1.0 * rng.binomial(request.counts, truth[request.arms])
        else:
            rewards = request.counts * rng.normal(truth[request.arms], problem.model.noise)
        np.add.at(counts, request.arms, request.counts)
        np.add.at(sums, request.arms, rewards)
        state = tell(task, state, request, rewards)
    pytest.fail("the run did not stop")


def kl(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def heuristic(pulls):
    return np.log((1 + np.log(pulls)) / DELTA)


def gaussian_weights(means):
    gaps = np.delete(means.max() - means, means.argmax()) ** 2
    y = optimize.brentq(
        lambda y: ((y / (gaps - y)) ** 2).sum() - 1, 0, 0.51 * gaps.min(), xtol=1e-300
    )
    amounts = np.insert(y / (gaps - y), means.argmax(), 1)
    return amounts / amounts.sum()


@pytest.mark.slow
def test_track_and_stop_tracks_the_weights_of_the_latest_means():
    problem = bre.gaussian_problem([0, 0.5, 0.3, 0.1], 0.5)
    for counts, means, request in rounds(problem, bre.track_and_stop(threshold="heuristic")):
        pulls, best = counts.sum(), means.argmax()
        costs = (means[best] - means) ** 2 / (2 * 0.25 * (1 / counts + 1 / counts[best]))
        assert request.stop == (np.delete(costs, best).min() > heuristic(pulls))
        is_forced = counts.min() <= math.sqrt(pulls) - 2
        scores = -counts if is_forced else (pulls + 1) * gaussian_weights(means) - counts
        assert scores[request.arms[0]] > scores.max() - 1e-3
    assert pulls > 50


@pytest.mark.parametrize("epsilon", [0.1, pytest.param(0, marks=slow)])
def test_the_glrt_stops_any_rule_at_the_proven_bernoulli_threshold(epsilon):
    def cost(counts, means, i, j):
        def total(level):
            return counts[i] * kl(means[i], level) + counts[j] * kl(means[j], level + epsilon)

        limits = max(means[j] - epsilon, 0), min(means[i], 1 - epsilon)
        return optimize.minimize_scalar(total, bounds=limits).fun if limits[0] < limits[1] else 0

    problem = bre.bernoulli_problem([0, 0.7, 0.3])
    for counts, means, request in rounds(problem, bre.eb_tc(epsilon=epsilon)):
        best = means.argmax()
        statistic = min(cost(counts, means, best, j) for j in range(3) if j != best)
        assert request.stop == (statistic > math.log(2 * counts.sum() * 2 / DELTA))
    assert counts.sum() > 30


def kl_bounds(means, radii):
    def bound(mean, radius, end):
        if kl(mean, end) < radius:
            return end
        return optimize.brentq(lambda x: kl(mean, x) - radius, mean, end)

    return (np.vectorize(bound)(means, radii, end) for end in (1e-12, 1 - 1e-12))


@pytest.mark.parametrize("preset", [bre.kl_lucb, pytest.param(bre.ugape, marks=slow)])
def test_interval_rules_pull_the_two_arms_in_doubt(preset):
    problem = bre.bernoulli_problem([0.1, 0.9, 0.75, 0.3], k=2)
    algorithm = preset(epsilon=0.1, intervals="kl", threshold="heuristic")
    for counts, means, request in rounds(problem, algorithm):
        lower, upper = kl_bounds(means, heuristic(counts.sum()) / counts)
        regrets = np.array([np.sort(np.delete(upper, i))[-2] - lower[i] for i in range(4)])
        order = np.argsort(ranks := -means if preset is bre.kl_lucb else regrets)
        if np.isclose(*ranks[order[1:3]], rtol=0, atol=1e-4):  # a tie, which is broken at random
            continue
        weakest, strongest = order[lower[order[:2]].argmin()], order[2 + upper[order[2:]].argmax()]
        assert request.stop == (upper[strongest] - lower[weakest] <= 0.1 / 2)
        widths = (upper - lower)[[weakest, strongest]]
        expected = np.sort(widths)[::-1][: len(request.arms)]
        if len(set(lower[order[:2]])) == len(set(upper[order[2:]])) == 2:
            np.testing.assert_allclose((upper - lower)[request.arms], expected, rtol=1e-4)
    assert request.stop


def test_lil_ucb_pulls_its_index():
    problem = bre.gaussian_problem([0, 1, 0.5], 0.5)
    for counts, means, request in rounds(problem, bre.lil_ucb(), start=2):
        index = means + 1.5 * np.sqrt(2 * 0.25 * np.log(5 * np.log(counts) / DELTA) / counts)
        assert request.arms[0] == index.argmax()
        assert request.stop == (counts >= 1 + (1 + 10 / 3) * (counts.sum() - counts)).any()
    assert counts.argmax() == 1


def test_racing_drops_an_arm_in_the_round_that_beats_it():
    alive, problem = np.ones(4, bool), bre.gaussian_problem([0, 1, 0.5, 0.2], 0.5)
    for counts, means, request in rounds(problem, bre.racing(threshold="heuristic")):
        if np.ptp(counts[alive]) == 0:
            widths = np.sqrt(2 * 0.25 * heuristic(counts.sum()) / counts)
            alive &= means + widths >= (means - widths)[alive].max()
        assert request.stop == (alive.sum() == 1)
        assert request.stop or request.arms[0] == np.where(alive, counts, np.inf).argmin()
    assert len(set(counts)) > 1


@pytest.mark.parametrize("halving", [True, False])
def test_fixed_budget_rules_keep_their_schedules(halving):
    budget, problem = 200, bre.gaussian_problem([0, 4, 1, 3, 2], 0.01)
    preset = bre.sequential_halving if halving else bre.successive_rejects
    *_, (counts, _, _) = rounds(problem, preset(budget=budget))
    if halving:  # three phases, of 5, 3 and 2 arms
        first, second = budget // 15, budget // 15 + budget // 9
        expected = [first, first, second]
    else:
        harmonic = 1 / 2 + 1 / 2 + 1 / 3 + 1 / 4 + 1 / 5
        expected = [math.ceil((budget - 5) / (harmonic * left)) for left in (5, 4, 3)]
    assert counts[[0, 2, 4]].tolist() == expected
    assert counts.sum() == budget
    assert abs(counts[1] - counts[3]) <= 1


@slow
def test_find_top_winner_prunes_by_its_schedule():
    means = [0.9, 0.6, 0.45, 2.5]
    problem = bre.gaussian_problem(means, 0.5).asking(bre.maximin([[0, 1], [2, 3]]))
    *_, (counts, _, _) = rounds(problem, bre.find_top_winner(epsilon=0.3))
    quotas = [math.ceil(4**m / 2 * math.log(2 ** (m + 1) * 4 / DELTA)) for m in (1, 2, 3)]
    assert counts.tolist() == [quotas[2]] * 3 + quotas[:1]


@pytest.mark.parametrize("name", ["t3c", pytest.param("ttts", marks=slow)])
def test_top_two_pulls_the_leader_half_of_the_time(name):
    algorithm = bre.load_algorithm(name, budget=1000)
    ticks = list(rounds(bre.gaussian_problem([0, 1, 0.2, 0.4], 0.5), algorithm))[100:]
    assert_rate([request.arms[0] == 1 for *_, request in ticks if request.counts.any()], 1 / 2)


@slow
@pytest.mark.parametrize("tracking", ["d", "c"])
@pytest.mark.parametrize(
    ("name", "k"),
    [("koolen-bernoulli", 2), ("path", None), ("synthetic1:n=2,angle=0.3", 1)],
)
def test_long_runs_of_track_and_stop_are_nearly_optimal(name, k, tracking):
    problem = bre.load_problem(name, k)
    bound = bre.lower_bound(problem, 1e-100)
    algorithm = bre.track_and_stop(1e-100, tracking=tracking, threshold="heuristic")
    results = bre.simulate(problem, algorithm, 16)
    assert results.correct.all()
    assert np.abs(results.arm_pulls.sum(axis=0) / results.pulls.sum() - bound.weights).max() < 0.05
    assert 0.9 < results.pulls.mean() / bound.lower_bound < 1.2


@slow
@pytest.mark.parametrize("tracking", ["d", "c"])
def test_the_median_long_run_of_track_and_stop_on_a_tree_is_nearly_optimal(tracking):
    """The mean is not: some runs mistake the best reply, which then gets only forced pulls."""
    problem = bre.load_problem("tree-3x3")
    bound = bre.lower_bound(problem, 1e-100)
    algorithm = bre.track_and_stop(1e-100, tracking=tracking, threshold="heuristic")
    results = bre.simulate(problem, algorithm, 48)
    shares = np.median(results.arm_pulls / results.pulls[:, None], axis=0)
    assert results.correct.all()
    assert np.abs(shares - bound.weights).max() < 0.05
    assert 0.9 < np.median(results.pulls) / bound.lower_bound < 1.2


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("sequential-halving", "needs a budget"),
        ("sequential-halving:budget=14", "at least 15 pulls"),
        ("racing:budget=100", "takes no budget"),
        ("track-and-stop:stop=resample,threshold=proven", "applies only to"),
        ("eb-tc:budget=99,stop=gap", "budget and stop clash"),
    ],
)
def test_options_that_cannot_work_are_refused(spec, cause):
    with pytest.raises(bre.InputError, match=cause):
        bre.simulate(bre.load_problem("koolen-bernoulli"), bre.load_algorithm(spec))


def test_the_oracle_needs_one_truth_or_its_weights():
    with pytest.raises(bre.InputError, match="changes from run to run"):
        bre.simulate(bre.load_problem("random-linear"), bre.oracle())
    problem, weights = bre.gaussian_problem([0, 0.3, 0.1]), np.array([1, 6, 3])
    *_, (counts, _, _) = rounds(problem, bre.oracle(weights=weights, budget=100))
    assert counts.tolist() == (10 * weights).tolist()


@pytest.mark.parametrize(
    ("spec", "kind"), [("kl-lucb", "poisson"), ("lucb-mcts:threshold=heuristic", "tree")]
)
def test_intervals_that_are_kept_give_the_runs_of_those_found_anew(monkeypatch, spec, kind):
    arguments = KINDS[kind], bre.load_algorithm(spec), 100
    paced = arguments[1].paced()
    assert jax.eval_shape(paced.init, KINDS[kind].task, jax.random.key(0)).rules.sampling
    kept = bre.simulate(*arguments)
    monkeypatch.setattr(bre.Dueling, "paced", lambda self: self)
    assert_same_runs(kept, bre.simulate(*arguments))
