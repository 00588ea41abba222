"""Predictions for hard directions, after Montanari and Wang (arXiv:2602.01434)."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.studies.hard_directions._descent import (
        DescentSettings,
        Huber,
        descent_dynamics,
        descent_threshold,
        extrapolate,
        hard_link,
        huber_loss,
        huber_threshold,
    )
    from bayes_fl.studies.hard_directions._spectral import (
        spectral_overlap,
        subspaces,
        weak_recovery_threshold,
    )
    from bayes_fl.studies.hard_directions._state_evolution import (
        REACH,
        denoiser_for,
        resolution,
        state_evolution,
    )
