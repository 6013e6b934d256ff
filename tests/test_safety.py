"""Ties, degenerate designs, extreme settings and numbers gone bad."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import bre_jax as bre
from tests.statistics import assert_rate, assert_rate_under

SIX = [1, 0.8, 0.6, 0.4, 0.2, 0]


@pytest.mark.guard
@pytest.mark.parametrize(
    ("problem", "algorithm"),
    [
        (bre.gaussian_problem([0.5] * 4, noise=0.5), bre.bre_g(epsilon=0.1)),
        (bre.bernoulli_problem([1.0] * 4), bre.lingape(epsilon=0.1)),  # every estimate ties
    ],
)
def test_four_equal_arms_each_win_a_quarter(problem, algorithm):
    results = bre.simulate(problem, algorithm, 2000)
    assert results.correct.all()
    assert (results.status == "stopped").all()
    for arm in range(4):
        assert_rate(results.answer[:, 0] == arm, 1 / 4)


def test_two_equal_best_arms(command, tmp_path):
    (tmp_path / "tie.toml").write_text("means = [1, 1, -1, -1]")
    out_file = tmp_path / "runs.csv"
    arguments = "run", tmp_path / "tie.toml", "--runs", 2000, "--max-pulls", 1000
    code, out, err = command(*arguments, "--out", out_file)
    assert code == 0
    assert "may never end" in err
    assert "--epsilon" in err
    runs = pd.read_csv(out_file)
    cut_off = runs[runs.status == "cut_off"]
    assert len(cut_off) > 1500
    assert (cut_off.pulls == 1000).all()
    assert set(cut_off.answer) == {0, 1}
    assert cut_off.correct.all()
    assert f" {len(cut_off):,} " in out
    assert ">=" in out


@pytest.mark.guard
@pytest.mark.parametrize("algorithm", ["bre-g", "bre-r", "lingape"])
def test_rank_deficient_features_duplicate_arms_and_a_constant_column(algorithm):
    a, b = np.array([0.3, 1.1, 2.7, 2.7, 1.9, 0.3]), np.array([1, 0.2, 0.9, 0.9, 0.1, 1])
    features = np.column_stack([np.ones(6), np.full(6, 7), a, b, a - b, np.zeros(6)])
    problem = bre.linear_problem(features, [0, 0, 0.5, 0.5, 0, 0])
    results = bre.simulate(problem, bre.load_algorithm(algorithm), 500, max_pulls=50_000)
    assert (results.status == "stopped").all()
    assert_rate_under(~results.correct, 0.05)
    assert_rate(results.answer[:, 0] == 2, 1 / 2)


@pytest.mark.guard
@pytest.mark.filterwarnings("ignore:the linear model fits poorly")
def test_direct_arylation(data):
    features = "Base_SMILES,Ligand_SMILES,Solvent_SMILES,Concentration,Temp_C"
    problem = bre.load_problem(data / "direct_arylation.csv", reward="yield", features=features)
    assert "rank 20 with R² 0.603" in problem.about.notes[0]
    results = bre.simulate(problem, bre.bre_g(epsilon=10), 8)
    assert results.best == (785,)
    assert (results.status == "stopped").all()
    assert results.correct.all()


@pytest.mark.guard
def test_k_equal_to_n_answers_at_once():
    results = bre.simulate(bre.gaussian_problem([3, 1, 2], k=3), bre.bre_g(), 10)
    assert (results.pulls == 0).all()
    assert (results.answer == [0, 1, 2]).all()
    assert (results.status == "stopped").all()
    assert results.correct.all()


@pytest.mark.guard
def test_a_budget_with_top_k_and_epsilon_ends():
    results = bre.simulate(bre.gaussian_problem(SIX, k=2), bre.bre_g(epsilon=0.1, budget=4000), 500)
    assert (results.pulls == 4000).all()
    assert (results.status == "stopped").all()
    assert_rate_under(~results.correct, 0.05)


@pytest.mark.guard
def test_a_budget_ends_where_no_challenger_exists():
    problem = bre.linear_problem([[1, 2], [1, 2]], [1, 1])
    outcome = bre.run_one(problem, bre.bre_g(budget=50), jax.random.key(0))
    assert (outcome.status, outcome.pulls) == (bre.Status.STOPPED, 50)


@pytest.mark.guard
def test_a_tiny_delta_ends():
    results = bre.simulate(bre.gaussian_problem(SIX, k=2), bre.bre_g(1e-20, 0.1), 100)
    assert (results.status == "stopped").all()
    assert results.correct.all()


@pytest.mark.guard
def test_a_tiny_delta_ends_under_a_loose_cover_too_and_says_how():
    with pytest.warns(UserWarning, match="stricter stopping check"):
        results = bre.simulate(
            bre.gaussian_problem(-np.arange(12), k=3), bre.bre_g(1e-20, 0.3), 100
        )
    assert (results.status == "stopped").all()
    assert results.correct.all()


def test_a_run_that_turns_non_finite_fails_alone():
    def problem(key):
        return bre.gaussian_problem(
            jnp.array([1, jnp.where(jax.random.bernoulli(key, 0.2), jnp.inf, 0)])
        )

    results = bre.simulate(problem, bre.bre_g(), 1000)
    failed = results.status == "failed"
    assert_rate(failed, 0.2)
    assert (results.status[~failed] == "stopped").all()
    assert not results.correct[failed].any()
    assert_rate_under(~results.correct[~failed], 0.05)
    assert results.summary()["failed"] == failed.sum() <= results.summary()["errors"]
    assert np.isfinite(results.summary()["mean_regret"])
    assert "failed" in str(results)


def test_a_selection_rule_that_gives_nan_fails_the_run():
    algorithm = bre.Dueling(bre.Gap(), lambda model, posterior, contrast: contrast * jnp.nan)
    outcome = bre.run_one(bre.gaussian_problem([0, 0.1]), algorithm, jax.random.key(0))
    assert outcome.status == bre.Status.FAILED
