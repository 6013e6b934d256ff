import numpy as np
import pytest

import bre_jax as bre
from tests.test_protocol import RandomPulls

PROBLEM = bre.load_problem("synthetic1:angle=0.2")


@pytest.mark.parametrize("points", [2, 20, 5000])
def test_a_trace_is_of_the_run_with_that_number(points):
    results = bre.simulate(PROBLEM, bre.bre_g(), 4000, seed=3)
    run = int(results.pulls.argmax())
    trace = bre.trace_run(PROBLEM, bre.bre_g(), run, seed=3, points=points)
    total = results.pulls[run]
    assert (trace.results.run, trace.results.pulls) == ([run], [total])
    np.testing.assert_array_equal(trace.arm_pulls[-1], results.arm_pulls[run])
    np.testing.assert_array_equal(trace.arm_pulls.sum(axis=1), trace.pulls)
    assert min(points // 2, total) <= len(trace.pulls) <= points
    np.testing.assert_array_equal(trace.pulls[:-1], trace.pulls[0] * np.arange(1, len(trace.pulls)))
    frame = trace.to_frame()
    assert list(frame.columns[:4]) == ["pulls", "leader", "evidence", "arm_0"]
    assert frame.leader.iloc[-1] == "0"


def test_the_evidence_is_the_likelihood_ratio():
    """The rewards are constant, so the estimates are known."""
    problem = bre.resampled_problem([[0.0], [1.0], [0.5]], noise=2.0)
    trace = bre.trace_run(problem, bre.uniform(epsilon=0.1, budget=30))
    np.testing.assert_array_equal(trace.pulls, np.arange(1, 31))
    np.testing.assert_array_equal(trace.evidence[:2], 0)
    counts = trace.arm_pulls[2:]
    expected = 0.6**2 / (2 * 4 * (1 / counts[:, 1] + 1 / counts[:, 2]))
    np.testing.assert_allclose(trace.evidence[2:], expected)
    assert trace.leader[:, 0].tolist() == [0] + [1] * 29


def test_a_users_algorithm_has_a_leader_but_no_evidence():
    trace = bre.trace_run(bre.gaussian_problem([100, 103], noise=0.1), RandomPulls())
    assert (trace.pulls[-1], trace.leader[-1]) == (40, [1])
    assert np.isnan(trace.evidence).all()


def test_too_many_points_are_refused():
    with pytest.raises(bre.InputError, match="GiB"):
        bre.trace_run(bre.gaussian_problem(np.arange(5000)), bre.bre_g(), points=2e9)
