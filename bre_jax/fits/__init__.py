"""Fits to real observations, in NumPy, and whether they hold."""
