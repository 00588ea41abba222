"""What every baseline shares."""

from baselines.base._estimator import Baseline, DivergenceError, mean_label
from baselines.base._scales import Scales, input_scale, unit_scales
from bayes_fl.model import refit
