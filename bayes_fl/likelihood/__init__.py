"""The law of a label, given the network's output f. A new one is a subclass in a file of its own, and a name."""

from bayes_fl.likelihood._base import Likelihood, Loss, Misfit
from bayes_fl.likelihood._classes import CLASS_NOISE, TwoClasses
from bayes_fl.likelihood._gaussian import GAUSSIAN
from bayes_fl.likelihood._names import LIKELIHOODS, canonical_likelihood, get_likelihood
