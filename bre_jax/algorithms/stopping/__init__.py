"""Stopping rules: whether the evidence is enough, and what that promises."""
