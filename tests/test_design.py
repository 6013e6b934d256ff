"""The XY design against SciPy, and XY-static and RAGE against plain NumPy versions."""

import functools
import itertools

import jax
import numpy as np
import pytest
from scipy import optimize

import bre_jax as bre
from bre_jax import rage, xy_static
from bre_jax.algorithms.rage import Rage
from bre_jax.bounds.design import start_design
from tests.statistics import (
    assert_mean,
    assert_rate_under,
    assert_same_rate,
    assert_same_runs,
)

DELTA = 0.05
slow = pytest.mark.slow

# Rank 3 in four columns, the best arm twice, and noise that differs by arm.
FEATURES = np.random.default_rng(1).normal(size=(7, 3))[[0, 1, 2, 3, 4, 5, 6, 1]]
FEATURES = np.column_stack([FEATURES, FEATURES[:, 0] - FEATURES[:, 1]])
THETA = np.array([-0.1, 0.3, 0.05, 0])
NOISE = np.linspace(0.8, 1.5, 8)
LINEAR = bre.linear_problem(FEATURES, THETA, NOISE, prior=(5.0, 1e-3), norm_bound=1.0)


def covariance(features, noise, counts):
    """Of the arms' fitted means."""
    precision = features.T @ (features * (counts / noise**2)[:, None])
    return features @ np.linalg.pinv(precision, rcond=1e-13, hermitian=True) @ features.T


def pair_variances(cov):
    variances = np.diag(cov)[:, None] + np.diag(cov) - 2 * cov
    return np.where(variances > 1e-12 * cov.max(), variances, 0)


def design_values(features, noise, candidates, weights):
    variances = pair_variances(covariance(features, noise / noise.max(), weights))
    return np.array([variances[pair] for pair in itertools.combinations(candidates, 2)])


def scipy_design(features, noise, candidates):
    """The weights and the value: the least t that is above every pair's variance."""
    values = functools.partial(design_values, features, noise, candidates)
    uniform = np.full(len(features), 1 / len(features))
    scale = values(uniform).max()
    found = optimize.minimize(
        lambda x: x[-1],
        np.append(uniform, 1),
        method="SLSQP",
        bounds=[(1e-7, 1)] * (len(features) + 1),
        constraints=[
            {"type": "ineq", "fun": lambda x: x[-1] - values(x[:-1]) / scale},
            {"type": "eq", "fun": lambda x: x[:-1].sum() - 1},
        ],
        options={"ftol": 1e-9, "maxiter": 500},
    )
    assert found.success
    return found.x[:-1], scale * found.x[-1]


@jax.jit
def our_design(model, mask):
    design = start_design(model, mask).solved()
    return design.weights, design.value


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("candidates", [range(8), [0, 1, 4, 7], [2, 5]])
def test_the_linear_design_is_near_the_optimum(candidates):
    weights, value = our_design(LINEAR.model, np.isin(range(8), candidates))
    assert weights.sum() == pytest.approx(1)
    assert value == pytest.approx(design_values(FEATURES, NOISE, candidates, weights).max())
    assert 1 - 1e-6 < value / scipy_design(FEATURES, NOISE, candidates)[1] < 1.03


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("candidates", [range(4), range(3), [1, 3]])
@pytest.mark.parametrize("noise", [[1, 1, 1, 1], [1, 2, 2.5, 2], [1, 2, 0.5, 9]])
def test_the_independent_design_is_the_optimum(noise, candidates):
    model = bre.gaussian_problem(np.zeros(4), noise).model
    weights, value = our_design(model, np.isin(range(4), candidates))
    best_weights, least = scipy_design(np.eye(4), model.noise, candidates)
    np.testing.assert_allclose(weights, best_weights, atol=1e-3)
    assert value == pytest.approx(least, rel=1e-5)


def surprise(arms, phase):
    return np.log(2 * arms**2 * phase**2 / DELTA)


def eliminate(features, noise, alive, counts, sums, phase, epsilon):
    """The survivors of a phase, their leader, and whether to stop."""
    cov = covariance(features, noise, counts)
    means = cov @ (sums / noise**2)
    widths = np.sqrt(2 * pair_variances(cov) * surprise(len(means), phase))
    beaten = [z for z in alive if any(means[y] - means[z] > widths[y, z] > 0 for y in alive)]
    alive = [z for z in alive if z not in beaten]
    leader = max(alive, key=means.__getitem__)
    bounds = [means[z] - means[leader] + widths[z, leader] for z in alive if widths[z, leader]]
    return alive, leader, all(bound <= epsilon for bound in bounds)


def draw_sums(rng, means, noise, counts):
    return rng.normal(counts * means, np.sqrt(counts) * noise)


@pytest.mark.usefixtures("x64")
def test_rage_phase_by_phase():
    task, key, rng = jax.device_put(LINEAR.task), jax.random.key(0), np.random.default_rng(0)
    init, ask, tell = map(jax.jit, (Rage.init, Rage.ask, Rage.tell))
    ends = []
    for epsilon in (0.0, 0.1, 0.2, 0.3, 0.6):
        algorithm = rage(DELTA, epsilon)
        state, request = ask(algorithm, task, init(algorithm, task, key), key)
        alive = list(range(8))
        for phase in itertools.count(1):
            while not request.counts[0]:
                assert not request.stop
                state, request = ask(algorithm, task, state, key)
            counts, sums = np.zeros(8), np.zeros(8)
            while count := int(request.counts[0]):
                arm = int(request.arms[0])
                reward = draw_sums(rng, FEATURES[arm] @ THETA, NOISE[arm], count)
                counts[arm] += count
                sums[arm] += reward
                state = tell(algorithm, task, state, request, np.array([reward]))
                state, request = ask(algorithm, task, state, key)

            weights, value = map(np.asarray, our_design(task.model, np.isin(range(8), alive)))
            support = np.count_nonzero(weights)
            pulls = max(
                np.ceil(8 * 4 ** (phase - 1) * 1.1 * value * surprise(8, phase)), 20 * support
            )
            assert counts.sum() == pulls
            assert (counts >= (pulls - support) * weights).all()
            alive, leader, stop = eliminate(FEATURES, NOISE, alive, counts, sums, phase, epsilon)
            assert np.flatnonzero(state.phase.alive).tolist() == alive
            assert request.stop == stop
            if stop:
                break
        assert (FEATURES[algorithm.recommend(task, state, key)[0]] == FEATURES[leader]).all()
        ends.append(alive)
    assert ends[0] == [1, 7]  # the duplicates
    assert max(map(len, ends)) > 2  # some run stopped through epsilon alone


def numpy_rage(features, means, noise, epsilon, runs, draw=draw_sums):
    """Each run's pulls and answer."""
    rng = np.random.default_rng(0)
    design = functools.cache(functools.partial(scipy_design, features, noise))
    for _ in range(runs):
        alive, total, stop, phase = range(len(means)), 0, False, 0
        while not stop:
            phase += 1
            weights, value = design(tuple(alive))
            weights = np.where(weights > 1e-5, weights, 0)
            pulls = 8 * 4 ** (phase - 1) * 1.1 * value * surprise(len(means), phase)
            counts = np.ceil(max(pulls, 20 * np.count_nonzero(weights)) * weights).astype(int)
            sums, total = draw(rng, means, noise, counts), total + counts.sum()
            alive, leader, stop = eliminate(features, noise, alive, counts, sums, phase, epsilon)
        yield total, leader


def numpy_xy_static(features, means, noise, epsilon, runs, width):
    """Each run's pulls and answer. The runs go side by side, as they pull the same arms."""
    rng, arms = np.random.default_rng(0), len(means)
    weights, _ = scipy_design(features, noise, range(arms))
    counts, sums = np.zeros(arms), np.zeros((runs, arms))
    while len(sums):
        arm = np.where(weights > 1e-5, counts / weights, np.inf).argmin()
        counts[arm] += 1
        sums[:, arm] += rng.normal(means[arm], noise[arm], len(sums))
        if counts.sum() < arms:
            continue
        cov = covariance(features, noise, counts)
        fits = sums / noise**2 @ cov
        leaders = fits.argmax(axis=1)
        deviations = np.sqrt(pair_variances(cov))[leaders]
        bounds = fits - fits.max(axis=1, keepdims=True) + width(counts.sum(), arms) * deviations
        stop = ((bounds <= epsilon) | (deviations == 0)).all(axis=1)
        yield from ((counts.sum(), leader) for leader in leaders[stop])
        sums = sums[~stop]


def proven(pulls, arms):
    return 2 * np.sqrt(2 * np.log(6 * pulls**2 * arms**2 / (np.pi**2 * DELTA)))


def heuristic(pulls, arms):
    return np.sqrt(2 * np.log((1 + np.log(pulls)) / DELTA))


def assert_like(results, means, theirs):
    pulls, answers = np.array(list(theirs), int).T
    assert (results.status == "stopped").all()
    assert_mean(results.pulls, pulls.mean(), pulls.std(ddof=1), len(pulls))
    wrong = means[answers] < means.max() - results.epsilon
    assert_same_rate(~results.correct, wrong.mean(), len(wrong))


@pytest.mark.parametrize(
    ("threshold", "width", "gap", "dtype"),
    [
        ("proven", proven, 1.0, "float64"),
        pytest.param("proven", proven, 1.0, "float32", marks=slow),
        pytest.param("heuristic", heuristic, 0.2, "float64", marks=slow),
    ],
)
def test_xy_static_against_numpy(threshold, width, gap, dtype):
    """The design of this problem is exact. It leaves out the last arm, and the prior misleads."""
    features = np.array([[1, 0], [0, 1], [0.7, 0.1]])
    theta = np.array([3.0, 2.0]) * gap
    problem = bre.linear_problem(features, theta, prior=([0, 9], 0.01), norm_bound=1.0)
    results = bre.simulate(problem, xy_static(DELTA, 0.1, threshold=threshold), 2000, dtype=dtype)
    assert results.guarantee == {"proven": "frequentist", "heuristic": "none"}[threshold]
    assert not results.arm_pulls[:, 2].any()
    means = features @ theta
    assert_like(results, means, numpy_xy_static(features, means, np.ones(3), 0.1, 2000, width))


@slow
def test_rage_against_numpy_on_bernoulli_arms():
    means = np.array([0.3, 0.5, 0.4])
    results = bre.simulate(bre.bernoulli_problem(means), rage(DELTA), 1000)
    assert results.guarantee == "frequentist"

    def draw(rng, means, noise, counts):
        return rng.binomial(counts, means)

    assert_like(results, means, numpy_rage(np.eye(3), means, np.full(3, 0.5), 0, 1000, draw))

    early = bre.simulate(bre.bernoulli_problem([0, 0, 1]), rage(DELTA), 1000, max_pulls=10)
    assert (early.status == "cut_off").all()
    assert early.correct.all()


@slow
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_rage_against_numpy_on_linear_arms(dtype):
    problem = bre.load_problem("synthetic1:n=3,angle=0.2")
    features, means = problem.model.features, problem.environment.means
    results = bre.simulate(problem, rage(DELTA), 1000, dtype=dtype)
    assert_like(results, means, numpy_rage(features, means, np.ones(4), 0, 1000))


@slow
@pytest.mark.parametrize("preset", [rage, xy_static])
@pytest.mark.parametrize("problem", [LINEAR, bre.load_problem("synthetic1:n=4,angle=0.5")])
def test_lanes_change_no_run(problem, preset):
    many, one = (
        bre.simulate(problem, preset(DELTA, 0.05), runs, lanes=lanes)
        for runs, lanes in [(400, None), (20, 1)]
    )
    assert_same_runs(many, one)
    assert (many.status == "stopped").all()
    assert_rate_under(~many.correct, DELTA)


@slow
@pytest.mark.parametrize("preset", [rage, xy_static])
def test_a_traced_problem_in_float32_whatever_its_unit(preset):
    def run(unit, key):
        problem = bre.linear_problem(FEATURES / unit, 2 * unit**2 * THETA, unit * NOISE)
        return bre.run_one(problem, preset(), key)

    keys = jax.random.split(jax.random.key(0), 300)
    traced = jax.jit(jax.vmap(run, (None, 0)))(1e-9, keys)
    concrete = bre.simulate(bre.linear_problem(FEATURES, 2 * THETA, NOISE), preset(), 300)
    assert (traced.status == bre.Status.STOPPED).all()
    assert_rate_under(~np.array(traced.correct), DELTA)
    assert_mean(np.array(traced.pulls), concrete.pulls.mean(), concrete.pulls.std(ddof=1), 300)


@slow
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_rage_on_a_tie_is_cut_off_at_the_largest_count(dtype):
    problem, most = bre.gaussian_problem([-9, -5, -5]), 2**31 - 1
    with pytest.warns(UserWarning, match="tie"):
        results = bre.simulate(
            problem, rage(1e-9), 2, lanes=2, devices=1, max_pulls=most, dtype=dtype
        )
    assert (results.status == "cut_off").all()
    assert (results.arm_pulls.sum(axis=1, dtype=np.int64) == most).all()
    assert results.correct.all()


@slow
def test_the_options_of_xy_static():
    problem = bre.gaussian_problem([1, 0.5, 0, 0], noise=[3, 1, 1, 1], k=2)
    weights, _ = scipy_design(np.eye(4), problem.model.noise, range(4))
    fixed = bre.simulate(problem, xy_static(budget=1000, batch=10), 10)
    np.testing.assert_allclose(fixed.arm_pulls, np.tile(1000 * weights, (10, 1)), atol=1.5)
    for stop, guarantee in [("gap", "frequentist"), ("resample", "none")]:  # there is no prior
        results = bre.simulate(problem, xy_static(stop=stop), 300)
        assert results.guarantee == guarantee
        assert_rate_under(~results.correct, DELTA)


@pytest.mark.parametrize(
    ("algorithm", "problem", "cause"),
    [
        (rage(), bre.gaussian_problem([0, 1, 2], k=2), "k = 2"),
        (rage(budget=100), LINEAR, "no budget"),
        (rage(batch=8), LINEAR, "no batch"),
        (rage(), bre.gaussian_problem(np.arange(1001)), "1,000 arms, not 1,001"),
        (xy_static(), bre.load_problem("random-linear:n=20,arms=501"), "500 arms .* rank 20"),
    ],
)
def test_refusals_name_the_cause_and_another_algorithm(algorithm, problem, cause):
    with pytest.raises(bre.InputError, match=f"{cause}.*bre-g"):
        bre.simulate(problem, algorithm)
