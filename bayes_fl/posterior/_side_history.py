"""Each side's own error as the chains grow, which a run would otherwise drop as burn-in.

It is kept only to be plotted, and plays no part in the estimate or the verdict.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_fl.mcmc import InStages, RunState
from bayes_fl.posterior._two_sides import Sides, sides_of
from bayes_fl.posterior._weighing import Weighing

SIDES_GROUP = "sides"


@dataclass(frozen=True)
class RecordedStages(InStages):
    """Stages that note both sides' errors whenever the chains have doubled in length.

    A checkpoint does not hold the `history`, so that of a resumed run begins where it resumed.
    """

    weighing: Weighing | None
    history: dict[int, Sides] = field(default_factory=dict)  # by the draws of each chain

    def is_finished(self, state: RunState) -> bool:
        if state.draws >= 2 * max(self.history, default=0):
            self.history[state.draws] = sides_of(self.stage(state).later, self.weighing)
        return super().is_finished(state)

    def groups(self, state: RunState) -> dict[str, Any]:
        """Return the history before the final state, as a group of the posterior's file."""
        import xarray as xr

        lengths = [length for length in self.history if length < state.draws]
        if not lengths:
            return {}
        errors = [[side.mean for side in self.history[length]] for length in lengths]
        ses = [[side.se for side in self.history[length]] for length in lengths]
        variables = {
            "chain_length": ("stage", np.array(lengths)),
            "side_error": (("stage", "side"), np.array(errors)),
            "side_error_se": (("stage", "side"), np.array(ses)),
        }
        return {SIDES_GROUP: xr.Dataset(variables, coords={"side": list(Sides._fields)})}
