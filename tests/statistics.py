"""Comparisons whose tolerances come from standard errors. A true claim fails one in 16,000."""

import numpy as np
from scipy import stats

Z = 4
ALPHA = 2 * stats.norm.sf(Z)


def assert_mean(sample, mean, sd=0.0, runs=1):
    """`sample` has this mean, which may itself be an estimate from `runs` runs."""
    error = np.sqrt(np.var(sample, ddof=1) / len(sample) + sd**2 / runs)
    assert abs(np.mean(sample) - mean) < Z * error, (np.mean(sample), mean, error)


def assert_rate(hits, rate):
    assert stats.binomtest(int(np.sum(hits)), len(hits), rate).pvalue > ALPHA, (np.mean(hits), rate)


def assert_same_rate(hits, rate, runs):
    """`hits` has the rate that was seen in `runs` other runs."""
    ours, theirs = int(np.sum(hits)), round(rate * runs)
    table = [[ours, len(hits) - ours], [theirs, runs - theirs]]
    assert stats.fisher_exact(table).pvalue > ALPHA, table


def assert_rate_under(hits, limit):
    test = stats.binomtest(int(np.sum(hits)), len(hits), limit, alternative="less")
    assert test.pvalue < ALPHA, (np.mean(hits), limit)


def assert_same_distribution(first, second):
    assert stats.ks_2samp(first, second, method="asymp").pvalue > ALPHA
    assert_mean(first, np.mean(second), np.std(second, ddof=1), len(second))


def assert_follows(sample, law):
    """`sample` is from this SciPy distribution, by its mean and by bins, the tails included."""
    tail = 10 / len(sample) * np.array([1, 3, 10])
    edges = np.unique(law.ppf([*tail, *np.linspace(0.04, 0.96, 24), *(1 - tail)]))
    edges = edges[law.sf(edges) * len(sample) >= 5]
    seen = np.bincount(np.searchsorted(edges, sample), minlength=len(edges) + 1)
    expected = len(sample) * np.diff(law.cdf(edges), prepend=0, append=1)
    assert stats.chisquare(seen, expected).pvalue > ALPHA, (seen, expected.round())
    assert_mean(sample, law.mean())


def assert_same_categories(first, second):
    """Two samples of rows, with the rare rows pooled."""
    _, codes = np.unique(np.concatenate([first, second]), axis=0, return_inverse=True)
    codes = np.where(np.bincount(codes)[codes] < 20, -1, codes)
    side = np.arange(len(codes)) < len(first)
    table = stats.contingency.crosstab(side, codes).count
    assert table.shape[1] > 1
    assert stats.chi2_contingency(table).pvalue > ALPHA, table


def assert_same_runs(first, second):
    runs = min(len(first.pulls), len(second.pulls))
    for name in ("arm_pulls", "answer", "status"):
        np.testing.assert_array_equal(getattr(first, name)[:runs], getattr(second, name)[:runs])
