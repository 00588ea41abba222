"""All that the harness asks of a method, and of a family of problems."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from bayes_fl.theory import Theory

Settings = dict[str, Any]


class Cost(NamedTuple):
    seconds: float  # on one core, to within a factor of about 3
    memory: float = 0.0  # bytes at the peak


class Method(Protocol):
    """Something that turns a problem and some settings into a row of the table."""

    name: str
    path: str  # its code, as `package.module:name`
    predicts: bool  # whether its row has an error, so that `bayes-fl fit` takes it
    learns: bool = (
        False  # whether it sees nothing of the teacher but X and y, so that the benchmark takes it
    )
    dtype: str | None  # None if unknown, as is then the device
    on_device: bool  # whether it runs on JAX's device, and not always on the CPU
    revision: int = 1  # raised whenever the same settings come to give another result

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """Its settings."""

    def resolve(self, given: Settings, problem: Any) -> Settings:
        """The settings as JSON values that no longer depend on the problem. Raises `InputError` if they cannot work."""

    def cost(self, d: int, k: int, n: int, settings: Settings) -> Cost: ...

    def samples_optimum(self, settings: Settings) -> bool:
        """Whether its error, once converged, is the instance's sampled optimum."""
        return False

    def is_online(self, settings: Settings) -> bool:
        """Whether it makes one pass and holds no data set, so that its optimum should hold none either."""
        return False

    def code(self) -> str:
        """For a user's class, a hash of its file, which enters the cell's key. Otherwise empty."""
        return ""

    def compute(
        self, problem: Any, settings: Settings, checkpoint: Path | None, progress: bool
    ) -> dict[str, Any]:
        """The row's values as JSON, and under `posterior` the bytes of a file to store with them."""


@dataclass(frozen=True)
class ProblemFamily:
    """A kind of problem. Subclass it to give the family a theory or scores of its own.

    Args:
        problem: A frozen dataclass, whose fields are the config's keys and include `d`, `n`, `noise_var` and `seed`.
            It has `k`, `draw()`, which returns (teacher, X, y), and `settings()`, its fields and k as JSON values.
        marker: The field that no other family has. A config chooses the family by giving it.
    """

    problem: Any
    marker: str

    @property
    def keys(self) -> list[str]:
        return [field.name for field in fields(self.problem) if field.name != "seed"]

    def known(self, problem: Any) -> Settings:
        """What an estimator may be told, under the names of its settings. It must not reveal the teacher's rows."""
        return {"noise_var": problem.noise_var}

    def function_values(self, problem: Any) -> str:
        """A hash of the values of any function of the user's that the problem holds."""
        return ""

    def theory(self, problem: Any) -> Theory | None:
        return None

    def optimum_methods(self, problem: Any) -> list[str]:
        """Return the methods that can measure an instance's optimum, the quickest first.

        For the optimum `auto`, each runs only where those before it have not converged.
        """
        return []

    def score_estimator(self, estimator: Any, teacher: Any, problem: Any) -> dict[str, Any]:
        """Columns beyond those of `evaluation.score`."""
        return {}

    def score_posterior(self, summary: dict[str, Any]) -> dict[str, Any]:
        return {}
