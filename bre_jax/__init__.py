"""Pure exploration in JAX: find the best arm or subset in the fewest noisy trials.

The names here are the public interface. Everything in the submodules may change.
"""

from bre_jax.algorithms.dueling import Dueling
from bre_jax.algorithms.gap import Gap
from bre_jax.algorithms.presets import bre_a, bre_g, bre_r, lingape, uniform
from bre_jax.algorithms.protocol import Algorithm, Request
from bre_jax.algorithms.resample import Resample
from bre_jax.algorithms.stopping import monte_carlo_check
from bre_jax.checks import InputError
from bre_jax.engine.run import Status, run_key, run_one
from bre_jax.io.specs import load_algorithm, load_problem
from bre_jax.parts import static
from bre_jax.posteriors.start import initial_posterior
from bre_jax.problems.constructors import (
    bernoulli_problem,
    gaussian_problem,
    linear_problem,
    resampled_problem,
)
from bre_jax.problems.problem import Problem
from bre_jax.problems.targets import TopK
from bre_jax.simulation.results import Results
from bre_jax.simulation.simulate import Interrupted, simulate

__version__ = "0.1.0"

__all__ = [
    "Algorithm",
    "Dueling",
    "Gap",
    "InputError",
    "Interrupted",
    "Problem",
    "Request",
    "Resample",
    "Results",
    "Status",
    "TopK",
    "bernoulli_problem",
    "bre_a",
    "bre_g",
    "bre_r",
    "gaussian_problem",
    "initial_posterior",
    "linear_problem",
    "lingape",
    "load_algorithm",
    "load_problem",
    "monte_carlo_check",
    "resampled_problem",
    "run_key",
    "run_one",
    "simulate",
    "static",
    "uniform",
]
