"""The settings of a run of chains. Checking them does not load JAX."""

from dataclasses import dataclass

from bayes_fl.utils import InputError, checked, choice, flag, positive, precision, whole

SAMPLERS = ("hmc", "nuts", "mclmc")
RTOL = 0.01
# The smallest noise variance at which float32 has been checked against float64.
_LEAST_SINGLE_NOISE = 1e-4


def precision_for(noise_var: float, power: float) -> str:
    """Return the dtype that resolves this noise beside outputs whose variance is `power`."""
    return "float64" if noise_var < _LEAST_SINGLE_NOISE * max(power, 1.0) else "float32"


def chain_count(what: str, given: object) -> int:
    """Return the number of chains, once it is known to be a usable one."""
    if given == 1:
        raise InputError("chains must be at least 2: the error and R-hat both compare chains.")
    return whole(what, given, 2, 64)


@dataclass(frozen=True, kw_only=True)
class ChainOptions:
    """`bayes_fl.sample` documents each field. With no `budget`, a run lasts until it converges."""

    sampler: str = checked(choice, SAMPLERS, default="hmc")
    chains: int = checked(chain_count, default=2)
    # None leaves the precision to the ESS alone.
    rtol: float | None = checked(positive, default=RTOL)
    # With fewer draws, the standard error is itself too uncertain.
    min_ess: float = checked(positive, default=20.0)
    max_rhat: float = checked(positive, default=1.05)
    budget: int | None = checked(whole, default=None)
    dtype: str = checked(precision, default="float32")
    keep_weights: bool = checked(flag, default=False)
    step_size: float | None = checked(positive, default=None)
    max_draws: int = checked(whole, 100, default=20_000)

    @property
    def asks_for_mixing(self) -> bool:
        """Whether a limit on R-hat or the ESS has been tightened."""
        return self.min_ess > ChainOptions.min_ess or self.max_rhat < ChainOptions.max_rhat

    @property
    def asks_for_precision(self) -> bool:
        """Whether `rtol` has been tightened."""
        return self.rtol is not None and self.rtol < RTOL

    def __post_init__(self) -> None:
        if self.min_ess < ChainOptions.min_ess:
            raise InputError(
                f"min_ess can only be tightened: give 20 or more, not {self.min_ess:g}."
            )
        if not 1 < self.max_rhat <= ChainOptions.max_rhat:
            raise InputError(
                f"max_rhat can only be tightened: give 1 < max_rhat <= 1.05, not {self.max_rhat:g}."
            )
