"""GAMP and gradient descent on the first layer."""

from baselines.studies.hard_directions._gamp import GAMP
from baselines.studies.hard_directions._gradient_descent import GradientDescent
