"""The one driver of Markov chains. It takes any log density, and knows nothing of networks."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from bayes_fl.mcmc._diagnostics import (
        MIN_DRAWS,
        SIGNIFICANT,
        Diagnostics,
        Draws,
        Observables,
        Scatter,
        diagnose,
        judge,
        pooled_worth,
        pseudo_values,
        rank_rhat,
        sampler_faults,
        saturation,
        scatter,
        standard_error,
        trend,
    )
    from bayes_fl.mcmc._kernels import Advanced, Chain, Chunk, OwnKernel, Target, log_density
    from bayes_fl.mcmc._options import RTOL, SAMPLERS, ChainOptions, chain_count, precision_for
    from bayes_fl.mcmc._run import Walker, compile_run, run_chains
    from bayes_fl.mcmc._schedules import (
        BURN_IN,
        AlreadyTuned,
        Assessment,
        InStages,
        Stage,
        WholeBudget,
        smallness,
    )
    from bayes_fl.mcmc._state import (
        Checkpoint,
        CheckpointError,
        RunState,
        Trace,
        load_checkpoint,
        stored_checkpoint,
    )
    from bayes_fl.mcmc._tuning import KINKED, SMOOTH, StepLimits, Tuning, initial_tuning, length_for
    from bayes_fl.mcmc._whitening import Whitening, inverse_roots
