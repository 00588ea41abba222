"""All that the harness asks of a method and of a family of problems, and the list of them.

Our own folders and users' packages enter the list alike: through a function `register(registry)`.
"""

import inspect
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from bayes_fl.theory import Theory
from bayes_fl.utils import InputError, import_object

_GROUP = "bayes_fl"
_BUILT_IN = (
    "evaluation.methods",
    "evaluation.report",
    "evaluation.suite",
    "evaluation.studies.index",
    "evaluation.studies.hard_directions",
    "evaluation.studies.learning_rate",
    "evaluation.studies.giant_step",
    "evaluation.studies.beyond_kernels",
)

Settings = dict[str, Any]


class Cost(NamedTuple):
    seconds: float  # on one core, to within a factor of about 3
    memory: float = 0.0  # bytes at the peak


class Method(Protocol):
    """Something that turns a problem and some settings into a row of the table.

    Attributes:
        name: What a config calls it.
        path: Its code, as `package.module:name`.
        predicts: Whether its row has an error, so that `bayes-fl fit` takes it.
        learns: Whether it sees nothing of the teacher but X and y, so that the benchmark takes it.
        dtype: That in which it usually computes. None if that is unknown, as is then the device.
        on_device: Whether it runs on JAX's device, and not always on the CPU.
        revision: Raised whenever the same settings come to give another result.
    """

    name: str
    path: str
    predicts: bool
    learns: bool = False
    dtype: str | None
    on_device: bool
    revision: int = 1

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """Return the settings that it takes, by name."""

    def resolve(self, given: Settings, problem: Any) -> Settings:
        """Return the settings as JSON values that no longer depend on the problem.

        Raise `InputError` if they cannot work.
        """

    def cost(self, problem: Settings, settings: Settings) -> Cost:
        """Return the rough cost of `compute`, given what the problem's `settings()` returns."""

    def samples_optimum(self, settings: Settings) -> bool:
        """Return whether its error, once converged, is the instance's sampled optimum."""
        return False

    def is_online(self, settings: Settings) -> bool:
        """Return whether it makes one pass and holds no data set, as then its optimum should."""
        return False

    def code(self) -> str:
        """Return a hash of the file of a user's class, for the cell's key. Ours have none."""
        return ""

    def compute(
        self, problem: Any, settings: Settings, checkpoint: Path | None, progress: bool
    ) -> dict[str, Any]:
        """Return the row's values as JSON, and under `posterior` the bytes of a file to store."""


@dataclass(frozen=True)
class ProblemFamily:
    """A kind of problem. Subclass it to give the family a theory or scores of its own.

    Args:
        problem: A frozen dataclass, whose fields are the config's keys and include `d`, `n`,
            `noise_var` and `seed`. It has `k`, `draw()`, which returns (teacher, X, y), and
            `settings()`, which returns its fields and k as JSON values.
        marker: The field that no other family has. A config chooses the family by giving it.
    """

    problem: Any
    marker: str

    @property
    def keys(self) -> list[str]:
        """The names that a config's `[problem]` takes."""
        return [field.name for field in fields(self.problem) if field.name != "seed"]

    def build(self, settings: Settings) -> Any:
        """Return the problem with these settings. Those that are no fields of it are ignored."""
        given = {name: settings[name] for name in (*self.keys, "seed") if name in settings}
        return self.problem(**given)

    def known(self, problem: Any) -> Settings:
        """Return what an estimator may be told, under the names of its settings.

        It must not reveal the teacher's rows.
        """
        return {"noise_var": problem.noise_var}

    def function_values(self, problem: Any) -> str:
        """Return a hash of the values of any function of the user's that the problem holds."""
        return ""

    def theory(self, problem: Any) -> Theory | None:
        """Return the problem's theory, if it has one."""
        return None

    def optimum_methods(self, problem: Any) -> list[str]:
        """Return the methods that can measure an instance's optimum, the quickest first.

        For the optimum `auto`, each runs only where those before it have not converged.
        """
        return []

    def score_estimator(self, estimator: Any, teacher: Any, problem: Any) -> dict[str, Any]:
        """Return an estimator's columns beyond those of `evaluation.score`."""
        return {}

    def score_posterior(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Return a sampler's columns beyond those of its posterior's summary."""
        return {}


class SolvedInstance(Protocol):
    """An instance whose optimum has been computed and stored, as the benchmark's are."""

    @property
    def reference(self) -> dict[str, Any]:
        """The optimum's `error` and `error_interval`, and what they are `conditional_on`."""

    def draw(self) -> object:
        """Return its data. Raise `InputError` if the optimum was computed for others."""


InstanceFinder = Callable[[Settings], SolvedInstance | None]


class Registry:
    """Everything that a config can name. Code that is given by its path loads when it is used."""

    def __init__(self) -> None:
        self.methods: dict[str, Method] = {}
        self.families: dict[str, ProblemFamily] = {}
        self.figures: dict[str, str] = {}
        self.presets: dict[str, Traversable] = {}
        self.scores: list[str] = []
        self.modules: set[str] = set()  # those whose `register` has run
        self._finders: list[InstanceFinder] = []

    def add_method(self, method: Method) -> None:
        _add("method", self.methods, method.name, method)

    def add_family(self, family: ProblemFamily) -> None:
        _add("problem family", self.families, family.marker, family)

    def add_figure(self, name: str, path: str) -> None:
        """Add the function at `path`, which makes a `Drawing` of a run's results, or None."""
        _add("figure", self.figures, name, path)

    def add_presets(self, package: str) -> None:
        """Add every TOML file in the package's folder."""
        for file in files(package).iterdir():
            if file.name.endswith(".toml"):
                _add("preset", self.presets, file.name.removesuffix(".toml"), file)

    def add_scores(self, path: str) -> None:
        """Add the function at `path`, from (fitted estimator, teacher, problem) to more columns."""
        self.scores.append(path)

    def add_solved_instances(self, finder: InstanceFinder) -> None:
        """Add a function from a problem's settings to its solved instance, or to None."""
        self._finders.append(finder)

    def solved_instance(self, problem: Settings) -> SolvedInstance | None:
        """Return the instance with these settings, if its optimum is stored."""
        found = (finder(problem) for finder in self._finders)
        return next(filter(None, found), None)


def _add(what: str, table: dict[str, Any], name: str, value: Any) -> None:
    if not re.fullmatch(r"[a-z0-9_-]+", name):
        raise InputError(
            f"The name of a {what} has only lower-case letters, digits, - and _, unlike {name!r}."
        )
    if name.replace("_", "-") in (other.replace("_", "-") for other in table):
        raise InputError(f"The {what} {name!r} is already registered.")
    table[name] = value


@cache
def registry() -> Registry:
    """Return the registry, filled by our own folders and then by the installed plugins."""
    found = Registry()
    ours = [EntryPoint(name, f"{name}:register", _GROUP) for name in _BUILT_IN]
    for entry in (*ours, *entry_points(group=_GROUP)):
        try:
            import_object("plugin", entry.value)(found)
            found.modules.add(entry.module)
        except Exception as error:  # one broken package must not take the rest with it
            warnings.warn(
                f"The bayes-fl plugin {entry.name!r} failed: {type(error).__name__}: {error}",
                stacklevel=2,
            )
    return found


def family_of(keys: Iterable[str]) -> ProblemFamily:
    """Return the family that these settings mark. The first one registered needs no mark."""
    default, *others = registry().families.values()
    return next((family for family in others if family.marker in keys), default)
