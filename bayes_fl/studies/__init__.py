"""Predictions for single- and multi-index teachers. None of them needs data."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.studies.beyond_kernels import (
        kernel_floor as kernel_floor,
        population_dynamics as population_dynamics,
    )
    from bayes_fl.studies.giant_step import (
        giant_step_limits as giant_step_limits,
        spike_count as spike_count,
        spike_threshold as spike_threshold,
    )
    from bayes_fl.studies.hard_directions import (
        descent_dynamics as descent_dynamics,
        descent_threshold as descent_threshold,
        spectral_overlap as spectral_overlap,
        state_evolution as state_evolution,
        subspaces as subspaces,
        weak_recovery_threshold as weak_recovery_threshold,
    )
    from bayes_fl.studies.learning_rate import (
        link_exponents as link_exponents,
        predict_online as predict_online,
    )
