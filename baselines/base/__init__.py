"""What every baseline shares."""

from baselines.base._estimator import Baseline, DivergenceError
from baselines.base._scales import Scales, input_scale, unit_scales
from bayes_fl.model import refit
