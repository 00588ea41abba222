"""The posterior of a `KnownModel`: its density, the starts, what is observed, and the result."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.posterior._density import PosteriorTarget, make_target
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
    from bayes_fl.posterior._sample import new_start, sample, sample_instance
    from bayes_fl.posterior._starts import Start, start_rows
    from bayes_fl.posterior._student import STUDENT
    from bayes_fl.posterior._two_sided_start import beside_blind
    from bayes_fl.posterior._whitening import whitening
