"""A config's schema, and loading one from a preset, a file or a dict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from bayes_fl.utils import InputError, choice, file_setting, known_keys, read_text, unknown, whole
from evaluation.config._sizes import overridden, problem_keys
from evaluation.config._toml import parse_toml, require_shallow
from evaluation.registry import Settings, registry

MAX_CELLS = 100_000
OPTIMA = ("auto", "theory", "tap", "sampled", "benchmark")
_MAX_BYTES = 10**7
_MAY_NAME_FILES = ("readout", "inputs", "trained", "weights")

Source = str | Path | Mapping[str, Any]


def seed_list(given: object) -> list[int]:
    """Return the seeds that a count or a list stands for."""
    if not isinstance(given, list):
        return list(range(whole("seeds", given, 1, MAX_CELLS)))
    if not given:
        raise InputError("seeds is an empty list.")
    return [whole("Each seed", seed, 0) for seed in given]


class Config(BaseModel):
    """A sweep's settings. Under `problem` and in each of `methods`, a list makes a grid."""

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
    """Return each preset's TOML text, by name."""
    return {name: file.read_text("utf-8") for name, file in sorted(registry().presets.items())}


def load_config(source: Source, scale: str | None = None) -> Config:
    """Return the config of a dict, a file or a preset, with its table `[scale.NAME]` applied.

    A name without a suffix or a folder is a preset's, unless there is a file of that name.
    """
    if isinstance(source, Mapping):
        return build_config(source, scale)
    path = Path(source)
    if not (path.suffix or len(path.parts) > 1 or path.is_file()):
        texts = presets()
        return build_config(parse_toml(texts[choice("preset", source, texts)]), scale)
    if (path / "run.json").exists():
        raise InputError(
            f"{path} is a run's folder. "
            f"To resume it, give its preset or config again, with --out {path}."
        )
    text = read_text("config", path, _MAX_BYTES)
    try:
        raw = parse_toml(text, keys=list(Config.model_fields))
        return build_config(raw, scale, folder=path.expanduser().parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def build_config(raw: Mapping[str, Any], scale: str | None = None, folder: Path = Path()) -> Config:
    """Return the checked config. The files that it names are found relative to `folder`."""
    require_shallow(raw)
    settings = _top_level(raw, [*Config.model_fields, "scale"], folder)
    scales = _table("scale", settings.pop("scale", {}))
    scales = {str(name).lower(): table for name, table in scales.items()}
    if scale is not None and scale.lower() != "default":
        table = _table("scale", scales[choice("scale", scale, ["default", *scales])])
        changes = _top_level(table, list(Config.model_fields), folder)
        changes["problem"] = overridden(settings.get("problem", {}), changes.get("problem", {}))
        settings |= changes

    if isinstance(settings.get("methods"), dict):  # [methods] for [[methods]]
        settings["methods"] = [settings["methods"]]
    if isinstance(settings.get("methods"), list):
        settings["methods"] = [_method_table(method, folder) for method in settings["methods"]]
    try:
        return Config(**settings)
    except ValidationError as error:
        raise InputError(_first_complaint(error)) from None


def _first_complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    if "error" in first.get("ctx", {}):  # one of our own validators raised it
        return str(first["ctx"]["error"])
    place = " ".join(f"no. {part + 1}" if isinstance(part, int) else part for part in first["loc"])
    if first["type"] == "missing":
        return f"The config lacks {place}."
    return f"{place}: {first['msg']}."


def _top_level(raw: Mapping[str, Any], known: list[str], folder: Path) -> Settings:
    """Return a config's or a scale's settings, under the `known` names."""
    for key in raw:
        if str(key).lower() in problem_keys():
            raise InputError(f"{key} belongs under [problem].")
    settings = known_keys("config key", raw, known)
    if "problem" in settings:
        settings["problem"] = _problem_table(settings["problem"], folder)
    return settings


def _method_table(method: Any, folder: Path) -> Any:
    """Return a method's table, in which its own `problem` is read as the config's is."""
    if not isinstance(method, Mapping):
        return method  # which the schema refuses
    return {
        key: _problem_table(value, folder) if str(key).lower() == "problem" else value
        for key, value in method.items()
    }


def _problem_table(raw: object, folder: Path) -> Settings:
    """Return a problem's settings under their proper names, with its files found in `folder`."""
    table = _table("problem", raw)
    for key in table:
        if str(key).lower() in ("seed", "seeds"):
            raise InputError(
                "Seeds go above [problem], as a count or a list: seeds = 4 or seeds = [7]."
            )
        if str(key).lower() in ("alpha", "gamma", "delta"):
            raise InputError(
                f"Papers use {key} for different ratios. {unknown('size', key, problem_keys())}"
            )
    settings = known_keys("problem key", table, problem_keys())
    _require_no_objects(settings)
    return {
        key: _in_folder(value, folder) if key in _MAY_NAME_FILES else value
        for key, value in settings.items()
    }


def _require_no_objects(settings: Settings) -> None:
    """Refuse a teacher or its rows that exist only in this process, where workers cannot look."""
    sources = {key: settings[key] for key in ("trained", "weights") if key in settings}
    for key, value in sources.items():
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str | Path | None) for item in items):
            raise InputError(
                f'In a config, give {key} as a file or as "package.module:object", so that workers '
                "find it. bayes_fl.save_perceptron writes a perceptron's file."
            )
    if sources and getattr(settings.get("inputs"), "ndim", 0) > 1:
        raise InputError(
            "In a config, give the rows of inputs as a file, so that workers find them. "
            "numpy.save writes one."
        )


def _in_folder(law: Any, folder: Path) -> Any:
    """Return the law, or the list of laws, with `folder` before the path of any file it names."""
    if isinstance(law, list):
        return [_in_folder(item, folder) for item in law]
    kind, _, path = (part.strip() for part in str(file_setting(law)).partition(":"))
    if kind.lower() in ("file", "spectrum") and not path.startswith("~"):
        return f"{kind.lower()}:{folder / path}"
    return law


def _table(name: str, value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table, as in [{name}], not {value!r}.")
    return value
