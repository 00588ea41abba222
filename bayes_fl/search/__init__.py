"""Learning a network from X and y alone. The Bayesian student and `infer` begin here."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.search._blind import BlindRun, first_noise, tamed
    from bayes_fl.search._evidence import UnitEvidence
    from bayes_fl.search._gibbs import GRADIENTS_OF_DRAW, GibbsChain, Pace, State
    from bayes_fl.search._growth import CHAINS, PATIENCE, Growth
    from bayes_fl.search._network_chain import MIN_NOISE
    from bayes_fl.search._units import SETTLED, matching, summarise
