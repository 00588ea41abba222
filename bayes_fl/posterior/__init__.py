"""`sample`: the posterior of a problem's instance, its starts, its estimate and its result."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.posterior._numpyro_model import numpyro_model
    from bayes_fl.posterior._observables import observables_for, stretch_for
    from bayes_fl.posterior._options import (
        BOTH,
        Options,
        as_network,
        resolve_options,
        sampling_memory,
        student_width,
    )
    from bayes_fl.posterior._result import Posterior, error_parts, file_content
    from bayes_fl.posterior._sample import sample, sample_instance
    from bayes_fl.posterior._starts import Start, beside_blind, new_start, planted_draw
    from bayes_fl.posterior._student import STUDENT, student_model
