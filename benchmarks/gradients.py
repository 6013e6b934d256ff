"""What a gradient costs beside its forward pass, and the memory of a long rollout's.

    python benchmarks/gradients.py

It exits with 1 if a value and gradient take over 5 times the value alone. Both are jitted, and are
timed in turn by CPU time on one core.
"""

import os
import sys
import time

if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import jax.numpy as jnp
import numpy as np

import bre_jax as bre

jax.config.update("jax_enable_x64", True)

TARGET = 5
KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
FEATURES, THETA = RANDOM.normal(size=(50, 10)), RANDOM.normal(size=10)
ARMS, REWARDS = RANDOM.integers(50, size=(64, 500)), RANDOM.integers(2, size=(64, 500))
MEANS = RANDOM.uniform(0.1, 0.9, (256, 16))
PROBLEM = bre.gaussian_problem(None, np.linspace(0.25, 2, 16), prior=(0.0, 1.0))
NETWORK = RANDOM.normal(size=(3, 24)), RANDOM.normal(size=24) / 10


def of_records(function, family="gaussian"):
    def total(features):
        problem = bre.linear_problem(features, None, prior=(0.0, 1.0), family=family)
        return jax.vmap(function, (None, 0, 0))(problem, ARMS, REWARDS).sum()

    return total, FEATURES


def variance(*record):
    return bre.posterior_after(*record).variance


def of_arms(function):
    return lambda x: jax.vmap(lambda m: (function(bre.bernoulli_problem(m)) ** 2).sum())(x).sum()


def of_features(function):
    return lambda x: (function(bre.linear_problem(x, THETA)) ** 2).sum()


def chances(factor):
    return (bre.probability_best(MEANS[0], factor @ factor.T, KEY) ** 2).sum()


def policy(params, posterior, rounds_left):
    inputs = jnp.broadcast_arrays(posterior.mean, posterior.variance, 1 / rounds_left)
    return jnp.tanh(jnp.stack(inputs, axis=1) @ params[0]) @ params[1]


def linear_policy(params, posterior, rounds_left):
    return params[0] * posterior.mean + params[1] * posterior.variance


def rollout(regret, rounds, policy=policy):
    return lambda params: regret(PROBLEM, bre.Rounds(policy, params, rounds, 32, sampled=True), KEY)


WORK = {
    "`posterior_after`, 64 records, 50 arms, d = 10": of_records(variance),
    "`log_marginal_likelihood`, the same": of_records(bre.log_marginal_likelihood),
    "The same with logistic rewards": of_records(bre.log_marginal_likelihood, "logistic"),
    "T*, 256 problems of 16 Bernoulli arms": (of_arms(bre.characteristic_time), MEANS),
    "w*, the same": (of_arms(bre.oracle_weights), MEANS),
    "T*, 50 arms, d = 10": (of_features(bre.characteristic_time), FEATURES),
    "w*, the same problem": (of_features(bre.oracle_weights), FEATURES),
    "`probability_best`, 16 arms": (chances, FEATURES[:16]),
    "`relaxed_regret`, a linear policy, 400 rounds": (
        rollout(bre.relaxed_regret, 400, linear_policy),
        np.ones(2),
    ),
    "`relaxed_regret`, a network, 4 rounds": (rollout(bre.relaxed_regret, 4), NETWORK),
    "The same, 400 rounds": (rollout(bre.relaxed_regret, 400), NETWORK),
    "`score_function_regret`, a network, 4 rounds": (
        rollout(bre.score_function_regret, 4),
        NETWORK,
    ),
}


def seconds(programs, argument):
    """The median time of each."""
    times, began = [], time.process_time()
    while len(times) < 3 or time.process_time() - began < 1:
        times.append([])
        for program in programs:
            start = time.process_time()
            jax.block_until_ready(program(argument))
            times[-1].append(time.process_time() - start)
    return np.median(times, axis=0)


def compiled(function, argument):
    return jax.jit(function).lower(argument).compile()


def main():
    print("| Work | Value, ms | Value and gradient, ms | Ratio |\n|---|---|---|---|")
    ratios = []
    for name, (function, argument) in WORK.items():
        programs = [compiled(f, argument) for f in (function, jax.value_and_grad(function))]
        value, both = 1000 * seconds(programs, argument)
        ratios.append(both / value)
        print(f"| {name} | {value:,.1f} | {both:,.1f} | {ratios[-1]:.1f} |", flush=True)
    for rounds in 16, 100, 10_000:
        program = compiled(jax.grad(rollout(bre.relaxed_regret, rounds)), NETWORK)
        size = program.memory_analysis().temp_size_in_bytes / 2**20
        print(f"The gradient of {rounds:,} relaxed rounds takes {size:,.0f} MiB")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
