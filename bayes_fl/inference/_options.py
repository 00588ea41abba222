"""The settings of a run of `infer`."""

from dataclasses import dataclass
from typing import Any

from bayes_fl.mcmc import SAMPLERS, ChainOptions
from bayes_fl.utils import InputError, checked, choice, known_keys, positive, whole

_NAMES = ["sampler", "chains", "min_ess", "max_rhat", "budget", "dtype", "max_draws", "seed"]
FREE = ("budget", "min_ess", "max_rhat")  # a run that resumes may change these


@dataclass(frozen=True, kw_only=True)
class Options(ChainOptions):
    """`infer` documents the fields that it takes."""

    sampler: str = checked(choice, SAMPLERS, default="hmc")
    rtol: float | None = None  # a log likelihood has no natural zero, so the ESS alone sets the precision
    min_ess: float = checked(positive, default=100.0)
    keep_weights: bool = True
    max_draws: int = checked(whole, 100, default=500)
    seed: int = checked(whole, 0, 2**63 - 1, default=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        # Thinning leaves as few as half of max_draws, and an estimate of the ESS scatters.
        if self.min_ess > self.chains * self.max_draws / 4:
            needed = int(4 * self.min_ess / self.chains + 0.999)
            raise InputError(f"An ESS of {self.min_ess:g} needs max_draws of at least {needed:,}, or more chains.")

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _NAMES}


def checked_options(given: dict[str, Any]) -> Options:
    return Options(**known_keys("option", given, _NAMES))
