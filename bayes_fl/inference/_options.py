"""The settings of a run of `infer`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bayes_fl.inference._sampled import POOLED_PROBES, PROBES
from bayes_fl.mcmc import SAMPLERS, ChainOptions, chain_count
from bayes_fl.utils import InputError, checked, choice, known_keys, positive, whole

_NAMES = ["sampler", "chains", "min_ess", "max_rhat", "budget", "dtype", "max_draws", "seed"]
FREE = ("budget", "min_ess", "max_rhat")  # a run that resumes may change these


@dataclass(frozen=True, kw_only=True)
class Options(ChainOptions):
    """`infer` documents the fields that it takes."""

    sampler: str = checked(choice, SAMPLERS, default="hmc")
    chains: int = checked(chain_count, default=4)
    rtol: float | None = (
        None  # a log likelihood has no natural zero, so the ESS alone sets the precision
    )
    min_ess: float = checked(positive, default=100.0)
    keep_weights: bool = True
    max_draws: int = checked(whole, 100, default=500)
    seed: int = checked(whole, 0, 2**63 - 1, default=0)
    probes: int = POOLED_PROBES  # the rows at which the chains' predictions are compared
    tries_float32: bool = False  # and gives way to float64 if the noise proves too small for it

    def __post_init__(self) -> None:
        super().__post_init__()
        # Thinning leaves as few as half of max_draws, and an estimate of the ESS scatters.
        if self.min_ess > self.chains * self.max_draws / 4:
            needed = int(4 * self.min_ess / self.chains + 0.999)
            raise InputError(
                f"An ESS of {self.min_ess:g} needs max_draws of at least {needed:,}, or more chains."
            )

    @property
    def stops_early(self) -> bool:
        """Whether the run may end once more draws would not change its verdict. A tightened criterion forbids it."""
        return self.min_ess <= Options.min_ess and self.max_rhat >= Options.max_rhat

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _NAMES}


def checked_options(given: dict[str, Any], stored: Mapping[str, Any] | None = None) -> Options:
    """Return the options, where one that is None has its default, or its value in a checkpoint's `stored` identity."""
    named = {
        name: value
        for name, value in known_keys("option", given, _NAMES).items()
        if value is not None
    }
    if stored is None:
        return Options(**named)
    kept = {name: stored[name] for name in ("chains", "dtype") if name in stored}
    probes = (
        POOLED_PROBES if stored.get("pooled") else PROBES
    )  # its draws hold the predictions at so many rows
    return Options(**kept | named, probes=probes)
