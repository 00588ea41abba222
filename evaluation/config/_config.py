"""A config's schema, and loading one from a preset, a file or a dict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from bayes_fl.utils import InputError, choice, known_keys, read_text, unknown, whole
from evaluation.config._sizes import overridden, problem_keys
from evaluation.config._toml import parse_toml, require_shallow
from evaluation.registry import registry

MAX_CELLS = 100_000
OPTIMA = ("auto", "theory", "tap", "sampled", "benchmark")
_MAX_BYTES = 10**7

Source = str | Path | Mapping[str, Any]


def seed_list(given: object) -> list[int]:
    if not isinstance(given, list):
        return list(range(whole("seeds", given, 1, MAX_CELLS)))
    if not given:
        raise InputError("seeds is an empty list.")
    return [whole("Each seed", seed, 0) for seed in given]


class Config(BaseModel):
    """Under `problem` and in each of `methods`, a list makes a grid."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    title: str = "bayes-fl run"
    description: str = ""
    seeds: list[int] = [0]
    figures: list[str] = ["error", "ratio", "overlaps", "effective-width", "error-split"]
    optimum: str = "auto"
    problem: dict[str, Any]
    methods: list[dict[str, Any]] = Field(min_length=1)

    @field_validator("seeds", mode="before")
    @classmethod
    def _seeds(cls, given: object) -> list[int]:
        return seed_list(given)

    @field_validator("optimum", mode="before")
    @classmethod
    def _optimum(cls, given: str | None) -> str:
        return choice("optimum", given or "auto", OPTIMA)

    @field_validator("figures")
    @classmethod
    def _figures(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(choice("figure", name, registry().figures) for name in names))


def presets() -> dict[str, str]:
    """Each preset's TOML text, by name."""
    return {name: file.read_text("utf-8") for name, file in sorted(registry().presets.items())}


def _names_preset(source: Source) -> bool:
    """A name without a suffix or a folder is a preset's, unless there is a file of that name."""
    return not (
        isinstance(source, Mapping)
        or (path := Path(source)).suffix
        or len(path.parts) > 1
        or path.is_file()
    )


def load_config(source: Source, scale: str | None = None) -> Config:
    if isinstance(source, Mapping):
        return build_config(source, scale)
    path = Path(source)
    if _names_preset(source):
        return build_config(parse_toml(presets()[choice("preset", source, presets())]), scale)
    if (path / "run.json").exists():
        raise InputError(
            f"{path} is a run's folder. To resume it, give its preset or config again, with --out {path}."
        )
    text = read_text("config", path, _MAX_BYTES)
    try:
        return build_config(
            parse_toml(text, list(Config.model_fields)), scale, path.expanduser().parent
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def build_config(raw: Mapping[str, Any], scale: str | None = None, folder: Path = Path()) -> Config:
    """Files of readouts and of inputs are found relative to `folder`."""
    require_shallow(raw)
    settings = _section(raw, [*Config.model_fields, "scale"])
    scales = {
        str(name).lower(): values
        for name, values in _table("scale", settings.pop("scale", {})).items()
    }
    if scale is not None and scale.lower() != "default":
        chosen = scales[choice("scale", scale, ["default", *scales])]
        changes = _section(_table("scale", chosen), list(Config.model_fields))
        settings |= changes | {
            "problem": overridden(settings.get("problem", {}), changes.get("problem", {}))
        }
    if isinstance(settings.get("methods"), dict):  # [methods] for [[methods]]
        settings["methods"] = [settings["methods"]]
    if "problem" in settings:
        settings["problem"] = _anchored(settings["problem"], folder)
    if isinstance(settings.get("methods"), list):
        settings["methods"] = [_with_own_problem(method, folder) for method in settings["methods"]]
    try:
        return Config(**settings)
    except ValidationError as error:
        first = error.errors()[0]
        if "error" in first.get("ctx", {}):
            raise InputError(str(first["ctx"]["error"])) from None
        place = " ".join(
            f"no. {part + 1}" if isinstance(part, int) else part for part in first["loc"]
        )
        raise InputError(
            f"The config lacks {place}."
            if first["type"] == "missing"
            else f"{place}: {first['msg']}."
        ) from None


def _section(raw: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
    for key in raw:
        if str(key).lower() in problem_keys():
            raise InputError(f"{key} belongs under [problem].")
    settings = known_keys("config key", raw, known)
    if "problem" in settings:
        problem = _table("problem", settings["problem"])
        for key in problem:
            if str(key).lower() in ("seed", "seeds"):
                raise InputError(
                    "Seeds go above [problem], as a count or a list: seeds = 4 or seeds = [7]."
                )
            if str(key).lower() in ("alpha", "gamma", "delta"):
                raise InputError(
                    f"Papers use {key} for different ratios. {unknown('size', key, problem_keys())}"
                )
        settings["problem"] = known_keys("problem key", problem, problem_keys())
    return settings


def _with_own_problem(method: Any, folder: Path) -> Any:
    if not isinstance(method, Mapping):
        return method
    return {
        key: _anchored(_section({key: value}, ["problem"])["problem"], folder)
        if str(key).lower() == "problem"
        else value
        for key, value in method.items()
    }


def _anchored(problem: dict[str, Any], folder: Path) -> dict[str, Any]:
    return {
        key: _anchor(value, folder) if key in ("readout", "inputs") else value
        for key, value in problem.items()
    }


def _table(name: str, value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table, as in [{name}], not {value!r}.")
    return value


def _anchor(law: Any, folder: Path) -> Any:
    if isinstance(law, list):
        return [_anchor(item, folder) for item in law]
    kind, _, path = (part.strip() for part in str(law).partition(":"))
    if kind.lower() in ("file", "spectrum") and not path.startswith("~"):
        return f"{kind.lower()}:{folder / path}"
    return law
