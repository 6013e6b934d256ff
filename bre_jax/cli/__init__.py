"""The `bre-jax` command: a file for each subcommand."""
