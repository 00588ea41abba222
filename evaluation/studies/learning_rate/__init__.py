"""The preset `learning-rate`."""

from evaluation.studies.learning_rate._registration import register
