"""`benchmarks/presets.py` is too long for CI, so this only keeps its list of presets whole."""

import importlib
from pathlib import Path

from bre_jax.algorithms.presets import ALGORITHMS


def test_every_preset_has_a_family_with_a_baseline(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    families = importlib.import_module("families")
    assert families.FAMILY_AND_LEAD.keys() == ALGORITHMS.keys()
    assert {lead for _, lead in families.FAMILY_AND_LEAD.values()} <= families.BASELINES.keys()
