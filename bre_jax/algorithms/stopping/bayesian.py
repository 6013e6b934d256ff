"""What the stopping rules that trust a posterior share."""

from typing import Any

from jax import Array

from bre_jax.algorithms.rule import Look
from bre_jax.algorithms.stopping.rule import StoppingRule
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems import assumptions
from bre_jax.problems.assumptions import Assumption
from bre_jax.problems.model import Model


class Bayesian(StoppingRule):
    """Its error rate is an average over the prior, so without a proper one it promises nothing."""

    def reads(self, look: Look) -> tuple[str, ...]:
        return ("posterior",)

    def owed(self, look: Look) -> Array | None:
        return look.posterior.owed

    def guarantee(self, delta: Any) -> str:
        return "bayesian"

    def assumes(self, look: Look) -> list[Assumption]:
        return trusting(look.model, look.posterior)


def trusting(model: Model, posterior: Posterior) -> list[Assumption]:
    """What it takes for this posterior's probabilities to be true."""
    is_gaussian = posterior.likelihood == "gaussian"
    return [
        assumptions.INDEPENDENT,
        assumptions.GAUSSIAN if is_gaussian else assumptions.family(posterior.likelihood),
        *assumptions.of_features(model),
        Assumption("there is a proper prior", lambda problem: posterior.owed is None),
        Assumption("the truth is drawn from that prior, so the error rate is an average over it"),
        Assumption("the posterior is exact", lambda problem: posterior.is_exact),
    ]
