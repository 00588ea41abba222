"""The presets `phase-retrieval` and `grokking`."""

from evaluation.studies.hard_directions._registration import register
