"""The record against NumPy, and the squares that the simulator hands it for a batch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import bre_jax as bre
from bre_jax.algorithms.record import Record
from tests.kinds import KINDS
from tests.statistics import Z


def fed(record, arms, batches):
    slots = [(a, len(x), x.sum(), x.var() * len(x)) for a, x in zip(arms, batches, strict=True)]
    arms, counts, *rest = map(np.array, zip(*slots, strict=True))
    slots = (
        arms.astype("int32"),
        counts.astype("int32"),
        *(x.astype(record.means.dtype) for x in rest),
    )
    return jax.lax.scan(lambda own, slot: (own.told(*slot), None), record, slots)[0]


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("sums", [False, True])
def test_batches_in_any_order_add_up(sums):
    random = np.random.default_rng(0)
    arms = random.integers(3, size=200)
    batches = [random.normal(1e6 + arm, 1 + arm, random.integers(1, 9)) for arm in arms]
    record = fed(Record.empty((4,), jnp.float64, squares=True, sums=sums), arms, batches)
    for arm in range(3):
        own = np.concatenate([x for x, a in zip(batches, arms, strict=True) if a == arm])
        assert record.counts[arm] == len(own)
        assert record.means[arm] == pytest.approx(own.mean(), abs=1e-8)
        assert record.squares[arm] == pytest.approx(own.var() * len(own), rel=1e-7)
    assert (record.counts[3], record.means[3], record.squares[3]) == (0, 0, 0)


def test_float32_keeps_a_mean_under_a_large_level():
    rewards = np.random.default_rng(0).normal(1000, 1, (100_000, 1)).astype("float32")
    start = Record.empty((2,), jnp.float32, squares=False, sums=False)
    record = fed(start, np.zeros(len(rewards)), rewards)
    mean = float(record.means[0]) + float(record.remainders[0])
    assert mean == pytest.approx(rewards.mean(dtype=float), abs=1e-6)


class Spread(bre.SamplingRule):
    """Takes the arms in turn, and reports what the record has of the first."""

    def choose(self, look, state, key):
        return state, -look.record.pulls

    def figures(self, look, state):
        return {"pulls": look.counts[0], "squares": look.record.squares[0]}


def test_a_batch_of_gaussian_rewards_has_a_chi_square_spread():
    algorithm = bre.Dueling(Spread(), budget=200, batch=100)  # 32 slots of 3 or 4 pulls
    found = bre.simulate(bre.gaussian_problem([5, 0], 2.0), algorithm, 2000).figures
    (pulls,) = set(found["pulls"])
    assert stats.kstest(found["squares"] / 4, stats.chi2(pulls - 1).cdf).pvalue > 1e-4


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("most", [8, 9])  # reward by reward, and at once
def test_the_squares_are_those_of_the_summed_rewards(most):
    problem, counts = bre.resampled_problem([[0, 3], [2, 2]]), jnp.array([8, 5, 1, 0] * 50)
    arms = jnp.arange(200) // 100
    noise = jax.tree.map(lambda x: x[0], problem.noise(jax.random.key(0), 1, 200, most, True))
    problem = jax.tree.map(jnp.asarray, problem)
    sums, squares = problem.pull(arms, counts, noise, most, True)
    np.testing.assert_allclose(
        squares[:100], (3 * sums - sums**2 / counts.clip(1))[:100], atol=1e-4
    )
    assert abs(sums[:100].sum() - 1.5 * 350) < Z * 1.5 * 350**0.5
    assert not squares[100:].any()


def test_a_batch_without_its_squares_is_refused():
    task, algorithm = bre.gaussian_problem([0, 1]).task, bre.Dueling(Spread(), budget=99, batch=99)
    ones, state = jnp.ones(32, int), jax.eval_shape(algorithm.init, task, jax.random.key(0))
    with pytest.raises(bre.InputError, match="squares="):
        algorithm.tell(task, state, bre.Request(0 * ones, 3 * ones, False), 1.0 * ones)


@pytest.mark.parametrize(
    ("spec", "kept"),
    [("bre-g", "posterior"), ("lucb", "record"), ("ttts", "record posterior")],
)
def test_only_what_is_read_is_kept(spec, kept):
    task = bre.gaussian_problem([0, 1]).task
    known = jax.eval_shape(bre.load_algorithm(spec).init, task, jax.random.key(0)).known
    assert [name for name, part in known._asdict().items() if part] == kept.split()
    assert known.record is None or known.record.squares is None


@pytest.mark.usefixtures("x64")
def test_equal_ratings_in_another_order_have_exactly_equal_means():
    task, random = KINDS["ratings"].task, np.random.default_rng(0)
    ratings = random.integers(1, 6, (500, 1)) * 1.0
    record = bre.lucb().init(jax.tree.map(jnp.asarray, task), jax.random.key(0)).known.record
    record = fed(
        record, np.arange(4).repeat(500), [x for _ in range(4) for x in random.permutation(ratings)]
    )
    assert len(set(record.means.tolist())) == 1
