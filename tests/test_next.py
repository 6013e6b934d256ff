"""`bre-jax next`, on tables as people save them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bre_jax as bre

COUNTS = "--arm variant --successes clicks --trials views"
CLEAN = "design,yield\nNA,1.5\n007,2.25\nNA,1.75\n007,3.5\nNA,\n007,2.5\n"
REWARDS = "--arm design --reward yield"


@pytest.fixture
def ask(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def ask(text, options, candidates=None, raw=False):
        (tmp_path / "t.csv").write_bytes(text.encode())
        if candidates is not None:
            (tmp_path / "c.csv").write_bytes(candidates.encode())
            options += " --candidates c.csv"
        code, out, err = command("next", "t.csv", *options.split(), *["--json"] * (not raw))
        assert raw or code == 0, err
        return (code, out, err) if raw else json.loads(out)

    return ask


def test_counts_say_stop_or_go_on(ask):
    clear = ask("variant,clicks,views\nA,100,1000\nB,200,1000\n", COUNTS)
    assert (clear["stop"], clear["recommend"], clear["guarantee"]) == (True, ["B"], "frequentist")
    close = ask("variant,clicks,views\nA,10,100\nB,11,100\n", f"{COUNTS} --batch 50000")
    assert not close["stop"]
    assert sum(close["allocation"].values()) == 50_000
    least = ask("variant,clicks,views\nA,100,1000\nB,200,1000\n", f"{COUNTS} --minimize")
    assert (least["recommend"], least["arms"][0]["estimate"]) == (["A"], pytest.approx(0.1))
    assert (clear["minimize"], least["minimize"]) == (False, True)


@pytest.mark.parametrize("flag", ["", "--minimize"])
def test_the_heading_says_if_smaller_is_better(ask, flag):
    _, out, _ = ask("variant,clicks,views\nA,1,10\nB,2,10\n", f"{COUNTS} {flag}", raw=True)
    assert ("smaller is better" in out.splitlines()[0]) == bool(flag)


def test_a_log_of_zeros_and_ones_is_the_same_as_its_counts(ask):
    rows = ["A,1"] * 3 + ["A,0"] * 7 + ["B,1"] * 6 + ["B,0"] * 4 + ["B,"] * 5
    log = ask("\n".join(["variant,click", *rows]), "--arm variant --reward click --batch 9")
    assert log == ask("variant,clicks,views\nA,3,10\nB,6,10\nB,,5\n", f"{COUNTS} --batch 9")


def test_votes_are_the_same_as_their_rewards(ask):
    votes = ask("bad,good\n2,1\n1,3\n", "--levels bad=1,good=3")
    rows = "design,yield\n0,1\n0,1\n0,3\n1,1\n1,3\n1,3\n1,3\n"
    assert votes == ask(rows, REWARDS)


def test_the_command_and_python_agree(ask):
    experiment = bre.Experiment(["NA", "007"])
    experiment.tell("NA", [1.5, 1.75])
    experiment.tell("007", [2.25, 3.5, 2.5])
    experiment.begin("NA")
    wanted = experiment.ask(20).summary() | {"problem": "t.csv"}
    assert ask(CLEAN, f"{REWARDS} --batch 20") == wanted
    assert bre.load_experiment("t.csv", arm="design", reward="yield").ask(20).summary() == wanted


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("design,yield", " Design , YIELD "),
        "Trial log, May\n\n" + CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("NA,\n", "NA\n"),
    ],
)
def test_other_spellings_give_the_same_advice(ask, text):
    assert ask(text, REWARDS) == ask(CLEAN, REWARDS)


def test_names_stay_text(ask):
    text = CLEAN.replace("NA", "=1+1").replace("007", "[red]試験$x_\x1b")
    assert list(ask(text, REWARDS)["allocation"]) == ["=1+1", "[red]試験$x_\x1b"]
    code, out, err = ask(text, f"{REWARDS} --plot p.png", raw=True)
    assert (code, "warning" in err) == (0, False)
    assert "\n=1+1 " in out
    assert r"best so far: [red]試験$x_\x1b " in out


def test_candidates_start_an_experiment(ask):
    found = ask("design,yield\n", f"{REWARDS} --batch 4", "Design\nx\ny\nx\n")
    assert (found["allocation"], found["recommend"]) == ({"x": 2, "y": 2}, [])


def test_candidates_with_features_are_matched_by_value(ask):
    rows = [f"{x},{2 * x + e}" for x in (0.5, 1.5) for e in (-0.1, 0, 0.1, 0.05, -0.05) * 4]
    found = ask("\n".join(["x,y", *rows]), "--features x --reward y", "note;X\nold;0,50\nnew;2,5\n")
    assert list(found["allocation"]) == ["0.5", "1.5", "2.5"]
    assert (found["stop"], found["recommend"]) == (True, ["2.5"])
    assert found["arms"][2]["estimate"] == pytest.approx(5, abs=1e-4)

    code, out, err = ask(
        "x,y\n" + "0,0\n1,9\n2,1\n0,1\n1,8\n2,2\n" * 2, "--features x --reward y", raw=True
    )
    assert (code, "number 2 of 3" in err, "judged by its own rewards" in out) == (0, True, True)
    assert "best: 1 " in out


def test_a_noisy_arm_is_not_judged_by_a_calm_ones_noise(ask):
    rows = [f"0.5,{5 + e}" for e in (-0.1, 0.1) * 150] + ["1.5,9.1", "1.5,1.3", "1.5,7.9"]
    found = ask("\n".join(["x,y", *rows]), "--features x --reward y", "x\n2.5\n")
    assert found["evidence"] < 1


def test_it_says_which_arms_it_waits_for(ask):
    _, out, err = ask(CLEAN, REWARDS, "design\nna\n", raw=True)
    assert "GO ON: too little is known of na." in out
    assert "has both 'NA' and 'na'" in err
    assert "has both 'NA' and 'NA.'" in ask(CLEAN, REWARDS, "design\nNA.\n", raw=True)[2]


def test_a_last_row_that_may_be_a_note_gets_a_warning(ask):
    warning = "row 8 holds only 'Exported in May'"
    assert warning in ask(CLEAN + "Exported in May\n", REWARDS, raw=True)[2]
    assert "warning" not in ask(CLEAN + "007,\n", REWARDS, raw=True)[2]
    assert "warning" not in ask(CLEAN + "new,\n", REWARDS, "design\nnew\n", raw=True)[2]


@pytest.mark.parametrize(
    ("rows", "warning"),
    [(",90,2000\n", "row 4 is the sum"), ("By Ann\n2024\nMay\n", "row 4 holds only 'By Ann'")],
)
def test_what_may_be_no_arm_gets_a_warning_without_names(ask, rows, warning):
    text = "variant,clicks,views\nA,30,1000\nB,60,1000\n" + rows
    assert warning in ask(text, "--successes clicks --trials views", raw=True)[2]


def test_a_remark_is_no_total(ask):
    remarks = CLEAN.replace("yield", "yield,note").replace("2.5", "2.5,average")
    assert ask(remarks, REWARDS) == ask(CLEAN, REWARDS)


def test_zeros_alone_are_no_counts(ask):
    log = ask("\n".join(["x,sales", *["1,0", "2,0"] * 20]), "--arm x --reward sales --epsilon 1")
    assert (log["stop"], log["guarantee"], log["waiting_for"]) == (False, "measured", ["1", "2"])


def test_features_may_only_name_arms(ask):
    text, options = "x,clicks,views\n1,0,20\n2,0,20\n", "--successes clicks --trials views"
    named = ask(text, f"--arm x {options}")
    assert named["guarantee"] == "frequentist"
    assert named == ask(text, f"--features x {options} --truth measured")


def test_parquet_gives_the_same_advice(ask):
    wanted = ask(CLEAN, REWARDS) | {"problem": "t.parquet"}
    rewards = [1.5, 2.25, 1.75, 3.5, None, 2.5]
    pd.DataFrame({"design": ["NA", "007"] * 3, "yield": rewards}).to_parquet("t.parquet")
    assert bre.load_experiment("t.parquet", arm="design", reward="yield").ask().summary() == wanted


def test_the_best_two_stop_by_the_gap_to_the_third(ask):
    text = "variant,clicks,views\nA,200,1000\nB,{},1000\nC,201,1000\n"
    clear, close = (ask(text.format(clicks), f"{COUNTS} --k 2") for clicks in (100, 190))
    assert (clear["stop"], clear["recommend"], close["stop"]) == (True, ["A", "C"], False)
    g = stats.chi2_contingency([[100, 900], [200, 800]], False, "log-likelihood").statistic
    assert clear["evidence"] == pytest.approx(g / 2, rel=1e-4)


@pytest.mark.slow
def test_a_logistic_fit_knows_nothing_of_what_it_has_not_seen(ask):
    found = ask("x,y\n1,1\n1,0\n1,0\n", "--features x --reward y", "x\n2\n3\n")
    assert (found["recommend"], found["waiting_for"]) == (["1"], ["2", "3"])
    assert 0 < found["arms"][0]["interval"][0] < found["arms"][0]["interval"][1] < 1


def test_each_group_gets_its_own_advice(ask):
    text = "test,variant,clicks,views\nx,A,100,1000\nx,B,200,1000\ny,A,11,100\ny,B,10,100\n"
    found = ask(text, f"{COUNTS} --each test")
    assert [(x["group"], x["stop"], *x["recommend"]) for x in found] == [
        ("x", True, "B"),
        ("y", False, "A"),
    ]
    assert ask(text, f"{COUNTS} --where test=y") == found[1]


@pytest.mark.parametrize(
    ("text", "options", "candidates", "cause"),
    [
        (CLEAN.replace("NA,\n", "NA,n/a\n"), REWARDS, None, "row 6, column 'yield'"),
        (CLEAN + ",4\n", REWARDS, None, "row 8, column 'design'"),
        (CLEAN + "Total,11.5\n", REWARDS, None, "looks like a total"),
        (CLEAN + "Total,11.5\nBy Ann\nNA,\n", REWARDS, None, "looks like a total"),
        (CLEAN + "Mean,2.3\nBy Ann\n", REWARDS, None, "looks like a total"),
        ("design,yield,\nA,1,5\nB,2,5\n", REWARDS, None, "needs quotes"),
        (CLEAN, "--features design,Yield --reward yield", None, "two meanings"),
        ("design,yield\nA,1\n", REWARDS, None, "--candidates"),
        ("design,yield\n", REWARDS, None, "--candidates"),
        ("x,y\n", "--features x --reward y", None, "--candidates"),
        ("a,x,y\nA,1,1\nB,1,2\n", "--arm a --features x --reward y", None, "the same features"),
        ("variant,clicks,views\nA,412,9500\nB,1.000,12500\n", COUNTS, None, "or thousands"),
        (CLEAN, REWARDS, "name\nA\n", "c.csv: unknown column 'design'"),
        ("x,y\n1,2\n2,3\n3,4\n", "--features x --reward y", "x\n4\nfive\n", "row 3 of c.csv"),
        ("variant,clicks,views\nA,5,4\nB,1,4\n", COUNTS, None, "more than the trials"),
        ("variant,clicks,views\nA,5,\nB,1,4\n", COUNTS, None, "row 2, column 'views'"),
        (CLEAN, f"{REWARDS} --batch 0", None, "batch"),
        (CLEAN, f"{REWARDS} --delta 5", None, "error: delta must be"),
        (CLEAN, f"{REWARDS} --plot p.gif", None, "--plot"),
    ],
)
def test_bad_input_names_its_cause(ask, text, options, candidates, cause):
    code, out, err = ask(text, options, candidates, raw=True)
    assert (code, out) == (2, "")
    assert cause in err


def test_a_poor_fit_gets_a_warning(data):
    with pytest.warns(UserWarning, match=r"R² is 0.35, and its best arm is number 119 of 600"):
        bre.load_problem(data / "crossed_barrel.csv", reward="toughness", features="n,theta,r,t")


@pytest.mark.parametrize("is_counts", [False, True])
def test_noise_alone_is_no_poor_fit_but_a_bend_is(tmp_path, is_counts):
    random, x = np.random.default_rng(0), np.repeat(np.arange(6), 50)

    def load(means):
        y = random.binomial(4, 1 / (1 + np.exp(-means))) if is_counts else random.normal(means)
        (tmp_path / "t.csv").write_text("x,y,n\n" + "".join(map("{},{},4\n".format, x, y)))
        columns = {"successes": "y", "trials": "n"} if is_counts else {"reward": "y"}
        return bre.load_problem(tmp_path / "t.csv", features="x", **columns)

    assert load(0.05 * x).model.arms == 6  # a warning would be an error here
    with pytest.warns(UserWarning, match="fits poorly"):
        load(-0.2 * (x - 2) ** 2)


def test_a_good_r_squared_does_not_excuse_a_wrong_best_arm(tmp_path):
    """The line's two best are right, but in the wrong order."""
    means = [*range(0, 90, 10), 94, 90]
    rows = [f"{x},{mean + e}" for x, mean in enumerate(means) for e in (-1, 0, 1) * 5]
    (path := tmp_path / "t.csv").write_text("\n".join(["x,y", *rows]))
    with pytest.warns(UserWarning, match="R² is 0.99, and its best arm is number 2 of 11"):
        bre.load_problem(path, features="x", reward="y")
    assert bre.load_problem(path, features="x", reward="y", k=5).model.arms == 11
