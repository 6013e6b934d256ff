"""`bre.pick`: the loop, its failures and its log."""

import collections
import csv
import itertools
import math
import re
import threading
import time

import numpy as np
import pytest

import bre_jax as bre
from bre_jax.picking import loop
from bre_jax.picking.calls import Call, Calls
from bre_jax.picking.log import open_log
from bre_jax.picking.tally import Tally

MEANS = {"a": 0.3, "b": 0.5, "c": 0.7}
ARMS = list(MEANS)
HEADER = "arm,item,reward\n"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(Calls, "first_pause", 0)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.csv"


def rows_of(log):
    with log.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def noisy(seed=0):
    random = np.random.default_rng(seed)
    return lambda arm: MEANS[arm] + random.uniform(-0.3, 0.3)


def pulls(advice):
    return sum(arm["pulls"] for arm in advice.arms)


def evidence(advice):
    """Without the rest of the summary, which is slow to compile."""
    return advice._grounds()["evidence"]


def agrees_with_next(advice, log, **options):
    other = bre.load_experiment(log, arm="arm", reward="reward", **options).ask()
    assert evidence(advice) == pytest.approx(evidence(other))
    keys = "stop", "recommend", "guarantee"
    return all(getattr(advice, key) == getattr(other, key) for key in keys)


@pytest.mark.parametrize("jobs", [1, 5])
def test_it_stops_where_next_would(log, jobs):
    advice = bre.pick(noisy(), ARMS, out=log, jobs=jobs)
    assert (advice.stop, advice.recommend) == (True, ["c"])
    assert pulls(advice) == len(rows_of(log)) < 300
    assert agrees_with_next(advice, log)


@pytest.mark.parametrize(("late", "guarantee"), [(0, "frequentist"), (0.5, "measured")])
def test_zeros_and_ones_are_bernoulli_until_another_value_comes(log, late, guarantee):
    random, count = np.random.default_rng(0), itertools.count()

    def evaluate(arm):
        return late if next(count) == 20 else random.random() < MEANS[arm]

    advice = bre.pick(evaluate, ARMS, out=log, jobs=3, budget=60)
    assert advice.guarantee == guarantee
    assert pulls(advice) == len(rows_of(log))
    assert agrees_with_next(advice, log)


def test_the_budget_counts_the_log_and_a_stop_is_kept(log):
    first = bre.pick(noisy(), ARMS, out=log, budget=7, jobs=4)
    assert (first.stop, pulls(first)) == (False, 7)
    assert pulls(bre.pick(noisy(1), ARMS, out=log, budget=9)) == len(rows_of(log)) == 9
    done = bre.pick(noisy(2), ARMS, out=log)
    again = bre.pick(lambda arm: pytest.fail("nothing is left to do"), ARMS, out=log)
    assert again.stop
    assert pulls(again) == pulls(done)


def test_one_job_runs_in_the_callers_thread_and_repeats_itself():
    threads, scores = set(), noisy()
    advice = bre.pick(lambda arm: threads.add(threading.current_thread()) or scores(arm), ARMS)
    assert threads == {threading.current_thread()}
    assert advice.arms == bre.pick(noisy(), ARMS).arms


def test_jobs_run_at_once():
    together = threading.Barrier(4, timeout=30)
    assert pulls(bre.pick(lambda arm: together.wait() + 0.5, ARMS, jobs=4, budget=8)) == 8


def test_rewards_count_in_the_order_that_their_calls_began():
    tally = Tally(ARMS, None, "gaussian", "")
    slow, lost, quick = calls = [Call("a", None) for _ in range(3)]
    for call in calls:
        tally.begin(call)
    seen = []
    for call, reward in (quick, 10.0), (slow, 2.0), (lost, None):
        call.reward = reward
        tally.end(call)
        seen.append([tally.ask(1)[0].arms[0][key] for key in ("pulls", "pending")])
    assert seen == [[0, 3], [1, 2], [2, 0]]


def test_a_slow_call_is_waited_for_and_can_undo_a_stop(log):
    """One call of the arm that seems worst is slow, and so good that it is the best."""
    scores, count = noisy(), itertools.count()

    def evaluate(arm):
        if arm == "a" and next(count) == 3:
            time.sleep(1)
            return 1000.0
        return scores(arm)

    advice = bre.pick(evaluate, ARMS, out=log, jobs=4, budget=300)
    assert (advice.stop, advice.recommend) == (False, ["a"])
    assert agrees_with_next(advice, log)


def test_a_call_that_hangs_is_named_and_does_not_use_up_the_budget(monkeypatch):
    monkeypatch.setattr(loop, "_AHEAD", 5)
    monkeypatch.setattr(loop, "_SLOW_SECONDS", 0.2)
    monkeypatch.setattr(loop, "_SLOW_TIMES", 0)
    made, meanwhile = [], []

    def evaluate(arm):
        made.append(arm)
        if len(made) == 1:
            time.sleep(1)
            meanwhile.append(len(made))
        return 0.5

    with pytest.warns(UserWarning, match=r"arm '.' has run for"):
        bre.pick(evaluate, ARMS, jobs=2, budget=40)
    assert meanwhile[0] <= 10
    assert len(made) == 40


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: None, "returned None"),
        (lambda: "0.5", "no number"),
        (lambda: np.ones(1), "no number"),
        (lambda: math.nan, "no finite number"),
        (lambda: 1.5, "outside the range"),
        (lambda: time.sleep(1.5) or 0.5, "did not end within 0.5 seconds"),
    ],
)
def test_a_failure_is_reported_and_is_no_score(log, bad, words):
    count = itertools.count()
    options = {"out": log, "budget": 6, "range": (0, 1), "timeout": 0.5, "items": 9}
    with pytest.warns(UserWarning, match="1 of the calls failed|try 1 of 5") as warned:
        advice = bre.pick(lambda *_: 0.25 if next(count) else bad(), ARMS, **options)
    assert re.match(rf"arm '.' on item \d .*{words}", str(warned[0].message))
    assert "biases the answer" in str(warned[1].message)
    assert [row[2] for row in rows_of(log)] == ["0.25"] * 5
    assert pulls(advice) == 5


@pytest.mark.filterwarnings("ignore:arm 'b' raised")
def test_it_gives_up_on_a_call_that_always_fails(log):
    made = collections.Counter()

    def evaluate(arm):
        made[arm] += 1
        return {"a": 0.1, "c": 0.2}[arm]

    with pytest.raises(bre.InputError, match=r"try 3, as arm 'b' raised KeyError.*bias") as raised:
        bre.pick(evaluate, ARMS, out=log, retries=2)
    assert isinstance(raised.value.__cause__, KeyError)
    assert made.pop("b") == 3
    assert len(rows_of(log)) == made.total()


@pytest.mark.parametrize("jobs", [1, 3])
def test_an_interrupt_loses_no_score(log, jobs):
    count, done = itertools.count(), []

    def evaluate(arm):
        if next(count) == 8:
            raise KeyboardInterrupt
        done.append(arm)
        return 0.5

    with pytest.raises(KeyboardInterrupt):
        bre.pick(evaluate, ARMS, out=log, jobs=jobs)
    assert sorted(row[0] for row in rows_of(log)) == sorted(done)
    assert len(done) >= 8


def test_a_log_cut_at_any_byte_gives_only_its_whole_lines(log):
    whole = (HEADER + 'é,,0.125\n"x, y",,10\n').encode()
    for length in range(len(whole) + 1):
        log.write_bytes(whole[:length])
        with open_log(log) as opened:
            found = [(row.arm, row.reward) for row in opened.rows]
        assert found == [("é", "0.125"), ("x, y", "10")][: whole[len(HEADER) : length].count(b"\n")]


def test_a_torn_line_is_removed(log):
    log.write_text(HEADER + "a,,0.5\nb,,0.1")
    with pytest.warns(UserWarning, match="'b,,0.1', was cut off"):
        bre.pick(lambda arm: 0.75, ARMS, out=log, budget=3)
    assert [row[2] for row in rows_of(log)] == ["0.5", "0.75", "0.75"]


def test_two_picks_cannot_share_a_log(log):
    with open_log(log), pytest.raises(bre.InputError, match="another pick is writing"):
        bre.pick(noisy(), ARMS, out=log)
    assert bre.pick(noisy(), ARMS, out=log).stop


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,score\na,1\nb,", "no log of pick"),
        ("my notes", "no log of pick"),
        (HEADER + "a,0.5\n", "row 2 has 2 cells"),
        (HEADER + "a,,1\nz,,1\nb,", "row 3 has the arm 'z'"),
        (HEADER + "a,0,0.5\n", "these calls take no item"),
        (HEADER + "a,,high\n", "'high', which is no number"),
        (HEADER + "a,,7\n", "0 or 1"),
    ],
)
def test_another_file_is_refused_and_left_alone(log, text, words):
    log.write_text(text)
    with pytest.raises(bre.InputError, match=words):
        bre.pick(noisy(), ARMS, out=log, family="bernoulli")
    assert log.read_text() == text


def test_names_stay_text_and_come_back(log):
    names = ["007", "7", "1e3", "NA", "64,32", 'a "b"', "=1+1", "-O2", "-0.5", "é;|", "#x", "a\nb"]
    bre.pick(lambda *_: 1.234, names, items=names, out=log, budget=12)
    advice = bre.pick(lambda *_: 1.234, names, items=names, out=log, budget=144)
    assert {arm["arm"]: arm["pulls"] for arm in advice.arms} == dict.fromkeys(names, 12)
    read = bre.load_experiment(log, arm="arm", reward="reward", item="item").ask().arms
    assert {arm["arm"] for arm in read} == {*names[:-1], "a b"}
    assert {arm["estimate"] for arm in read} == {1.234}
    assert not [row for row in rows_of(log) for cell in row if cell.startswith(("=", "-O"))]


async def _later(arm):
    return 0.5


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"evaluate": 3}, "must be a function"),
        ({"evaluate": _later}, "async"),
        ({"evaluate": lambda: 1}, "must take an arm"),
        ({"items": 5}, "must take an arm and an item"),
        ({"items": "items.txt"}, "True, a number or a list"),
        ({"items": {"x", "y"}}, "True, a number or a list"),
        ({"items": itertools.count()}, "a whole list"),
        ({"items": [{"text": "?"}]}, "must be names"),
        ({"arms": [1, "1"]}, "one name in the log"),
        ({"arms": ["a", " "]}, "cannot be named"),
        ({"jobs": 0}, "jobs must be"),
        ({"budget": 2.5}, "budget must be"),
        ({"timeout": 0}, "timeout must be"),
        ({"out": "log.txt"}, r"must end in \.csv"),
    ],
)
def test_bad_input(log, changes, words):
    with pytest.raises(bre.InputError, match=words):
        bre.pick(**{"evaluate": noisy(), "arms": ARMS, "out": log} | changes)


def test_a_seed_with_a_default_is_warned_of_and_arms_must_be_names():
    def evaluate(arm, seed=0):
        return arm + seed

    with pytest.warns(UserWarning, match="items=True"):
        bre.pick(evaluate, 2, budget=0)
    assert bre.pick(evaluate, 2, budget=0, items=False).cells == []
    with pytest.raises(bre.InputError, match="arms must be names"):
        bre.pick(float, [{"x": 1}, {"x": 2}], items=False)
