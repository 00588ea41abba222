"""The one posterior density of a network, its coordinates and its moves. It sees no teacher."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.density._annealing import anneal
    from bayes_fl.density._layer_factors import needed_units
    from bayes_fl.density._posterior import Decoded, NetworkPosterior
    from bayes_fl.density._targets import GaussianPosterior, Targets
