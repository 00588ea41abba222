"""The preset `giant-step`."""

from evaluation.studies.giant_step._registration import register
