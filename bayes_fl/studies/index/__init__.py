"""The single- and multi-index teacher that all studies share."""

from bayes_fl.studies.index._problem import IndexProblem
