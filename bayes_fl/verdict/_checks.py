"""Every code that a finding may have. Users' programs test these codes, so one is never renamed."""

from typing import NamedTuple


class Check(NamedTuple):
    """What a code stands for.

    Attributes:
        meaning: What the check found, without any one run's numbers.
        advice: Names the setting to change.
        reassurance: Why a doubt with this code needs no action. It is empty if the doubt does.
    """

    meaning: str
    advice: str
    reassurance: str = ""


_LONGER = "Raise `budget`."
_SAMPLE = "Sample the posterior instead, with the method `mclmc`."
_NARROWER = "lower `rtol` to under 0.01, and raise `budget` if that runs out."
_IN_THE_INTERVAL = f"The error's interval allows for that. If you want a narrower one, {_NARROWER}"

CHECKS = {
    # Any run of chains.
    "divergences": Check(
        "Trajectories diverged after the warm-up.",
        "Leave `step_size` unset, or use `dtype` float64.",
    ),
    "step_collapsed": Check("The step size has collapsed.", "Use `dtype` float64."),
    "energy_error": Check(
        "MCLMC's step is so large that it may be biased.",
        "Leave `step_size` unset, or use the sampler `hmc`, which has no such bias.",
    ),
    "too_short": Check("The chains are too short to be judged.", _LONGER),
    "frozen": Check("A chain does not move.", "Leave `step_size` unset, or use `dtype` float64."),
    "rhat": Check("The chains differ by more than each of them varies.", _LONGER),
    "ess": Check("The chains hold too few independent draws.", _LONGER),
    "standard_error": Check(
        "The Monte Carlo error is larger than the run aimed for.", _LONGER, _IN_THE_INTERVAL
    ),
    "drift": Check("The result is still changing.", _LONGER),
    "tree_depth": Check(
        "NUTS was slowed by its largest tree depth.",
        "Use the sampler `hmc` if the run is too slow.",
        "That costs time, and does not bias the result. The sampler `hmc` may be faster.",
    ),
    "budget": Check("The run spent its whole budget.", _LONGER),
    "fixed_step": Check("The step size was fixed.", "Leave `step_size` unset."),
    "float32": Check("The noise may be too small for float32.", "Use `dtype` float64."),
    # The posterior of a teacher's instance.
    "sides_apart": Check("Chains from the teacher and from TAP's states disagree widely.", _LONGER),
    "unsettled": Check(
        "Chains that began at the teacher and chains that began elsewhere still differ a little.",
        _NARROWER.capitalize(),
        _IN_THE_INTERVAL,
    ),
    "hard_phase": Check(
        "Chains that never saw the teacher stay above those that did, so no algorithm may reach "
        "the optimum.",
        "Quote `error_bounds` beside the error.",
    ),
    "features_moving": Check("The chains are still gaining or losing features.", _LONGER),
    "flips": Check("The chains hold different features, and nothing weighs them.", _LONGER),
    "states": Check("The chains hold other features than TAP expects.", _LONGER),
    "estimators": Check(
        "The two estimates of the error disagree.", "Raise `budget`, or try another `start`."
    ),
    "state_in_doubt": Check(
        "A feature is on the verge of being learned, so only some of the chains hold it.",
        "Take its probability from the method `tap`.",
        "That is usual, and the error's interval allows for it. Only that feature's overlap is "
        "uncertain, and the method `tap` gives the probability that it is learned.",
    ),
    "overlap_rhat": Check(
        "The chains disagree on a feature's overlap.", "Raise `min_ess` before you quote it."
    ),
    "random_start": Check(
        "Chains from the prior stay in different modes.",
        "Longer chains seldom help. To measure the optimum, leave `start` unset.",
    ),
    "assumed_noise": Check(
        "The labels have no noise, and a small one was assumed, so the optimum may be lower.",
        "For an optimum that no method can beat, give the problem a `noise_var` above 0.",
        "That follows from the problem. For an optimum that no method can beat, give it a "
        "`noise_var` above 0.",
    ),
    "error_vanishes": Check(
        "Labels without noise leave an error too small to resolve, so its upper limit is given.",
        "Compare errors, and not ratios. A sampler with a lower `noise_var` lowers the limit.",
    ),
    # The theory.
    "theory_inputs": Check("The inputs are far from what the theory assumes.", _SAMPLE),
    "theory_unsettled": Check(
        "The theory's iteration did not settle.", "Change n a little, or raise the noise."
    ),
    # TAP.
    "tap_small_d": Check("TAP is an expansion in 1/d, and d is small.", _SAMPLE),
    "tap_unsettled": Check("TAP did not reach a maximum of its free energy.", _SAMPLE),
    "tap_identity": Check("TAP's error is far from what its states expect.", _SAMPLE),
    "tap_tails": Check(
        "The unlearned features are far from the Gaussian noise that TAP takes them for.", _SAMPLE
    ),
    "tap_roughness": Check(
        "The activation is too steep for TAP to weigh its weak features.", _SAMPLE
    ),
    "tap_collective": Check(
        "Too many features are in doubt together for TAP to weigh them.", _SAMPLE
    ),
    "tap_crowding": Check("The learned features are too loose to be independent.", _SAMPLE),
    "tap_uncalibrated": Check("TAP's interval was not calibrated for this problem.", _SAMPLE),
    "tap_chance": Check("Some features are counted only by chance.", "Raise d, or lower k."),
    "tap_phases": Check(
        "The data leave two phases possible.", "Quote the interval, and not the error alone."
    ),
    "tap_caution": Check(
        "TAP, which weighed the chains' states, gave a warning.", "Run `tap` to see it in full."
    ),
    # The measured width.
    "unmeasured": Check("Some marginal features were not measured.", _LONGER),
    "count_error": Check(
        "The count is less precise than was asked for.", "Raise `budget` or `tolerance`."
    ),
    "lag": Check("Dragging a feature up and dragging it down disagree.", "Raise `dwell`."),
    "count_chance": Check("Random rows would hold features by chance.", "Raise d, or lower k."),
    # `infer`.
    "modes": Check(
        "The chains are in different modes.", "Use the predictions, and not the parameters."
    ),
    "pareto": Check(
        "The leave-one-out estimate is unreliable for some rows.",
        "Compare models on held-out rows.",
    ),
    "predictions": Check(
        "The chains do not predict alike.", "Raise `budget`, or try another `seed` or `start`."
    ),
    "stopped_early": Check("The parameters mix too slowly to converge within the budget.", _LONGER),
    "site_rhat": Check(
        "The chains disagree on an array of unknowns.",
        "Quote only what its symmetries leave alone.",
    ),
    "rounding": Check(
        "What varies in some columns is close to their rounding.",
        "Centre them, or give more digits.",
    ),
    "wild_cell": Check(
        "A value lies far from all others in its column.", "If it marks a gap, empty that cell."
    ),
    "loo_terms": Check(
        "The model weighs rows in a way that `elpd_loo` ignores.",
        "Compare models on held-out rows.",
    ),
    "incomplete": Check(
        "A part of the result could not be computed or stored.", "Compute it from `draws`."
    ),
    # The cells of a run.
    "failed": Check(
        "A cell ended with an error.",
        "The same settings will most likely fail again. Mend what the error names, and then run "
        "again, which keeps the finished cells.",
    ),
    "not_converged": Check("A cell failed a check.", "Follow the advice for that check."),
    "pending": Check("A cell has not run yet.", "The command that began the run continues it."),
    "fewer_seeds": Check(
        "A mean is over only some of the finished seeds.", "Compare it only on those seeds."
    ),
    "tuning_edge": Check(
        "Tuning chose the edge of its grid, so the method may do better than it appears to.",
        "Give `tune` a table of values that reaches further, or add `extend = true` to it.",
    ),
    "optima_disagree": Check(
        "Two measurements of one instance's optimum have 90% intervals that do not overlap.",
        "Chance does this to about one pair in 50. If it happens more often, prefer the samplers "
        f"to TAP, {_NARROWER}",
    ),
    "optimum_warning": Check(
        "The optimum that a ratio divides by has a warning.",
        "Follow the advice for that warning, or change `optimum`.",
    ),
    "no_bound": Check(
        "The teacher is no draw from a prior, so the reference bounds nothing.",
        "Read a ratio as a comparison with one Bayesian student. It may be under 1.",
        "A ratio is then a comparison with one Bayesian student, and may be under 1.",
    ),
    "outdated": Check(
        "A result is outdated, since its method has been corrected since it was stored.",
        "Run the config again, which computes it anew and keeps the old file.",
    ),
    "no_optimum": Check(
        "The instance's own optimum is missing, so the ratio is to the theory or is empty.",
        "Follow the advice for the cell that should have given it, or change `optimum`.",
    ),
    "approximate_theory": Check(
        "A ratio divides by a theory that is approximate for this problem, so its interval is "
        "wide.",
        'Set `optimum = "sampled"`.',
    ),
    # A distillation.
    "target_missed": Check(
        "The student's error is above the target.", "Give more rows, or raise `target_error`."
    ),
    "upper_bound": Check(
        "The fewest queries that were tried already suffice.",
        "Quote that number as an upper bound, or lower `target_error` to compare the methods.",
    ),
    "out_of_time": Check(
        "The time ran out before the search for a student had ended.",
        "Run it again to go on, or raise `max_seconds`.",
    ),
}
_UNCODED = Check(
    "Some results have remarks without a code.",
    "Each remark names its check. For chains that fail one, raise `budget`.",
)


def check_of(code: str) -> Check:
    """Return the check of any code. A stored finding may have none, or one of a later release."""
    if not code:
        return _UNCODED
    unknown = Check(
        f"The check {code} is unknown to this version of bayes-fl.",
        "Each remark says what was found.",
    )
    return CHECKS.get(code, unknown)
