"""The law of a label, given the network's output f. A new one is a subclass of `Likelihood`."""

from bayes_fl.likelihood._base import Likelihood, Loss, Misfit
from bayes_fl.likelihood._gaussian import GAUSSIAN
from bayes_fl.likelihood._names import (
    LIKELIHOODS,
    LikelihoodLike,
    canonical_likelihood,
    get_likelihood,
    is_built_in_likelihood,
)
from bayes_fl.likelihood._noise import CLASS_NOISE, AddedNoise, TwoClasses
from bayes_fl.likelihood._softmax import Softmax
from bayes_fl.likelihood._varying import NOISE_GAIN, VaryingNoise
