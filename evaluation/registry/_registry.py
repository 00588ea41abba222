"""The registry, which our own folders and users' packages enter alike: through a function `register(registry)`."""

import re
import warnings
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from bayes_fl.utils import InputError, import_object
from evaluation.registry._protocols import Method, ProblemFamily

_GROUP = "bayes_fl"
_BUILT_IN = (
    "evaluation.methods",
    "evaluation.report",
    "evaluation.studies.index",
    "evaluation.studies.hard_directions",
    "evaluation.studies.learning_rate",
    "evaluation.studies.giant_step",
    "evaluation.studies.beyond_kernels",
)


class Registry:
    """Code is named by `package.module:name`, and loaded only when it is used."""

    def __init__(self) -> None:
        self.methods: dict[str, Method] = {}
        self.families: dict[str, ProblemFamily] = {}
        self.figures: dict[str, str] = {}
        self.presets: dict[str, Traversable] = {}
        self.scores: list[str] = []
        self.modules: set[str] = set()  # those whose `register` has run

    def add_method(self, method: Method) -> None:
        _add("method", self.methods, method.name, method)

    def add_family(self, family: ProblemFamily) -> None:
        _add("problem family", self.families, family.marker, family)

    def add_figure(self, name: str, path: str) -> None:
        """`path` names a function from a run's results to a `Drawing`, or to None if it has nothing to show."""
        _add("figure", self.figures, name, path)

    def add_presets(self, package: str) -> None:
        """Every TOML file in the package's folder."""
        for file in files(package).iterdir():
            if file.name.endswith(".toml"):
                _add("preset", self.presets, file.name.removesuffix(".toml"), file)

    def add_scores(self, path: str) -> None:
        """`path` names a function from (fitted estimator, teacher, problem) to more of the row's values."""
        self.scores.append(path)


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
    found = Registry()
    for entry in (
        *(EntryPoint(name, f"{name}:register", _GROUP) for name in _BUILT_IN),
        *entry_points(group=_GROUP),
    ):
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
    """The family that these settings mark. The first one registered needs no mark."""
    default, *others = registry().families.values()
    return next((family for family in others if family.marker in keys), default)
