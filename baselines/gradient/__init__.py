"""Training by gradient descent: the one loop, Adam and SGD."""

from baselines.gradient._adam_sgd import SGD, Adam
from baselines.gradient._full_batch import descend
