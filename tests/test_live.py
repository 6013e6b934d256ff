"""`Experiment` against SciPy's tests and intervals."""

import json

import jax
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import bre_jax as bre
from bre_jax.algorithms.misfit import f_tail
from bre_jax.fits import misfit
from tests.statistics import Z, assert_rate_under

slow = pytest.mark.slow
RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(10, 1, 300), RANDOM.normal(10.5, 3, 200)


def told(*rewards, **options):
    experiment = bre.Experiment(["a", "b", "c"][: len(rewards)], **options)
    for name, own in zip(experiment.arms, rewards, strict=True):
        if len(own):
            experiment.tell(name, own)
    return experiment


def counted(*pairs, **options):
    experiment = bre.Experiment(len(pairs), "bernoulli", **options)
    for arm, (wins, trials) in enumerate(pairs):
        experiment.tell(arm, [1, 0], [wins, trials - wins])
    return experiment


def test_counts_stop_by_the_g_test():
    advice = counted((100, 1000), (200, 1000)).ask()
    assert (advice.stop, advice.recommend, advice.guarantee) == (True, [1], "frequentist")
    g = stats.chi2_contingency([[100, 900], [200, 800]], False, "log-likelihood").statistic
    found = advice.summary()
    assert found["evidence"] == pytest.approx(g / 2, rel=1e-4)
    assert np.log(1 / 0.05) < found["threshold"] < np.log(2 * 2000 / 0.05) - 4  # the GLRT's
    exact = stats.binomtest(100, 1000).proportion_ci()
    assert advice.arms[0]["interval"] == pytest.approx([exact.low, exact.high])

    close = counted((10, 100), (11, 100)).ask()
    wanted = integrate.quad(lambda p: stats.beta.pdf(p, 12, 90) * stats.beta.cdf(p, 11, 91), 0, 1)[
        0
    ]
    assert not close.stop
    assert close.probability_good == pytest.approx(wanted, abs=Z * 0.5 / 200)


def test_an_estimated_noise_gives_welchs_test():
    advice, welch = told(A, B).ask(), stats.ttest_ind(A, B, equal_var=False)
    plain = welch.df / 2 * np.log1p(welch.statistic**2 / welch.df)
    assert 0.99 * plain < advice.summary()["evidence"] < plain
    assert advice.guarantee == "measured"
    assert advice.arms[1]["interval"] == pytest.approx(
        stats.ttest_1samp(B, 0).confidence_interval()
    )


def test_a_few_rewards_give_students_probability():
    a, b = np.array([0.0, 1, 3]), np.array([2.0, 4, 5, 3])
    ours, theirs = (stats.t(len(x) - 1, x.mean(), stats.sem(x)) for x in (b, a))
    wanted = integrate.quad(lambda x: ours.pdf(x) * theirs.cdf(x), -np.inf, np.inf)[0]
    assert told(a, b).ask().probability_good == pytest.approx(wanted, abs=Z * 0.5 / 200)


def test_a_known_noise_gives_the_z_test_and_neymans_shares():
    advice = told(A, B, noise=[1, 3], epsilon=0.1).ask(50_000)
    z = (B.mean() - A.mean() + 0.1) / np.sqrt(1 / 300 + 9 / 200)
    assert advice.summary()["evidence"] == pytest.approx(z**2 / 2)
    assert advice.allocation.total() == 50_000
    assert (advice.allocation["b"] + 200) / 50_500 == pytest.approx(3 / 4, abs=1 / 256)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([], []),
        ([1], [1000]),
        ([3, 3], [4, 4]),
        ([3, 3, 3], [4] * 1000),
        ([5] * 500, [5] * 500),
        ([0] * 12, [0] * 1900 + [100] * 100),  # revenue: twelve zeros are no surprise
    ],
)
def test_rewards_that_are_alike_by_chance_stop_nothing(a, b):
    advice = told(a, b).ask(4)
    assert not advice.stop
    assert advice.allocation.total() == 4
    assert np.isfinite(advice.summary()["evidence"])
    assert "GO ON" in repr(advice)


def test_rewards_that_never_vary_stop_in_the_end():
    enough = int(np.ceil(200 * np.log(2 / 0.05)))
    assert 0.995**enough < 0.05 / 2
    early = told([3] * 20, [4] * enough).ask(5)
    assert (early.stop, early.allocation) == (False, {"a": 5})
    assert early.more_pulls == round(enough - 20, -1)
    assert not told([3] * (enough - 1), [4] * enough).ask().stop
    assert told([3] * enough, [4] * enough).ask().stop
    assert told([3] * 20, [4] * 20, noise=0.1).ask().stop


def test_an_arm_that_is_mostly_one_value_is_waited_for():
    steady = [0] * 300 + [20] * 300
    for sales, stops in [([], False), ([1] * 7, False), (range(1, 8), False), ([1] * 8, True)]:
        found = told([0] * 200 + list(sales), steady).ask().summary()
        assert (found["stop"], found["waiting_for"]) == (stops, [] if stops else ["a"])
        assert (found["arms"][0]["interval"] is not None) == stops


@pytest.mark.parametrize("minimize", [False, True])
def test_a_stop_names_an_unseen_reward_that_would_overturn_it(minimize):
    advice = told(A, A + 1, minimize=minimize).ask()
    unseen = advice.summary()["overturned_by"]
    assert (advice.stop, unseen["arm"]) == (True, "a")
    assert (1 - unseen["rate"]) ** len(A) == pytest.approx(0.05)
    mean = (1 - unseen["rate"]) * A.mean() + unseen["rate"] * unseen["reward"]
    assert mean == pytest.approx(A.mean() + 1)
    assert "--range rules that out" in repr(advice)


def test_a_range_gives_a_proof_that_adapts_to_the_variance():
    calm, wild = ([0.4, 0.6] * 100, [0.5, 0.7] * 100), ([0, 1] * 100, [0, 0, 1, 1, 1] * 40)
    advice = told(*calm, range=(0, 1)).ask()
    assert (advice.stop, advice.guarantee) == (True, "frequentist")
    assert advice.summary()["overturned_by"] is None
    assert "every reward lies within the given range" in advice.assumes
    assert not told(*wild, range=(0, 1)).ask().stop
    assert not told(*calm, range=(0, 100)).ask().stop  # which leaves room for unseen rewards
    with pytest.raises(bre.InputError, match="in the range, from 0 to 1"):
        told([0.5], [1.5], range=(0, 1))


def test_round_off_is_a_tie():
    for options in ({}, {"noise": 1e-30}):
        experiment = told([], [], **options)
        experiment.tell("a", 0.3, 10**5)
        experiment.tell("b", 0.1 + 0.2, 10**5)
        advice = experiment.ask()
        assert (advice.stop, advice.summary()["evidence"], advice.more_pulls) == (False, 0, None)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.parametrize("given", [{}, {"noise": [1, 3]}, {"range": (-5, 25)}])
def test_the_unit_changes_nothing(given, unit):
    plain = told(A, B, **given).ask(100)
    scaled = {name: unit * np.array(value) for name, value in given.items()}
    other = told(unit * A, unit * B, **scaled).ask(100)
    assert (other.allocation, other.more_pulls) == (plain.allocation, plain.more_pulls)
    for key in ("evidence", "threshold"):
        assert other.summary()[key] == pytest.approx(plain.summary()[key], rel=1e-5)
    assert np.divide(other.lead["a"], unit) == pytest.approx(plain.lead["a"], rel=1e-4)


@pytest.mark.parametrize("given", [{}, {"noise": [1, 3]}, {"range": (-5, 25)}])
def test_the_forecast_is_what_a_stop_takes_if_the_estimates_hold(given):
    experiment, more = told(A[:100], B[:100], **given), 0
    foreseen = experiment.ask().more_pulls
    while not (advice := experiment.ask(2 * (foreseen // 100))).stop:
        for arm, pulls in advice.allocation.items():
            seen = {"a": A, "b": B}[arm][:100]
            steps = np.resize([1, -1], pulls) * (np.arange(pulls) < pulls - pulls % 2)
            experiment.tell(arm, seen.mean() + seen.std() * steps)
            more += pulls
    assert more == pytest.approx(foreseen, rel=0.12)  # its two digits and steps, and ours
    assert advice.more_pulls == 0


def test_the_leads_interval_ends_where_a_stop_would_begin():
    """With two arms there are two ends, so each has half of δ."""
    low, high = told(A, B, noise=[1, 3]).ask().lead["a"]
    gap, error = B.mean() - A.mean(), np.sqrt(1 / 300 + 9 / 200)
    assert (low + high) / 2 == pytest.approx(gap)
    assert 1.96 < (high - gap) / error < 4
    for step, stops in [(1e-3, True), (-1e-3, False)]:
        assert told(A, B - low + step, noise=[1, 3], delta=0.025).ask().stop == stops


def test_the_lead_of_rates_holds_zero_where_a_few_trials_say_little():
    assert counted((2, 39), (0, 4454)).ask().lead[1][0] < 0.001
    low, high = counted((100, 1000), (200, 1000)).ask().lead[0]
    half = 1.96 * np.sqrt(0.1 * 0.9 / 1000 + 0.2 * 0.8 / 1000)
    assert 0.1 - 2 * half < low < 0.1 - half < 0.1 + half < high < 0.1 + 2 * half


def test_the_pulls_go_to_the_rival_that_blocks_the_stop():
    noise = (A[:20] - A[:20].mean()) / A[:20].std()
    advice = told(10 + noise, 12 + noise, 1000 + 300 * noise[:3], minimize=True).ask(3)
    assert (advice.stop, advice.recommend, advice.allocation) == (False, ["a"], {"c": 3})


def test_units_order_and_sign_change_nothing():
    plain = told(A, B).ask(100)
    piecemeal = bre.Experiment(["a", "b"], minimize=True)
    for name, rewards in ("b", B), ("a", A):
        for part in np.array_split(rewards[::-1], 7):
            piecemeal.tell(name, 1e7 - part * 1e3)
    other = piecemeal.ask(100)
    assert (other.recommend, other.allocation) == (plain.recommend, plain.allocation)
    assert other.summary()["evidence"] == pytest.approx(plain.summary()["evidence"])
    assert other.arms[0]["estimate"] == pytest.approx(1e7 - 1e3 * A.mean())


def test_pulls_under_way_are_not_asked_for_again():
    experiment = told([], [])
    assert experiment.ask(4).allocation == {"a": 2, "b": 2}
    experiment.begin("a", 2)
    assert experiment.ask(2).allocation == {"b": 2}
    experiment.tell("a", 1.0)
    assert [experiment.ask().arms[0][key] for key in ("pulls", "pending")] == [1, 1]
    assert experiment.ask().recommend == ["a"]


def test_a_cancelled_pull_is_as_if_never_begun():
    experiment = told(A, A + 0.1)
    before = experiment.ask(50).summary()
    experiment.begin("a", 30)
    assert experiment.ask(50).summary() != before
    with pytest.raises(bre.InputError, match="cannot cancel 31 of arm 'a', which has 30"):
        experiment.cancel("a", 31)
    experiment.cancel("a", 30)
    assert experiment.ask(50).summary() == before


def test_a_tie_does_not_starve_an_arm_whose_start_was_unlucky():
    advice = told(A, A, [-20, -20.1]).ask(100)
    assert advice.allocation["c"] + 2 == np.ceil(np.sqrt(602 / 3) / 2)


def test_a_linear_model_agrees_with_least_squares():
    features = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1], [1, 2, 2], [1, 1, 1.0]])
    experiment, arms = bre.Experiment(5, features=features), np.arange(400) % 3
    experiment.tell(0, 0.0, 0)
    assert len(experiment.ask(3).allocation) == 3  # one for each unknown
    rewards = np.random.default_rng(0).normal(features[arms] @ [5, 1, 2])
    for arm, reward in zip(arms, rewards, strict=True):
        experiment.tell(arm, reward)
    advice = experiment.ask()

    theta, (squares,), *_ = np.linalg.lstsq(features[arms], rewards)
    covariance = squares / 397 * np.linalg.inv(features[arms].T @ features[arms])
    half = stats.t.ppf(0.975, 397) * np.sqrt(features[3] @ covariance @ features[3])
    assert advice.arms[3]["interval"] == pytest.approx(features[3] @ theta + [-half, half], 1e-5)
    leads = features[3] - features[[0, 1, 2, 4]]
    t = (leads @ theta / np.sqrt(np.diag(leads @ covariance @ leads.T))).min()
    plain = 397 / 2 * np.log1p(t**2 / 397)
    assert advice.recommend == [3]
    assert 0.8 * plain < advice.summary()["evidence"] < plain


LINE = np.vander(np.arange(8), 2)


@pytest.mark.parametrize(
    ("means", "times"), [([1, 2, 3, 4, 5, 12, 5, 6], 5), ([*range(6), 7.5, 5.5], 1)]
)
def test_a_misfit_that_matters_sets_the_model_aside_and_warns_once(means, times):
    experiment = bre.Experiment(np.arange(8), features=LINE, noise=0.05)
    for arm in range(2):
        experiment.tell(arm, means[arm], times)
    assert experiment.ask().summary()["model"] == "untested"
    assert "never been put to the test" in repr(experiment.ask())
    for arm in range(2, 5):
        experiment.tell(arm, means[arm], times)
    assert experiment.ask().summary()["model"] == "tested"
    for arm in range(5, 8):
        experiment.tell(arm, means[arm], times)
    line = stats.linregress(np.arange(8), means)
    with pytest.warns(UserWarning, match=f"R² is {line.rvalue**2:.2f}"):
        experiment.ask()
    found = json.loads(json.dumps(experiment.ask().summary()))
    assert (found["stop"], found["recommend"]) == (True, [np.argmax(means)])
    assert (found["guarantee"], found["model"]) == ("frequentist", "set aside")
    assert "the means follow the features' model" not in found["assumes"]


def test_a_misfit_that_cannot_change_the_answer_is_let_be():
    experiment = bre.Experiment(np.arange(8), features=LINE, noise=0.05)
    for arm in range(8):
        experiment.tell(arm, arm + 0.1 * (-1) ** arm, 50)
    found = experiment.ask().summary()  # a warning would be an error here
    assert (found["stop"], found["recommend"], found["model"]) == (True, [7], "tested")


@pytest.mark.filterwarnings("ignore:.*fits poorly")
def test_following_the_advice_does_not_erase_a_misfit():
    random, means = np.random.default_rng(0), [0, 8, 12, 13, 10, 9, 8, 7]
    for seed in range(10):
        experiment = bre.Experiment(np.arange(8), features=LINE, noise=0.5, seed=seed)
        while not (advice := experiment.ask(4)).stop:
            for arm, pulls in advice.allocation.items():
                experiment.tell(arm, random.normal(means[arm], 0.5, pulls))
        assert advice.recommend == [3]


@pytest.mark.guard
def test_a_logistic_fit_does_not_stop_on_an_arm_that_its_counts_rule_out():
    wins = [200, 1200, 4000, 8400, 8000]
    with pytest.warns(UserWarning, match="explains 9.% of the deviance"):
        advice = counted(*((n, 10_000) for n in wins), features=LINE[:5]).ask()
    assert (advice.stop, advice.recommend, advice.guarantee) == (True, [3], "frequentist")


def test_successes_alone_are_no_misfit_without_an_intercept():
    assert misfit.logistic(np.array([[-1.0], [1], [2]]), np.ones(3), np.full(3, 8)) == ""


def test_driving_it_finds_the_best_arm():
    random, means, pulls = np.random.default_rng(0), {"a": 0, "b": 1.5}, []
    for seed in range(10):
        experiment = bre.Experiment(list(means), seed=seed)
        while not (advice := experiment.ask()).stop:
            for arm in advice.allocation.elements():
                experiment.tell(arm, random.normal(means[arm]))
        assert advice.recommend == ["b"]
        pulls.append(sum(arm["pulls"] for arm in advice.arms))
    assert np.mean(pulls) < 2 * 7 * 8 / 1.5**2  # twice the threshold times T*


@slow
@pytest.mark.parametrize(
    ("problem", "knows_noise"),
    [
        (bre.gaussian_problem([1, 0.7, 0.7, 0.2, 0], [2, 0.5, 1, 1, 3], k=1), False),
        (bre.gaussian_problem([1, 0.9, 0.4, 0], k=2), False),
        (bre.resampled_problem([[3, 4], [3, 3, 3, 4], [1, 5, 3]]), False),
        (bre.resampled_problem([[0] * 9 + [10], [0] * 19 + [10]]), False),
        (bre.linear_problem([[1, 0], [0, 1], [0.9, 0.3]], [2, 0]), False),
        (bre.linear_problem([[1, 0], [0, 1], [0.9, 0.3]], [2, 0]), True),
        (bre.bernoulli_problem([0.3, 0.2, 0.1]), True),
        (bre.linear_problem([[1, 0], [1, 1], [1, 2]], [-1, 0.4], family="logistic"), True),
    ],
)
def test_errors_stay_under_delta(problem, knows_noise):
    advice = bre.load_algorithm("next" if knows_noise else "next:noise=estimated")
    results = bre.simulate(problem, advice, 500, max_pulls=100_000)
    print(results)
    assert (results.status == "stopped").all()
    assert_rate_under(~results.correct, 0.05)


@slow
def test_a_logistic_fit_agrees_with_scipy():
    doses, wins = np.array([0, 1, 2, 3.0]), np.array([100, 160, 270, 0])
    features = np.stack([np.ones(4), doses], axis=1)
    advice = counted(*zip(wins, [1000, 1000, 1000, 0], strict=True), features=features).ask(10)

    def loss(theta):
        return -stats.binom.logpmf(wins[:3], 1000, special.expit(features[:3] @ theta)).sum()

    wanted = special.expit(features @ optimize.minimize(loss, [0, 0]).x)
    assert [arm["estimate"] for arm in advice.arms] == pytest.approx(wanted, rel=1e-3)
    assert (advice.stop, advice.recommend, advice.allocation.total()) == (True, [3], 10)


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda: bre.Experiment(["a", "a"]), "two arms are called 'a'"),
        (lambda: bre.Experiment("ab"), "arms must be a whole number"),
        (lambda: bre.Experiment(2, k=2), "more than 2 arms"),
        (lambda: bre.Experiment(10_001), "10,000"),
        (lambda: bre.Experiment(2, noise=0), "noise must be positive"),
        (lambda: bre.Experiment(3, features=np.eye(2)), "2 rows"),
        (lambda: told([], []).tell("A", 1), "unknown arm 'A'"),
        (lambda: told([], []).tell("a", np.nan), "finite"),
        (lambda: told([], []).tell("a", [1, 2], [1]), "2 rewards, but 1 times"),
        (lambda: told([], []).tell("a", 1, 10**12 + 1), "pulls in all"),
        (lambda: told([], []).ask(0), "batch"),
        (lambda: bre.Experiment(2, "bernoulli").tell(0, 0.5), "0 or 1"),
    ],
)
def test_bad_input(act, cause):
    with pytest.raises(bre.InputError, match=cause):
        act()
    assert not jax.config.jax_enable_x64


def test_a_well_measured_loser_takes_no_pulls_from_the_rival_that_blocks():
    advice = counted((4000, 200_000), (50, 1000), (40, 1000)).ask(10_000)
    assert advice.allocation[2] > 4000
    assert advice.more_pulls < 50_000


def test_a_model_is_tested_before_a_stop_when_sigma_is_estimated():
    random, means = np.random.default_rng(1), [10, 20, 30, 40, 50, 60, 70, 80, 90, 84]
    for _ in range(5):
        experiment = bre.Experiment(10, features=np.vander(np.arange(10), 2))
        with pytest.warns(UserWarning, match="fits poorly"):  # noqa: PT031
            while not (advice := experiment.ask()).stop:
                [arm] = advice.allocation
                experiment.tell(arm, random.normal(means[arm]))
        assert advice.recommend == [8]


def test_rewards_that_contradict_the_given_noise_void_the_guarantee():
    with pytest.warns(UserWarning, match=f"{B.std(ddof=1):.3g} times the noise"):
        advice = told(A, B, noise=1).ask()
    assert (advice.guarantee, len(advice.summary()["unmet"])) == ("none", 1)
    assert "proven" not in repr(advice)
    assert told(A, B, noise=[1, 3]).ask().guarantee == "frequentist"


def test_the_lead_of_two_is_as_unsure_as_the_less_known():
    low, high = told(A, B[:5] + 20, A - 1, noise=[1, 30, 1], k=2).ask().lead["c"]
    assert low < -10
    assert 1 < high < 1.5


def test_constant_arms_have_no_interval_and_equal_ones_no_probability():
    assert told([1] * 800, [0] * 800).ask().lead == {"b": None}
    assert told([0], [0], epsilon=1).ask().probability_good is None
    assert told(A + 1e9, B + 1e9).ask().probability_good > 0.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("freedom", [5, 30, 10**6, np.inf])
def test_the_tail_of_f_is_scipys(freedom, dtype):
    degrees, chances = (
        x.ravel() for x in np.meshgrid([1, 2, 8, 600, 9999], [0.2, 0.05, 1e-3, 1e-7])
    )
    ratios = stats.f.isf(chances, degrees, min(freedom, 1e10))
    found = f_tail(ratios.astype(dtype), degrees.astype(dtype), freedom)
    np.testing.assert_allclose(found, chances, rtol=5e-3)
