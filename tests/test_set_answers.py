"""A target of its own kind needs no change elsewhere, even if its answers differ in size."""

import jax.numpy as jnp
import numpy as np
import pytest

import bre_jax as bre
from bre_jax.problems.covers import Listed
from bre_jax.problems.targets import Target, members_of
from tests.statistics import assert_rate_under


class Above(Target):
    """All arms whose means are over a level. Each arm within ε of it may be on either side."""

    sizes_vary = True

    level: float

    def best(self, values, ties=None):
        return jnp.where(values > self.level, jnp.arange(len(values), dtype=jnp.int32), -1)

    def value(self, answer, values):
        return (self.weights(answer, values) * (values - self.level)).sum()

    def weights(self, answer, values):
        return members_of(answer, len(values)).astype(values.dtype)

    def is_correct(self, answer, values, epsilon):
        cover = self.cover(answer, values, epsilon)
        return (cover.gains(values) <= cover.margin).all()

    def cover(self, leader, values, epsilon, tight=False):
        signs = 1 - 2 * self.weights(leader, values)
        return Listed(signs != 0, epsilon + signs * self.level, jnp.diag(signs))

    def tests(self, arms):
        return arms, 1


MEANS = np.array([0.0, 1, 2.5])


def asking(level):
    return bre.gaussian_problem(MEANS).asking(Above(level=level))


@pytest.mark.parametrize(("level", "best"), [(0.5, (1, 2)), (3.0, ()), (-0.5, (0, 1, 2))])
def test_an_answer_of_any_size(level, best):
    results = bre.simulate(asking(level), bre.eb_tc(), 200)
    assert (results.best, results.guarantee) == (best, "frequentist")
    assert (results.status == "stopped").all()
    assert_rate_under(~results.correct, 0.05)
    assert (results.correct == (results.to_frame().answer == " ".join(map(str, best)))).all()
    assert results.lower_bound == pytest.approx((2 / (MEANS - level) ** 2).sum() * 0.9 * np.log(19))


class Answering(bre.Algorithm):
    answer: tuple = bre.static()

    def init(self, task, key):
        return jnp.zeros(())

    def propose(self, task, state, noise):
        return state, bre.Request(jnp.zeros(1, int), jnp.zeros(1, int), jnp.asarray(True))

    def tell(self, task, state, request, rewards):
        return state

    def recommend(self, task, state, key):
        return jnp.array(self.answer, int)


@pytest.mark.parametrize(
    ("answer", "status", "correct"),
    [((), "STOPPED", False), ((2, 0), "STOPPED", True), ((2, 2), "FAILED", False)],
)
def test_the_target_says_what_is_correct(answer, status, correct):
    """The second answer loses 1 in all, but only ½ at each arm."""
    outcome = bre.run_one(asking(0.5), Answering(answer, epsilon=0.6), bre.run_key(0, 0))
    assert (outcome.status, outcome.correct) == (bre.Status[status], correct)
