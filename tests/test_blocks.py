"""Live experiments whose level drifts from block to block."""

import json

import numpy as np
import pytest

import bre_jax as bre

COUNTS = "--arm", "v", "--successes", "won", "--trials", "users"


def drifting(seed, blocks):
    """Whether the worse arm is named, as the level falls and most users go to the leader."""
    random, delta = np.random.default_rng(seed), 0.1
    experiment, share = bre.Experiment(2, "bernoulli", blocks=blocks, delta=delta), 0.5
    for week, level in enumerate([0.3, 0.25, 0.1, 0.05, 0.05]):
        for arm, users in enumerate(np.rint(400 * np.array([share, 1 - share]))):
            won = random.binomial(users, level + 0.001 * (arm == 0))
            experiment.tell(arm, [1, 0], [won, users - won], block=week if blocks else None)
        if (advice := experiment.ask()).stop:
            return advice.recommend == [1]
        share = 0.9 if advice.recommend == [0] else 0.1 if week < 2 else share
    return False


def test_drift_under_an_adaptive_split_misleads_only_the_pooled_rule():
    runs = 100
    pooled, blocked = (sum(drifting(seed, x) for seed in range(runs)) for x in (False, True))
    assert blocked < 0.1 * runs
    assert pooled > 0.1 * runs + 4 * np.sqrt(0.09 * runs)


@pytest.mark.parametrize(
    ("options", "guarantee"),
    [
        ({}, "measured"),
        ({"noise": [1, 1, 1.5]}, "frequentist"),
        ({"range": (-6, 16)}, "frequentist"),
    ],
)
def test_the_advice_finds_the_best_whatever_the_level(options, guarantee):
    random, gains = np.random.default_rng(0), {"a": 0, "b": 1.2, "c": 2}
    experiment, week = bre.Experiment(list(gains), blocks=True, minimize=True, **options), 0
    while not (advice := experiment.ask(31)).stop:
        assert advice.allocation.total() == 31
        assert np.ptp([*advice.allocation.values()]) <= 1
        week, level = week + 1, random.uniform(2, 8)
        for arm, pulls in advice.allocation.items():
            experiment.tell(arm, random.normal(level + gains[arm], 1, pulls), block=week)
    assert (advice.recommend, advice.guarantee) == (["a"], guarantee)
    assert all(low < gains[arm] < high for arm, (low, high) in advice.lead.items())
    assert "block" in advice.assumes[0]
    assert advice.more_pulls == 0


def test_a_block_counts_once_it_is_over():
    experiment = bre.Experiment(2, "bernoulli", blocks=True)
    experiment.tell(0, [1, 0, 1, 0], [90, 10, 9, 1], block=["w1", "w1", "w2", "w2"])
    experiment.tell(1, [1, 0], [10, 90], block="w1")
    experiment.begin(1, 5, block="w1")
    advice = experiment.ask()
    assert not advice.stop
    assert advice.recommend == []
    assert advice.arms[1]["pending"] == 5
    experiment.cancel(1, 2, block="w1")
    experiment.tell(1, [0, 0, 0], block="w1")
    assert experiment.ask().stop
    assert experiment.ask().recommend == [0]


def test_blocks_take_the_precautions_of_pooled_rewards():
    random = np.random.default_rng(0)
    rare, loud = bre.Experiment(2, blocks=True), bre.Experiment(2, noise=0.1, blocks=True)
    for week in range(3):
        rare.tell(0, random.normal(20, 1, 30), block=week)
        rare.tell(1, np.zeros(30), block=week)
        for arm in range(2):
            loud.tell(arm, random.normal(0, 1, 30), block=week)
    assert rare.ask().summary()["waiting_for"] == [1]
    assert not rare.ask().stop
    with pytest.warns(UserWarning, match="times the noise"):
        assert loud.ask().guarantee == "none"


@pytest.fixture
def weeks(tmp_path):
    def write(*rows):
        lines = [",".join(map(str, row)) for row in [("week", "v", "won", "users"), *rows]]
        (tmp_path / "t.csv").write_text("\n".join(lines))
        return tmp_path / "t.csv"

    return write


def test_simpsons_paradox_is_noticed_and_mended(weeks, command):
    rows = [(1, "old", 16_000, 80_000), (1, "new", 4400, 20_000)]
    rows += [(2, "old", 1000, 20_000), (2, "new", 4800, 80_000)]
    _, out, err = command("next", weeks(*rows), *COUNTS)
    assert "GO ON" in out
    assert "disagree" in err
    assert "--block" in err
    assert "probability" not in out
    advice = json.loads(command("next", weeks(*rows), *COUNTS, "--block", "week", "--json")[1])
    assert advice["stop"]
    assert advice["recommend"] == ["new"]
    assert advice["guarantee"] == "frequentist"
    old, new = (arm["estimate"] for arm in advice["arms"])
    assert (new, new - old) == pytest.approx((0.092, 0.015))  # both weeks have the same weight
    assert 0 < advice["lead"]["old"][0] < 0.015 < advice["lead"]["old"][1] < 0.03


@pytest.mark.parametrize(
    "rows",
    [
        [
            (1, "a", 2000, 10_000),
            (1, "b", 2300, 10_050),
            (2, "a", 500, 10_020),
            (2, "b", 600, 9990),
        ],
        [
            (1, "a", 8000, 80_000),
            (1, "b", 2400, 20_000),
            (2, "a", 2050, 20_000),
            (2, "b", 9500, 80_000),
        ],
    ],
    ids=["a steady split", "a steady level"],
)
def test_what_cannot_mislead_gets_no_warning(weeks, command, rows):
    _, out, err = command("next", weeks(*rows), *COUNTS)
    assert "STOP" in out
    assert "best: b" in out
    assert "warning" not in err


def test_counts_past_32_bits(weeks, command):
    path = weeks((1, "a", 5 * 10**7, 5 * 10**9), (1, "b", 50_004_000, 5 * 10**9))
    for more in [], ["--block", "week"]:
        advice = json.loads(command("next", path, *COUNTS, *more, "--batch", "1%", "--json")[1])
        assert [arm["pulls"] for arm in advice["arms"]] == [5 * 10**9] * 2
        assert not advice["stop"]
        assert [arm["estimate"] for arm in advice["arms"]] == pytest.approx([0.01, 0.0100008])
        assert min(advice["allocation"].values()) > 0
        assert 10**11 < advice["more_pulls"] < 10**13


def test_a_random_split_over_a_swinging_level_gets_only_a_note(weeks):
    random = np.random.default_rng(0)
    for _ in range(10):
        rows = [(28, "a", 1, 3)]
        for day, users in enumerate(random.multinomial(20_000, [0.25] * 4, 28)):
            rates = (0.6 if day % 7 < 5 else 0.4) + np.array([0, 0, 0, 0.02])
            rows += zip([day] * 4, "abcd", random.binomial(users, rates), users, strict=True)
        experiment = bre.load_experiment(weeks(*rows), arm="v", successes="won", trials="users")
        assert experiment.ask().stop
        assert "nth row" in experiment.about.notes[-1]


def test_rows_that_are_sorted_by_size_do_not_hide_the_paradox(weeks, command):
    rows = [(1, "old", 16_000, 80_000), (2, "new", 4800, 80_000)]
    rows += [(2, "old", 1000, 20_000), (1, "new", 4400, 20_000)]
    assert "GO ON" in command("next", weeks(*rows), *COUNTS)[1]


def test_a_block_has_every_survivor():
    assert bre.Experiment(3, blocks=True).ask(1).allocation == {0: 1, 1: 1, 2: 1}
