"""Predictions for hard directions, after Montanari and Wang (arXiv:2602.01434)."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.studies.hard_directions._denoiser import REACH, candidates, resolution
    from bayes_fl.studies.hard_directions._descent_settings import (
        DescentSettings,
        Huber,
        huber_loss,
        huber_threshold,
    )
    from bayes_fl.studies.hard_directions._descent_threshold import descent_threshold, extrapolate
    from bayes_fl.studies.hard_directions._dmft import descent_dynamics, hard_link
    from bayes_fl.studies.hard_directions._spectrum import spectral_overlap
    from bayes_fl.studies.hard_directions._state_evolution import state_evolution
    from bayes_fl.studies.hard_directions._subspaces import subspaces, weak_recovery_threshold
