"""Finding a network's features from X and y alone. The Bayesian student and `infer` begin here."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.search._evidence import UnitEvidence
    from bayes_fl.search._growth import CHAINS, SETTLING, Growth, average
    from bayes_fl.search._network_chain import MIN_NOISE
