"""What every baseline shares."""

from baselines.base._any_labels import AnyLabels, has_classes, has_many_classes
from baselines.base._estimator import FLOATS, MIN_SAMPLES, Baseline, DivergenceError
from baselines.base._scales import Scales, input_scale, unit_scales
from baselines.base._window import Window
from bayes_fl.model import refit
