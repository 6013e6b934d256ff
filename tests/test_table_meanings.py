"""Wide tables, empty cells, signs, categories and running totals."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bre_jax as bre
from bre_jax.sweeps.cells import load_inputs, make_cell
from bre_jax.sweeps.grid import read_grid

BY_ARM = {"arm": "v", "reward": "y"}
COUNTS = {"arm": "v", "successes": "won", "trials": "of"}
DAYS = [
    f"{v},{rate * day},{1000 * day}" for day in range(1, 9) for v, rate in (("a", 50), ("b", 60))
]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(*lines, name="t.csv"):
    Path(name).write_text("\n".join(lines), "utf-8")
    return name


def means(path, **options):
    problem = bre.load_problem(path, **options)
    values = problem.environment.means.round(9).tolist()
    return list(zip(problem.about.arm_names, values, strict=True))


def advice(path, **options):
    return bre.load_experiment(path, **options).ask().summary()


def test_a_wide_table_has_its_arms_in_the_columns_order():
    wanted = [("b", 3), ("a", 1.5)]
    assert means(table("Scores,", "b,a", ",1", "2,2", "4,"), wide=True) == wanted
    assert means(table("b,q,a", "2,x,1", "4,y,2"), wide=True, item="q") == wanted
    for item in None, "index":
        assert means(table(",b,a,", "0,2,1,", "1,4,2,"), wide=True, item=item) == wanted
    assert means(table(",1", "2,2", "4,"), wide=True, no_header=True) == [("1", 3), ("2", 1.5)]
    assert means(table("b,a", ",1", "2,2", "4,"), wide=True, empty="zero") == [("b", 2), ("a", 1)]
    pd.DataFrame({"b": [None, 2, 4], "a": [1, 2, None]}).to_parquet("t.parquet")
    assert means("t.parquet", wide=True) == wanted


def test_a_wide_table_may_have_groups_and_untried_arms():
    path = table("task,a,new,b", "x,1,,2", "x,3,,", "y,5,6,7")
    first, second = bre.load_experiment(path, wide=True, each="task")
    assert first.arms == second.arms == ("a", "new", "b")
    assert [arm["pulls"] for arm in first.ask().summary()["arms"]] == [2, 0, 1]
    with pytest.raises(bre.InputError, match="group 'x': arm 'new' has no reward"):
        bre.load_problem(path, wide=True, each="task")


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        ("q,a,b x,1,0 y,0,1", {"wide": True}, "column 'q' has text such as 'x'"),
        ("q,a,b 0,1,0 1,0,1 2,1,1", {"wide": True}, "counts the rows.*give --item 'q'"),
        ("a,b,seed 1,0,42 0,1,7", {"wide": True}, "'seed' has an id's name"),
        ("a,b,Mean 1,3,2 0,2,1", {"wide": True}, "'Mean' looks like a total"),
        ("1,0,1 0,1,1", {"wide": True}, "called '1'.*--no-header"),
        ("a,,b 1,5,0", {"wide": True}, "'5' is in a column with no name"),
        ("a,b 1,2 3,4 5,x 7,9", {"wide": True}, "row 4, arm 'b', column 'reward': 'x'"),
        ("a,b $1,€2 $3,€4", {"wide": True}, "'€2' lacks the '\\$'"),
        ("a,b 1,2", {"wide": True, "arm": "a"}, "takes no --arm"),
        ("v,y a,5% a,0.07", BY_ARM, "row 3, column 'y': '0.07' lacks the '%'"),
        ("v,y a,US$5 a,R$7", BY_ARM, "'R\\$7' lacks the 'US\\$'"),
        ("v,y a,$5 a,1$2", BY_ARM, "'1\\$2' is not a finite number"),
        ("v,y a,1 a,", BY_ARM, "is empty; --empty pending, zero or skip"),
        ("v,y a,1 a,2 b,", {**BY_ARM, "empty": "skip"}, "arm 'b' has no reward"),
        ("v,y a,1", {**BY_ARM, "empty": "none"}, "unknown --empty"),
        ("v,y a,1", {**BY_ARM, "categorical": "x"}, "not among --features"),
        ("v,y a,1", {**BY_ARM, "cumulative": True}, "--cumulative is for counts"),
        ("v,won,of a,5%,100", COUNTS, "'5%' is not a count"),
        ("v,won,of a,1,9 a,3,19 a,2,29", {**COUNTS, "cumulative": True}, "row 4.*is less than"),
        ("v,won,of a,1,9 b,,9", {**COUNTS, "cumulative": True, "empty": "skip"}, "'b' has no"),
        ("x,y P,1 ,2 Q,3 ,4", {"features": "x", "reward": "y"}, "may mean the value above"),
    ],
)
def test_what_cannot_be_meant_names_its_cause(lines, options, cause):
    with pytest.raises(bre.InputError, match=cause):
        bre.load_problem(table(*lines.split()), **options)


def test_a_first_column_that_may_be_ids_is_doubted():
    with pytest.warns(UserWarning, match="'q' has distinct whole numbers"):
        bre.load_problem(table("q,a,b", "17,1,0", "4,0,1", "90,1,1"), wide=True)
    assert means(table("a,b", "17,30", "4,20", "90,10"), wide=True) == [("a", 37), ("b", 20)]


@pytest.mark.parametrize(
    ("cells", "sign"),
    [
        (["$1,200.50", "-$0.50", "$ 4", "0"], "$"),
        (["1.200,50 €", "-0,50 €", "4 €", "0 €"], "€"),
        (["1200.5%", "-.5%", "4 %", "0%"], "%"),
    ],
)
def test_one_sign_throughout_is_dropped_with_a_note(cells, sign):
    path = table("v;y", *map("{};{}".format, "aabb", cells))
    assert means(path, **BY_ARM) == [("a", 600), ("b", 2)]
    assert f"the sign {sign!r} is dropped" in bre.load_problem(path, **BY_ARM).about.notes[1]


def test_mostly_empty_rewards_hold_back_a_stop_until_their_meaning_is_given():
    sales = [f"{v},{price + x}" for v, price in (("a", 20), ("b", 30)) for x in np.arange(20) / 19]
    path = table("v,y", *sales, *["a,"] * 5, *["b,"] * 180)
    with pytest.warns(UserWarning, match="20% of 'a', 90% of 'b'.*--empty"):
        assert not advice(path, **BY_ARM)["stop"]
    for empty, best, under_way in ("pending", "b", 180), ("skip", "b", 0), ("zero", "a", 0):
        found = advice(path, empty=empty, **BY_ARM)
        assert (found["stop"], found["recommend"]) == (True, [best])
        assert found["arms"][1]["pending"] == under_way
    assert means(path, empty="zero", **BY_ARM) == [("a", 16.4), ("b", 3.05)]
    assert means(path, empty="pending", **BY_ARM) == [("a", 20.5), ("b", 30.5)]
    assert advice(table("v,y", *sales, *["a,", "b,"] * 15), **BY_ARM)["stop"]
    with pytest.warns(UserWarning, match="many rewards are empty"):
        advice(table("v,y", *["a,", "b,"] * 15, *sales), **BY_ARM)
    with pytest.warns(UserWarning, match="holds only 'By Ann'"):
        means(table("v,y", *sales, "By Ann"), empty="zero", **BY_ARM)


@pytest.mark.parametrize("step", [1, -1])
def test_running_totals_are_not_added_up(step):
    path = table("v,won,of", *DAYS[::step])
    with pytest.warns(UserWarning, match="look like running totals"):
        assert not advice(path, **COUNTS)["stop"]
    assert advice(path, cumulative=False, **COUNTS)["stop"]
    arms = advice(path, cumulative=True, **COUNTS)["arms"][::step]
    assert [arm["pulls"] for arm in arms] == [8000, 8000]
    assert means(path, cumulative=True, **COUNTS)[::step] == [("a", 0.05), ("b", 0.06)]


def test_running_totals_may_gain_successes_after_their_last_trial():
    path = table("v,won,of", "a,1,10", "b,2,10", "b,4,20", "a,3,10")
    assert means(path, cumulative=True, **COUNTS) == [("a", 0.3), ("b", 0.2)]


def test_daily_counts_are_no_running_totals():
    random = np.random.default_rng(0)
    rows = [f"{v},{random.binomial(n, 0.1)},{n}" for n in random.poisson(900, 9) for v in "ab"]
    assert bre.load_problem(table("v,won,of", *rows), **COUNTS).model.arms == 2


def test_numbers_may_be_categories(command):
    rows = [f"{x},{mean + e}" for x, mean in ((1, 5), (2, 9), (3, 6)) for e in (-1, 1)]
    path, options = table("part_id,y", *rows), {"features": "part_id", "reward": "y"}
    assert means(path, categorical="Part ID", **options) == [("1", 5), ("2", 9), ("3", 6)]
    _, out, _ = command("next", path, "--features", "part_id", "--reward", "y", "--json")
    assert "--categorical 'part_id'" in json.loads(out)["doubts"][0]


def test_an_empty_text_feature_is_a_level():
    path = table("base,extra,y", "P,,6", "P,x,4", "Q,,7", "Q,x,5")
    found = means(path, features="base,extra", reward="y", noise=1)
    assert found == [("P, (empty)", 6), ("P, x", 4), ("Q, (empty)", 7), ("Q, x", 5)]


def test_round_off_makes_no_new_arm():
    path = table("x,y", "0.1,1", "0.3,3")
    more = table("x", repr(0.1 + 0.2), "0.3000001", name="c.csv")
    experiment = bre.load_experiment(path, more, features="x", reward="y")
    assert experiment.arms == ("0.1", "0.3", "0.3000001")


def test_a_grid_tells_apart_cells_that_differ_in_these_options():
    table("b,a", ",1", "2,2", "4,", name="w.csv")
    table("x,z,y", "1,1,5", "2,1,9", "3,1,6", "1,2,4", "2,2,9", "3,2,5")
    fitted = {"problem": "t.csv", "features": "x,z", "reward": "y"}
    problems = [
        {"problem": "w.csv", "wide": True, "empty": ["skip", "zero"]},
        fitted | {"categorical": [["x"], ["x", "z"]], "cumulative": False},
    ]
    grid = read_grid({"problems": problems, "algorithms": "uniform"})
    cells = [make_cell(inputs) for inputs in load_inputs(grid.points(), grid.folder)]
    assert len({cell.id for cell in cells}) == 4
    assert [cell.labels["categorical"] for cell in cells] == ["", "", "x", "x,z"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "w,v,o,u\n1,A,1,10\n1,B,1,10\n2,B,2,20\n3,A,9,30\n3,B,9,30",
            "--arm v --successes o --trials u --cumulative --block w",
            "a row in every block",
        ),
        (
            "w,v,o,u\n1,B,1,10\n2,B,2,20\n2,A,2,20",
            "--arm v --successes o --trials u --cumulative --block w",
            "a row in every block",
        ),
        ("w,v,o,u\n1,B,1,10", "--arm v --successes o --trials u --cumulative --item w", "--item"),
        ("A,B\n50,20\n,22\n,\n3,", "--wide --empty zero", "row 4 is wholly empty"),
        ("A 5,90\nB 6,11\nA 5,92", "--no-header --arm 1 --reward 2", "semicolons or tabs"),
        ("A,B,q\n5,4,41\n1,4,30\n5,3,74\n1,4,1\n2,3,9\n2,4,8", "--wide", "'q' has distinct whole"),
        ("A,B\n1.5,2\n1,2.5\n2,1\n4.5,5.5", "--wide", "row 5 is the sum"),
        ("q,A,B\n101,1,0\n102,0,1", "--wide --item q --items 101,102", "a number or a list"),
    ],
)
def test_what_could_be_misread_is_named(tmp_path, command, text, options, message):
    (path := tmp_path / "t.txt").write_text(text)
    _, out, err = command("next", path, *options.split())
    assert message in err
    assert "STOP" not in out


@pytest.mark.parametrize(
    ("text", "options", "estimates"),
    [
        ("A B\n5,0 6,1\n5,2 6,3", {"wide": True}, [5.1, 6.2]),
        (
            "Votes,2024,x,y\nv,1,2,3\nA,1,0,3\nB,3,1,0",
            {"arm": "v", "levels": "1=1,2=2,3=3"},
            [2.5, 1.25],
        ),
        (
            "w,v,o,u\n1,A,0,0\n1,B,9,10\n2,A,1,10\n2,B,11,20",
            {"arm": "v", "successes": "o", "trials": "u", "cumulative": True, "block": "w"},
            [0.45, 0.55],
        ),
    ],
)
def test_what_looks_like_those_is_read(tmp_path, text, options, estimates):
    (path := tmp_path / "t.txt").write_text(text)
    arms = bre.load_experiment(path, **options).ask().arms
    assert [arm["estimate"] for arm in arms] == pytest.approx(estimates)
