"""One giant step."""

from baselines.studies.giant_step._giant_step import GiantStep
