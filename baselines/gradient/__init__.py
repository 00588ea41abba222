"""Training by gradient descent: the one loop, Adam, SGD and any Optax optimiser."""

from baselines.gradient._adam_sgd import SGD, Adam
from baselines.gradient._epochs import descend
from baselines.gradient._optax import Optax
