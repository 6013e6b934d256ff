"""Sampling rules: what to pull."""
