"""What must be equal for a run of `sample` to continue a checkpoint."""

from pathlib import Path
from typing import Any

from bayes_fl.mcmc import Checkpoint, CheckpointError, load_checkpoint, stored_checkpoint
from bayes_fl.model import KnownModel
from bayes_fl.posterior._options import Options
from bayes_fl.teacher import Problem, has_white_inputs

_FREE = (
    "budget",
    "rtol",
    "min_ess",
    "max_rhat",
    "pointwise",
)  # a run that resumes may change these
_SHOWN_AS = {
    "fingerprint": "activation",
    "values": "activation",
    "inputs_fingerprint": "input file",
}


def checkpoint_for(
    path: Path, problem: Problem, options: Options, model: KnownModel, wrong: dict[str, Any]
) -> Checkpoint:
    """Refuses a file of another run. `wrong` is what the student's `model` has wrong."""
    if stored := stored_checkpoint(path):
        # Release 0.1 knew only white inputs and the optimal student, and stored neither.
        if "inputs" not in stored.identity and not has_white_inputs(problem):
            raise CheckpointError(f"The checkpoint {path} is of a run with other inputs.")
        if "student" not in stored.identity and wrong:
            raise CheckpointError(f"The checkpoint {path} is of a run with another student.")
        # A key that is left out at its default would otherwise pass for one that is new.
        for name in ("likelihood", "inner"):
            if stored.identity.get(name) != problem.settings().get(name):
                raise CheckpointError(f"The checkpoint {path} is of a run with another {name}.")
    values = problem.model.activation.values
    if "activation" in wrong:
        values += model.activation.values
    identity = {"inputs": problem.inputs} | problem.settings()
    identity |= {name: value for name, value in options.of_run().items() if name not in _FREE}
    checkpoint = Checkpoint(path, identity | {"values": values, "student": wrong}, _SHOWN_AS)
    load_checkpoint(checkpoint)
    return checkpoint
