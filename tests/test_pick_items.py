"""`bre.pick` on shared items."""

import io
import sys
import time

import numpy as np
import pytest

import bre_jax as bre
from bre_jax.picking.progress import progress_line
from tests.test_pick import ARMS, HEADER, MEANS, agrees_with_next, evidence, pulls, rows_of

UNIT = {"range": (0, 1)}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


def paired(arm, item):
    """Items differ far more than arms do."""
    level = np.random.default_rng(item).uniform(0, 0.7)
    return level + MEANS[arm] / 3 + np.random.default_rng([item, ord(arm)]).uniform(0, 0.05)


def uneven(arm, item):
    time.sleep(0.02 * (item % 7 == 0))
    return paired(arm, item)


def is_right(arm, item):
    return uneven(arm, item) > 1 - MEANS[arm]


@pytest.mark.parametrize("items", [None, 400])
@pytest.mark.parametrize(("evaluate", "goal"), [(uneven, {}), (uneven, UNIT), (is_right, {})])
def test_it_stops_where_next_would(log, items, evaluate, goal):
    advice = bre.pick(evaluate, ARMS, items=items, out=log, jobs=6, seed=3, **goal)
    assert (advice.stop, advice.recommend) == (True, ["c"])
    assert pulls(advice) == len({(arm, item) for arm, item, _ in rows_of(log)}) < 600
    listed = {} if items is None else {"items": items}
    assert agrees_with_next(advice, log, item="item", seed=3, **listed, **goal)
    again = bre.pick(evaluate, ARMS, items=items, out=log, seed=3, **goal)
    assert evidence(again) == pytest.approx(evidence(advice))


def test_the_goal_is_passed_on():
    assert bre.pick(paired, ARMS, k=2, minimize=True).recommend == ["a", "b"]
    assert bre.pick(lambda arm, item: 0.5, ARMS, epsilon=0.1, delta=0.2, **UNIT).stop


def test_a_list_that_runs_out_ends_it_even_at_a_tie():
    assert pulls(bre.pick(lambda arm, item: 0.5, ARMS, items=[(1, 2), "x", 3.5])) == 9


def test_many_arms_share_a_look(log):
    advice = bre.pick(lambda arm, item: arm / 250, 250, items=2, out=log, **UNIT)
    assert advice.recommend == [249]
    assert len({(arm, item) for arm, item, _ in rows_of(log)}) == len(rows_of(log))


@pytest.mark.parametrize("items", [True, 400])
def test_calls_that_were_lost_are_made_again_even_at_a_stop(log, items):
    whole = bre.pick(paired, ARMS, items=items, out=log, **UNIT)
    lines, made = log.read_text().splitlines(keepends=True), []
    log.write_text("".join([HEADER, *reversed(lines[1:4] + lines[8:])]))

    def evaluate(arm, item):
        made.append([arm, str(item)])
        return paired(arm, item)

    advice = bre.pick(evaluate, ARMS, items=items, out=log, **UNIT)
    assert sorted(made) == sorted(line.split(",")[:2] for line in lines[4:8])
    assert evidence(advice) == pytest.approx(evidence(whole))
    assert advice.guarantee == "frequentist"


def test_another_seed_gets_a_warning(log):
    bre.pick(paired, ARMS, items=400, out=log, budget=12)
    with pytest.warns(UserWarning, match="was the seed or list another"):
        assert pulls(bre.pick(paired, ARMS, items=400, out=log, budget=15, seed=1)) == 15


@pytest.mark.parametrize(
    ("items", "rows", "words"),
    [
        (True, "a,q1,0.5", "the item 'q1', which is not among"),
        (5, "a,5,0.5", "the item '5', which is not among"),
        (["x", "y"], "a,z,0.5", "the item 'z', which is not among"),
        (5, "a,,0.5", "has no item"),
        (5, "a,1,0.5\na,1,0.6", "row 3 has the same arm and item as row 2"),
    ],
)
def test_a_log_of_other_items_is_refused(log, items, rows, words):
    log.write_text(f"{HEADER}{rows}\n")
    with pytest.raises(bre.InputError, match=words):
        bre.pick(paired, ARMS, items=items, out=log)


@pytest.mark.parametrize(("is_terminal", "wait"), [(True, 0.1), (False, 1.0)])
def test_progress_shows_names_and_does_not_obey_them(monkeypatch, is_terminal, wait):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    with progress_line(True) as show:
        time.sleep(wait)
        show(lambda: "[red]a\x07")
    assert r"[red]a\x07" in screen.getvalue()
