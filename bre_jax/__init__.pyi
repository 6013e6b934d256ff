# The public names. Editors and type checkers read this list, and so does __init__.py.

from bre_jax.algorithms.dueling import Dueling as Dueling
from bre_jax.algorithms.presets.budgeted import (
    apt as apt,
    knowledge_gradient as knowledge_gradient,
    ocba as ocba,
    sar as sar,
    ucb_e as ucb_e,
)
from bre_jax.algorithms.presets.drawing import (
    blucb as blucb,
    bre_a as bre_a,
    bre_g as bre_g,
    bre_r as bre_r,
    eb_tc as eb_tc,
    t3c as t3c,
    ttts as ttts,
    uniform as uniform,
)
from bre_jax.algorithms.presets.frequentist import (
    find_top_winner as find_top_winner,
    kl_lucb as kl_lucb,
    kl_racing as kl_racing,
    lil_ucb as lil_ucb,
    lucb as lucb,
    lucb_mcts as lucb_mcts,
    m_lucb as m_lucb,
    oracle as oracle,
    paired_ladder as paired_ladder,
    paired_rejects as paired_rejects,
    racing as racing,
    sequential_halving as sequential_halving,
    successive_rejects as successive_rejects,
    track_and_stop as track_and_stop,
    ugape as ugape,
    ugape_mcts as ugape_mcts,
)
from bre_jax.algorithms.presets.games import fws as fws, lingame as lingame
from bre_jax.algorithms.presets.linear import (
    bayesgap as bayesgap,
    bayesgap_b as bayesgap_b,
    bayesgap_f as bayesgap_f,
    lingape as lingape,
    lingape_1 as lingape_1,
    lingape_2 as lingape_2,
    lingifa as lingifa,
    od_linbai as od_linbai,
    rage as rage,
    xy_adaptive as xy_adaptive,
    xy_static as xy_static,
)
from bre_jax.algorithms.presets.top_two import eb_tci as eb_tci, ttei as ttei, ttucb as ttucb
from bre_jax.algorithms.protocol import Algorithm as Algorithm, Request as Request
from bre_jax.algorithms.rounds import Rounds as Rounds
from bre_jax.algorithms.sampling.rule import SamplingRule as SamplingRule
from bre_jax.algorithms.stopping.check import monte_carlo_check as monte_carlo_check
from bre_jax.algorithms.stopping.gap import Gap as Gap
from bre_jax.algorithms.stopping.glrt import Glrt as Glrt
from bre_jax.algorithms.stopping.mixture import Mixture as Mixture
from bre_jax.algorithms.stopping.resample import Resample as Resample
from bre_jax.algorithms.stopping.rule import StoppingRule as StoppingRule, Verdict as Verdict
from bre_jax.base.errors import InputError as InputError
from bre_jax.base.parts import static as static
from bre_jax.bounds.lower import (
    characteristic_time as characteristic_time,
    lower_bound as lower_bound,
    oracle_weights as oracle_weights,
)
from bre_jax.engine.outcomes import Status as Status
from bre_jax.engine.run import run_key as run_key, run_one as run_one
from bre_jax.io.observations import load_experiment as load_experiment
from bre_jax.io.r6a import r6a_problem as r6a_problem
from bre_jax.io.specs import load_algorithm as load_algorithm, load_problem as load_problem
from bre_jax.learn.evidence import (
    log_marginal_likelihood as log_marginal_likelihood,
    posterior_after as posterior_after,
)
from bre_jax.learn.probability import (
    probability_best as probability_best,
    probability_good as probability_good,
)
from bre_jax.learn.rollouts import (
    relaxed_regret as relaxed_regret,
    score_function_regret as score_function_regret,
)
from bre_jax.live.experiment import Experiment as Experiment
from bre_jax.picking.running import pick as pick
from bre_jax.plots.runs import plot_runs as plot_runs
from bre_jax.posteriors.fitted import Variational as Variational
from bre_jax.posteriors.start import initial_posterior as initial_posterior
from bre_jax.problems.constructors import (
    bernoulli_problem as bernoulli_problem,
    gaussian_problem as gaussian_problem,
    independent_problem as independent_problem,
    linear_problem as linear_problem,
    resampled_problem as resampled_problem,
)
from bre_jax.problems.filters import Above as Above, Beats as Beats, Within as Within
from bre_jax.problems.general import general_problem as general_problem
from bre_jax.problems.graphs import shortest_path as shortest_path, spanning_tree as spanning_tree
from bre_jax.problems.half_spaces import HalfSpaceTarget as HalfSpaceTarget
from bre_jax.problems.items import item_problem as item_problem
from bre_jax.problems.problem import Problem as Problem
from bre_jax.problems.targets import Target as Target, TopK as TopK
from bre_jax.problems.trees import maximin as maximin
from bre_jax.simulation.comparison import compare as compare
from bre_jax.simulation.conformance import check_algorithm as check_algorithm
from bre_jax.simulation.results import Results as Results
from bre_jax.simulation.simulate import Interrupted as Interrupted, simulate as simulate
from bre_jax.simulation.target_conformance import check_target as check_target
from bre_jax.simulation.trace import trace_run as trace_run
from bre_jax.sweeps.replay import replay as replay
from bre_jax.sweeps.report import report as report
from bre_jax.sweeps.running import sweep as sweep

__version__: str
