"""Perceptrons from other libraries and from files, and a file that other libraries can load."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.trained._files import read_tensors
    from bayes_fl.trained._perceptrons import load_perceptron, save_perceptron
