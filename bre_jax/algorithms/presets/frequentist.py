"""Track-and-Stop, and the algorithms of confidence bounds and elimination."""

from collections.abc import Callable
from typing import Any

from bre_jax import checks
from bre_jax.algorithms import tracking as rules
from bre_jax.algorithms.duel import Duel
from bre_jax.algorithms.dueling import Dueling
from bre_jax.algorithms.elimination import Pruning, Racing, Rejects
from bre_jax.algorithms.intervals import Intervals, LilUcb
from bre_jax.algorithms.presets.shared import ALGORITHMS, Preset, common_fields, judge, named
from bre_jax.algorithms.selections import contested


def track_and_stop(
    delta: Any = 0.05,
    epsilon: Any = 0.0,
    *,
    budget: Any = None,
    batch: int = 1,
    tracking: str = "d",
    stop: str = "glrt",
    threshold: str | None = None,
) -> Dueling:
    """Track-and-Stop: follows the oracle weights of its estimates, and is optimal as δ falls.

    `tracking` is "d", for the present weights, or "c", for their running sum.
    """
    selection = rules.behind_or_rare if tracking == "d" else rules.furthest_behind
    fields = common_fields("track-and-stop", delta, epsilon, budget, batch)
    return Dueling(rules.PlugIn(tracking), selection, stop=judge(stop, threshold), **fields)


def oracle(
    delta: Any = 0.05,
    epsilon: Any = 0.0,
    *,
    weights: Any = None,
    budget: Any = None,
    batch: int = 1,
    stop: str = "glrt",
    threshold: str | None = None,
) -> Dueling:
    """A yardstick: follows the true oracle weights, or any others that it is given."""
    if weights is not None:
        weights = checks.real_array("weights", weights, ndim=[1])
        checks.require("weights", weights, *checks.NOT_NEGATIVE)
        checks.require("the sum of weights", weights.sum(), *checks.POSITIVE)
    last, fields = judge(stop, threshold), common_fields("oracle", delta, epsilon, budget, batch)
    return rules.Oracle(rules.Allocation(weights), rules.following, stop=last, **fields)


ALGORITHMS.update({"track-and-stop": track_and_stop, "oracle": oracle})


def _bounding(name: str, doc: str, duel: Intervals, together: int = 1) -> Preset:
    def preset(
        delta: Any = 0.05,
        epsilon: Any = 0.0,
        *,
        budget: Any = None,
        batch: int = 1,
        intervals: str = duel.intervals,
        stop: str | None = None,
        threshold: str | None = None,
    ) -> Dueling:
        pair = duel.replace(intervals=intervals, threshold=threshold or "proven")
        last = None if stop is None else judge(stop, threshold)
        fields = common_fields(name, delta, epsilon, budget, batch)
        return Dueling(pair, contested, stop=last, together=together, **fields)

    return named(name, doc, preset)


lucb = _bounding(
    "lucb",
    "LUCB: pulls both the leader's weakest arm and the strongest outsider.",
    Intervals("hoeffding"),
    together=2,
)
kl_lucb = _bounding("kl-lucb", "LUCB with the family's own intervals.", Intervals(), together=2)
ugape = _bounding(
    "ugape",
    "UGapE: leads with the least regret that its intervals allow, and pulls the wider of two.",
    Intervals("hoeffding", style="ugape"),
)
m_lucb = _bounding(
    "m-lucb", "KL-LUCB on the leaves that stand for a tree's moves.", Intervals(), together=2
)
lucb_mcts = _bounding(
    "lucb-mcts",
    "Passes intervals up a tree, and pulls a leaf of the wider of two moves.",
    Intervals(own_clock=True, style="mcts"),
)
ugape_mcts = _bounding(
    "ugape-mcts", "LUCB-MCTS with UGapE's leader.", Intervals(own_clock=True, style="ugape")
)


def _racing(name: str, doc: str, intervals: str) -> Preset:
    def preset(
        delta: Any = 0.05, epsilon: Any = 0.0, *, batch: int = 1, threshold: str | None = None
    ) -> Dueling:
        duel = Racing(intervals, threshold or "proven")
        return Dueling(duel, rules.following, **common_fields(name, delta, epsilon, None, batch))

    return named(name, doc, preset)


racing = _racing(
    "racing", "Pulls all survivors in rounds, and drops those that are surely beaten.", "hoeffding"
)
kl_racing = _racing("kl-racing", "Racing with the family's own intervals.", "kl")


def _fixed(name: str, doc: str, duel: Duel, selection: Callable[..., Any]) -> Preset:
    def preset(
        delta: Any = 0.05, epsilon: Any = 0.0, *, budget: Any = None, batch: int = 1
    ) -> Dueling:
        return Dueling(duel, selection, **common_fields(name, delta, epsilon, budget, batch))

    return named(name, doc, preset)


lil_ucb = _fixed(
    "lil-ucb",
    "lil'UCB: pulls the highest bound, until one arm has had most of the pulls.",
    LilUcb(),
    contested,
)
successive_rejects = _fixed(
    "successive-rejects",
    "The best arm within a budget, dropping one arm in each phase.",
    Rejects(),
    rules.following,
)
sequential_halving = _fixed(
    "sequential-halving",
    "The best arm within a budget, dropping half of the arms in each phase.",
    Rejects(halving=True),
    rules.following,
)
find_top_winner = _fixed(
    "find-top-winner",
    "FindTopWinner: doubles the precision of all surviving leaves, and prunes the tree.",
    Pruning(),
    rules.following,
)
