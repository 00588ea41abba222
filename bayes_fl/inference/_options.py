"""The settings of a run of `infer`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bayes_fl.inference._sampled import POOLED_PROBES, PROBES
from bayes_fl.mcmc import SAMPLERS, ChainOptions
from bayes_fl.utils import InputError, checked, choice, known_keys, positive, whole

_NAMES = ["sampler", "chains", "min_ess", "max_rhat", "budget", "dtype", "max_draws", "seed"]
FREE = ("budget", "min_ess", "max_rhat")  # a run that resumes may change these
_POOLED_CHAINS = 4


@dataclass(frozen=True, kw_only=True)
class Options(ChainOptions):
    """`infer` documents the fields that it takes."""

    sampler: str = checked(choice, SAMPLERS, default="hmc")
    rtol: float | None = None  # a log likelihood has no natural zero, so the ESS alone sets the precision
    min_ess: float = checked(positive, default=100.0)
    keep_weights: bool = True
    max_draws: int = checked(whole, 100, default=500)
    seed: int = checked(whole, 0, 2**63 - 1, default=0)
    pooled: bool = False  # several chains, from two searches, whose predictions are compared at many rows
    stops_early: bool = False  # when more draws would not change the verdict
    tries_float32: bool = False  # and gives way to float64 if the noise proves too small for it

    def __post_init__(self) -> None:
        super().__post_init__()
        # Thinning leaves as few as half of max_draws, and an estimate of the ESS scatters.
        if self.min_ess > self.chains * self.max_draws / 4:
            needed = int(4 * self.min_ess / self.chains + 0.999)
            raise InputError(f"An ESS of {self.min_ess:g} needs max_draws of at least {needed:,}, or more chains.")

    @property
    def probes(self) -> int:
        return POOLED_PROBES if self.pooled else PROBES

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _NAMES}


def checked_options(given: dict[str, Any], stored: Mapping[str, Any] | None = None) -> Options:
    """Whoever asks for two chains, an ESS or an R-hat gets a run that those criteria alone end.

    `stored` is the identity of a checkpoint, whose run keeps the rules under which it began.
    """
    named = known_keys("option", given, _NAMES)
    is_classical = named.get("chains") == 2 or "min_ess" in named or "max_rhat" in named
    defaults: dict[str, Any]
    if stored is None:
        pooled = not is_classical
        defaults = {"chains": _POOLED_CHAINS} if pooled else {}
    else:
        pooled = bool(stored.get("pooled"))
        defaults = {name: stored[name] for name in ("chains", "dtype") if name in stored}
    return Options(**defaults | named, pooled=pooled, stops_early=pooled and not is_classical)
