"""Grids of simulations that are kept on disk, and resume."""
