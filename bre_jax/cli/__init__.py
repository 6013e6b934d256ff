"""The `bre-jax` command: a file for each subcommand.

A subcommand imports JAX only inside `execute`, so that `--help` answers at once.
"""
