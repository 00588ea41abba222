"""Scikit-learn regressors that see only X and y."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from baselines.base import DivergenceError as DivergenceError
    from baselines.bayesian import BayesianStudent as BayesianStudent
    from baselines.gradient import SGD as SGD, Adam as Adam, Optax as Optax
    from baselines.moments import GAMPRIE as GAMPRIE, Spectral as Spectral, Tensor as Tensor
    from baselines.recipes import AdamEnsemble as AdamEnsemble, GaussNewton as GaussNewton
    from baselines.ridge import (
        KernelRidge as KernelRidge,
        RandomFeatures as RandomFeatures,
        Ridge as Ridge,
    )
    from baselines.studies.beyond_kernels import (
        HarmonicRidge as HarmonicRidge,
        MeanField as MeanField,
    )
    from baselines.studies.giant_step import GiantStep as GiantStep
    from baselines.studies.hard_directions import GAMP as GAMP, GradientDescent as GradientDescent
    from baselines.studies.learning_rate import SphericalSGD as SphericalSGD
    from baselines.tuning import tune as tune
