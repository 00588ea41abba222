"""The one driver of Markov chains. It takes any log density, and knows nothing of networks or teachers."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.mcmc._between import Scatter, pseudo_values, scatter
    from bayes_fl.mcmc._diagnostics import (
        MIN_DRAWS,
        Diagnostics,
        diagnose,
        pooled_worth,
        rank_rhat,
        standard_error,
        trend,
    )
    from bayes_fl.mcmc._loop import Target, log_density
    from bayes_fl.mcmc._options import SAMPLERS, ChainOptions, chain_count, precision_for
    from bayes_fl.mcmc._run import run_chains
    from bayes_fl.mcmc._schedules import BURN_IN, Assessment, InStages, Stage, smallness
    from bayes_fl.mcmc._state import (
        Checkpoint,
        CheckpointError,
        RunState,
        load_checkpoint,
        stored_checkpoint,
    )
    from bayes_fl.mcmc._trace import Trace
    from bayes_fl.mcmc._tuning import Tuning, initial_tuning, length_for
    from bayes_fl.mcmc._verdict import (
        SIGNIFICANT,
        Draws,
        Observables,
        judge,
        sampler_faults,
        saturation,
    )
    from bayes_fl.mcmc._walker import Walker
