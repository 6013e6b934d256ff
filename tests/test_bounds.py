"""T* and w* against published values and SciPy."""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bre_jax as bre
from tests import optimiser

slow = pytest.mark.slow

ANGLED = np.array([[1, 0], [0, 1], [np.cos(0.1), np.sin(0.1)]])
GRID = [(0, 1), (1, 2), (3, 4), (4, 5), (0, 3), (1, 4), (2, 5), (0, 4)]
SETS = [[0, 1], [1, 2, 3], [4], [0, 4], [2, 3]]
TREES = {
    "depth-2": [[4, 0, 7], [2, 8, 5], [6, 1, 3]],
    "depth-3": [[[5, 2], [7, 0]], [[3, 6], [1, 4]]],
    "ragged": [3, [5, [0, [7, 2]]], [[6], 1, 4]],
}


@pytest.mark.parametrize(
    ("problem", "time", "weights"),
    [
        ("koolen-gaussian", "223.386", "0.0144 0.0263 0.0639 0.4449 0.4505"),
        ("koolen-bernoulli", "200.381", "0.0099 0.0230 0.0613 0.4557 0.4501"),
        (bre.bernoulli_problem([0.5, 0.45, 0.43, 0.4]), "989.79", "0.4165 0.3903 0.1362 0.0570"),
        (
            bre.bernoulli_problem([0.3, 0.21, 0.2, 0.19, 0.18]),
            "326.64",
            "0.3359 0.2515 0.1766 0.1324 0.1036",
        ),
        ("tree-3x3", "259.94", "0.363 0.106 0.053 0.374 0.000 0.000 0.104 0.000 0.000"),
        (bre.linear_problem(ANGLED, [1, 0]), "880.6", "0.048 0.952 0.000"),
    ],
)
def test_known_values_to_their_digits(problem, time, weights):
    problem = bre.load_problem(problem) if isinstance(problem, str) else problem
    found = [bre.characteristic_time(problem), *bre.oracle_weights(problem)]
    wanted = [time, *weights.split()]
    digits = [len(text.partition(".")[2]) for text in wanted]
    assert [f"{x:.{n}f}" for x, n in zip(found, digits, strict=True)] == wanted


# Each kind makes a random problem, and the same for SciPy.


def independent(random, family, arms):
    means = random.uniform(0.02, 0.98, arms) * (1 if family == "bernoulli" else 5)
    noise = random.uniform(0.3, 3, arms) if family == "gaussian" else None
    problem = bre.independent_problem(means, noise, family=family)
    return problem, means, 1.0 if noise is None else noise


def top(random, family, k):
    problem, means, noise = independent(random, family, 5)
    pairs = optimiser.swaps(means, k)
    return problem.asking(bre.TopK(k)), optimiser.crossings(family, means, pairs, noise)


def game(random, family, shape):
    tree = TREES[shape]
    problem, means, noise = independent(random, family, 9 if shape == "depth-2" else 8)
    pairs = optimiser.upsets(tree, means)
    return problem.asking(bre.maximin(tree)), optimiser.crossings(family, means, pairs, noise)


def linear(random, shape, k=1):
    features, theta = random.normal(size=(7, 3)), random.normal(size=3)
    noise = random.uniform(0.5, 2, 7)
    if shape == "deficient":
        features, theta = features @ random.normal(size=(3, 5)), random.normal(size=5)
    if shape == "duplicates":
        features[:2] = features[2 + np.argsort(-features[2:] @ theta)[:2]]
    answers = optimiser.indicators(itertools.combinations(range(7), k), 7) @ features
    problem = bre.linear_problem(features, theta, noise, k)
    return problem, optimiser.linear(features, theta, answers, noise)


def action_sets(random, f):
    features, theta = random.normal(size=(4, 3)), random.normal(size=3)
    rows = features[list(itertools.combinations(range(4), 2))]
    problem = bre.general_problem(features, theta, actions=2, f=f)
    return problem, optimiser.linear(rows if f == "each" else rows.sum(axis=1), theta, features)


def listed_sets(random):
    means, noise = random.normal(size=5), random.uniform(0.5, 2, 5)
    problem = bre.general_problem(None, means, sets=SETS, noise=noise)
    return problem, optimiser.linear(np.eye(5), means, optimiser.indicators(SETS, 5), noise)


def graph(random, kind):
    problem, means, noise = independent(random, "gaussian", len(GRID))
    if kind == "path":
        target, answers = bre.shortest_path(GRID, 0, 5), optimiser.all_paths(GRID, 0, 5)
    else:
        target, answers = bre.spanning_tree(GRID), optimiser.all_spanning_trees(GRID)
    answers = -optimiser.indicators(answers, len(GRID))
    return problem.asking(target), optimiser.linear(np.eye(len(GRID)), means, answers, noise)


def lightest(random, family):
    problem, means, _ = independent(random, family, len(GRID))
    trees = sorted(map(set, optimiser.all_spanning_trees(GRID)), key=lambda t: means[[*t]].sum())
    pairs = [([*t - trees[0]], [*trees[0] - t]) for t in trees if len(t - trees[0]) == 1]
    return problem.asking(bre.spanning_tree(GRID)), optimiser.crossings(family, means, pairs)


QUICK = [
    (top, "gaussian", 1),
    (top, "bernoulli", 1),
    (top, "poisson", 1),
    (top, "exponential", 2),
    (game, "gaussian", "ragged"),
    (linear, "duplicates"),
    (graph, "path"),
    (graph, "spanning-tree"),
]
KINDS = [
    *itertools.product([top], optimiser.KL, [1, 2]),
    *itertools.product([game], optimiser.KL, TREES),
    *itertools.product([linear], ["plain", "deficient", "duplicates"]),
    *[(linear, "plain", 3), (action_sets, "sum"), (action_sets, "each"), (listed_sets,)],
    *[(graph, "path"), (graph, "spanning-tree"), (lightest, "bernoulli"), (lightest, "poisson")],
]


def cases(kinds, quick):
    def name(kind):
        return "-".join(map(str, [kind[0].__name__, *kind[1:]]))

    return [pytest.param(k, id=name(k), marks=[] if k in quick else slow) for k in kinds]


def check(bound, divergences, gap, round_off):
    weights = np.asarray(bound.weights, float)
    time, _ = optimiser.optimum(divergences, len(weights))
    followed, slack = optimiser.time_of(divergences, weights), float(bound.gap) + round_off
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-6)
    assert bound.gap < gap
    assert bound.characteristic_time == pytest.approx(time, rel=slack + 1e-5)
    # The true T* is at most SciPy's, so the certificate must hold against that.
    assert max(followed, bound.characteristic_time) <= time * (1 + slack)
    assert followed <= bound.characteristic_time * (1 + slack)


@pytest.mark.parametrize("kind", cases(KINDS, QUICK))
def test_random_problems_agree_with_scipy_within_the_gap(kind):
    for seed in range(4):
        problem, divergences = kind[0](np.random.default_rng(seed), *kind[1:])
        check(bre.lower_bound(problem), divergences, 1e-4 if kind[0] is game else 1e-6, 1e-9)


@pytest.mark.parametrize("kind", [(top, "exponential", 2), (linear, "duplicates")])
def test_the_gap_holds_when_the_solver_stops_early(kind):
    for seed in range(4):
        problem, divergences = kind[0](np.random.default_rng(seed), *kind[1:])
        bound = bre.lower_bound(problem, tolerance=0.2)
        assert bound.gap > 1e-3
        check(bound, divergences, 0.2, 1e-9)


@pytest.mark.parametrize(
    "kind",
    cases(
        [
            *[(top, "gaussian", 1), (top, "bernoulli", 1), (top, "poisson", 2)],
            *[(linear, "deficient"), (game, "bernoulli", "depth-3"), (graph, "spanning-tree")],
        ],
        quick=[(top, "gaussian", 1)],
    ),
)
@pytest.mark.parametrize("is_double", [False, pytest.param(True, marks=slow)])
def test_jit_and_vmap(kind, is_double):
    problems, references = zip(
        *(kind[0](np.random.default_rng(seed), *kind[1:]) for seed in range(4)), strict=True
    )
    with jax.enable_x64(is_double):
        stacked = jax.tree.map(lambda *leaves: jnp.array(leaves), *problems)
        bounds = jax.device_get(jax.jit(jax.vmap(bre.lower_bound))(stacked))
    assert {field.dtype.name for field in bounds} == {"float64" if is_double else "float32"}
    for run, divergences in enumerate(references):
        bound = jax.tree.map(lambda field, run=run: field[run], bounds)
        check(bound, divergences, *((1e-4, 1e-9) if is_double else (5e-3, 1e-4)))


@pytest.mark.slow
def test_a_problem_built_from_tracers():
    @jax.jit
    def time(features, theta):
        return bre.characteristic_time(bre.linear_problem(features, theta))

    assert time(ANGLED, jnp.array([1.0, 0])) == pytest.approx(880.6, rel=2e-3)
    assert time(ANGLED, jnp.array([1e-4, 0])) == pytest.approx(880.6e8, rel=2e-3)
    assert time(np.ones((3, 2)), jnp.ones(2)) == 0  # any answer is right
    assert time(ANGLED, jnp.zeros(2)) == np.inf


def test_a_concrete_problem_inside_jit_is_solved_in_float64():
    problem, times = bre.load_problem("koolen-gaussian"), []

    @jax.jit
    def pulls(total):
        times.append(bre.characteristic_time(problem))
        return total * bre.oracle_weights(problem)

    assert pulls(1000.0)[-1] == pytest.approx(450.46, abs=0.01)
    assert times[0].dtype == np.float64
    assert not jax.config.jax_enable_x64


def test_two_gaussian_arms_in_closed_form():
    bound = bre.lower_bound(bre.gaussian_problem([0, 0.5], [1, 3]), delta=0.01)
    assert bound.characteristic_time == pytest.approx(2 * (1 + 3) ** 2 / 0.5**2)
    assert bound.weights == pytest.approx([0.25, 0.75])
    assert bound.lower_bound == pytest.approx(128 * optimiser.KL["bernoulli"](0.01, 0.99))


@pytest.mark.parametrize("means", [[0, 0, 1], [0, 1e-4, 0.999999], [0, 1e-6, 1e-9]])
def test_means_at_the_ends_of_their_range(means):
    means = np.array(means, float)
    divergences = optimiser.crossings("bernoulli", means, optimiser.swaps(means, 1))
    check(bre.lower_bound(bre.bernoulli_problem(means)), divergences, 1e-6, 1e-8)


@pytest.mark.parametrize(
    "problem",
    [
        bre.bernoulli_problem([0, 1, 1]),
        bre.bernoulli_problem([0, 0, 0]),
        bre.independent_problem([3, 2, 2, 1, 1], k=2, family="exponential"),
        bre.linear_problem([[1, 0], [0, 1], [0, 0]], [0.1 + 0.2, 0.3]),
        # 0.1 + 0.2 + 0.3 and 0.25 + 0.15 + 0.2 differ by round-off alone.
        bre.gaussian_problem([0.1, 0.2, 0.15, 0.2, 0.25, 9, 0.3, 9], np.ones(8)).asking(
            bre.shortest_path(GRID, 0, 5)
        ),
        bre.gaussian_problem([0, 1, 0, 1, 2, 1, 1, 0], np.ones(8)).asking(
            bre.maximin(TREES["ragged"])
        ),
    ],
)
def test_a_tie_takes_for_ever_and_gives_no_nan(problem):
    time, weights, pulls, gap = bre.lower_bound(problem)
    assert (time, pulls, gap) == (np.inf, np.inf, 0)
    assert weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("unit", [1e300, 1e-300])
def test_the_unit_of_the_rewards_changes_no_bound(unit):
    bound = bre.lower_bound(bre.gaussian_problem([unit, 2 * unit], unit))
    assert bound.characteristic_time == pytest.approx(8)


def test_huge_means_are_no_tie_and_tiny_ones_are_refused(command, tmp_path):
    (path := tmp_path / "p.toml").write_text("means = [1e300, 2e300]")
    found = json.loads(command("bound", path, "--json")[1])
    assert (found["characteristic_time"], found["weights"]) == (0, pytest.approx([0.5, 0.5]))
    path.write_text("means = [1e-300, 2e-300]")
    code, _, err = command("bound", path)
    assert (code, "do not tie" in err) == (2, True)


def test_a_question_with_one_answer_takes_no_pulls():
    assert bre.lower_bound(bre.gaussian_problem([1, 2], k=2)).lower_bound == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("random-linear", "a truth that changes from run to run"),
        ("subset", "signed rewards with features"),
        ("path:n=9", "more than 2,000 paths"),
        ("synthetic2:n=1001 --k 2", "more than 1,000 arms"),
        ("synthetic1:n=300", "it would take too long"),
        ("koolen-gaussian --delta 1", "delta must be between 0 and 1"),
        ("koolen-gaussian --k 6", "only 5 arms"),
    ],
)
def test_refusals(command, arguments, cause):
    code, out, err = command("bound", *arguments.split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_the_command(command):
    _, out, _ = command("bound", "koolen-gaussian")
    assert "T*: 223.386" in out
    assert "lower bound: 592.0 pulls" in out
    assert out.splitlines()[-1].split() == ["4", "0.4505", "266.7"]
    found = json.loads(command("bound", "koolen-gaussian", "--json", "--delta", 0.1)[1])
    assert found["characteristic_time"] == pytest.approx(223.386, abs=5e-4)
    assert found["lower_bound"] == pytest.approx(223.386 * 0.8 * np.log(9), rel=1e-5)
    assert found["weights"] == pytest.approx([0.0144, 0.0263, 0.0639, 0.4449, 0.4505], abs=5e-5)
    assert 0 <= found["gap"] < 1e-9


def test_the_command_on_each_group_of_a_table(command, tmp_path):
    rows = ["site,arm,won,of", "a,x,0,9", "a,y,0,9", "a,z,9,9", "b,x,1,4", "b,y,2,8", "b,z,0,9"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    options = [tmp_path / "t.csv", "--arm=arm", "--successes=won", "--trials=of", "--each=site"]
    clear, tied = json.loads(command("bound", *options, "--json")[1])
    assert clear["arm_names"] == ["x", "y", "z"]
    assert clear["weights"][0] == clear["weights"][1] < clear["weights"][2]
    assert (tied["characteristic_time"], tied["lower_bound"]) == (None, None)
    assert "The best answers tie" in command("bound", *options)[1].split("\n\n")[-1]


def test_recorded_rewards_have_a_gaussian_bound_unless_features_are_assumed(command, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n0,0\n0,2\n1,2\n1,4\n")
    options = ["bound", tmp_path / "t.csv", "--reward=y"]
    _, out, _ = command(*options, "--arm=x", "--noise=2")
    assert "T*: 8 " in out
    assert "for Gaussian rewards" in out
    code, _, err = command(*options, "--features=x", "--truth=measured")
    assert code == 2
    assert "need not follow the features" in err


@slow
def test_run_shows_the_multiple_only_where_the_bound_speaks(command, run_json):
    options = ["koolen-gaussian", "--runs", 8]
    [found] = run_json(*options)
    assert found["lower_bound"] == pytest.approx(591.97, abs=0.01)
    table = command("run", *options)[1]
    assert "x bound" in table
    assert f" {found['mean_pulls'] / 591.97:.2f} " in table
    assert "x bound" not in command("run", *options, "--epsilon", 0.1)[1]
    assert run_json(*options, "--budget", 50)[0]["lower_bound"] is None
