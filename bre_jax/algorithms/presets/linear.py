"""The baselines for linear models."""

from typing import Any

from bre_jax import checks
from bre_jax.algorithms import selections, tracking
from bre_jax.algorithms.bayesgap import BayesGap
from bre_jax.algorithms.dueling import Dueling
from bre_jax.algorithms.gap import Gap
from bre_jax.algorithms.presets.shared import (
    ALGORITHMS,
    Preset,
    common_fields,
    judge,
    named,
    width_for,
)
from bre_jax.algorithms.rage import Rage
from bre_jax.algorithms.xy_static import AllPairs, FixedDesignGap
from bre_jax.errors import InputError

RULES = {"greedy": selections.variance_reduction, "ratio": selections.allocation_ratio}

_GAP_OPTIONS = """

`width` ("determinant" unless the threshold is heuristic) and `norm_bound` are those of `Gap`.
"""


def _gap(width: str | None, threshold: str | None, norm_bound: Any) -> Gap:
    if width is not None and threshold is not None:
        raise InputError("give width or threshold, not both")
    return Gap(width_for(threshold) if width is None else width, norm_bound)


def _lingape(name: str, doc: str, pair: str) -> Preset:
    def preset(
        delta: Any = 0.05,
        epsilon: Any = 0.0,
        *,
        budget: Any = None,
        batch: int = 1,
        width: str | None = None,
        rule: str = "greedy",
        norm_bound: Any = None,
        stop: str = "gap",
        threshold: str | None = None,
    ) -> Dueling:
        checks.choice("rule", rule, RULES)
        duel = _gap(width, threshold, norm_bound).replace(pair=pair)
        last = judge(stop, None, gap=duel)
        fields = common_fields(name, delta, epsilon, budget, batch)
        return Dueling(duel, RULES[rule], stop=None if last is duel else last, **fields)

    rules = """`rule` is "greedy" (BRE-G's selection) or "ratio" (BRE-R's)."""
    return named(name, doc + _GAP_OPTIONS + rules, preset)


lingape = _lingape(
    "lingape", "LinGapE: confidence bounds on the gaps, with a frequentist guarantee.", "sum"
)
lingape_1 = _lingape(
    "lingape-1", "LinGapE for top-K, on the swap with the largest ratio of width to gap.", "ratio"
)
lingape_2 = _lingape(
    "lingape-2", "LinGapE for top-K, on the swap with the highest bound: lingape itself.", "sum"
)


def _bayesgap(name: str, doc: str, usual_stop: str | None) -> Preset:
    def preset(
        delta: Any = 0.05,
        epsilon: Any = 0.0,
        *,
        budget: Any = None,
        batch: int = 1,
        width: str | None = None,
        norm_bound: Any = None,
        stop: str | None = usual_stop,
        threshold: str | None = None,
    ) -> Dueling:
        gap = _gap(width, threshold, norm_bound)
        last = None if stop is None else judge(stop, None, gap=gap)
        fields = common_fields(name, delta, epsilon, budget, batch)
        return Dueling(BayesGap(gap.width, gap.norm_bound), selections.wider, stop=last, **fields)

    return named(name, doc + _GAP_OPTIONS, preset)


bayesgap = _bayesgap("bayesgap", "BayesGap: the best arm within a fixed budget.", None)
bayesgap_b = _bayesgap("bayesgap-b", "BayesGap's pulls; stops as BRE does.", "resample")
bayesgap_f = _bayesgap("bayesgap-f", "BayesGap's pulls; stops as LinGapE does.", "gap")


def xy_static(
    delta: Any = 0.05,
    epsilon: Any = 0.0,
    *,
    budget: Any = None,
    batch: int = 1,
    stop: str = "gap",
    threshold: str | None = None,
) -> Dueling:
    """XY-static: tracks the one design that best tells all pairs of arms apart."""
    last = FixedDesignGap(threshold or "proven") if stop == "gap" else judge(stop, threshold)
    fields = common_fields("xy-static", delta, epsilon, budget, batch)
    return Dueling(AllPairs(), tracking.following, stop=last, **fields)


def rage(delta: Any = 0.05, epsilon: Any = 0.0, *, budget: Any = None, batch: int = 1) -> Rage:
    """RAGE: drops arms in phases, each with the design that best tells the survivors apart."""
    return Rage(**common_fields("rage", delta, epsilon, budget, batch))


ALGORITHMS.update({"xy-static": xy_static, "rage": rage})
