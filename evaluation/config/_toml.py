"""TOML, with the spellings that the manual forgives."""

import difflib
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from bayes_fl.utils import InputError

_TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019\u00a0\u2212", "\"\"'' -")
_MAX_DEPTH = 20
_TOO_DEEP = f"Tables, lists and dotted keys are limited to a depth of {_MAX_DEPTH}."
_BOOLEAN = re.compile(r"(?i)(?<=[=\[,])\s*(true|false)(?=\s*($|[\n#,\]]))")


def parse_toml(text: str, keys: Sequence[str] = ()) -> dict[str, Any]:
    """Valid TOML is read as it is. Otherwise curly quotes, True, False and a title unlike the `keys` are forgiven."""
    if re.search(
        rf"(?m)^[^#\n]*?(\.[\w\"' \t-]+){{{10 * _MAX_DEPTH}}}", text
    ):  # the parser's memory grows as the square
        raise InputError(_TOO_DEEP)
    with suppress(ValueError, RecursionError):
        return tomllib.loads(text)
    lines = _BOOLEAN.sub(lambda found: found[0].lower(), text.translate(_TYPOGRAPHY)).split("\n")
    title = next(
        (number for number, line in enumerate(lines) if _is_setting(line, keys)), len(lines)
    )
    try:
        return tomllib.loads("\n" * title + "\n".join(lines[title:]))
    except (ValueError, RecursionError) as error:
        place = re.search(r"line (\d+)", str(error))
        line = lines[int(place[1]) - 1].strip() if place and int(place[1]) <= len(lines) else ""
        message = f"Not valid TOML: {error}" + (f": {line!r}." if line else ".")
        if re.search(r"\d,\d", line):
            message += " A comma in a number is ambiguous: write 0.01 for a decimal and 20000 for thousands."
        elif re.search(r"=\s*\[?\s*[^\W\d]", line):
            message += ' Text needs quotes, as in activation = "tanh2".'
        raise InputError(message) from None


def require_shallow(value: Any, depth: int = 0) -> None:
    if depth > _MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            require_shallow(item, depth + 1)


def _is_setting(line: str, keys: Sequence[str]) -> bool:
    """A line that begins like a key may be a mistyped setting, which must not vanish as a title."""
    content = line.partition("#")[0].lower()
    first_word = "".join(re.findall(r"\w+", content)[:1])
    return bool(
        re.search(r"=|^\s*\[", content) or difflib.get_close_matches(first_word, keys, cutoff=0.75)
    )


def parse_value(text: str) -> Any:
    """The value in a command line's KEY=VALUE: a TOML value, or else the text itself."""
    text = text.strip()
    if re.fullmatch(r"[+-]?\d+,\d+", text):
        raise InputError(
            f"The comma in {text!r} is ambiguous: write 0.01 for a decimal and 20000 for thousands."
        )
    try:
        return parse_toml(f"value = {'0' if text.startswith('.') else ''}{text}")["value"]
    except InputError:
        return text
