"""TOML, with the spellings that the manual forgives."""

import difflib
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from bayes_fl.utils import InputError

_MAX_DEPTH = 20
_TOO_DEEP = f"Tables, lists and dotted keys are limited to a depth of {_MAX_DEPTH}."
# The parser's memory grows as the square of a dotted key's length, so a long one never reaches it.
_LONG_DOTTED_KEY = re.compile(rf"(?m)^[^#\n]*?(\.[\w\"' \t-]+){{{10 * _MAX_DEPTH}}}")
_BOOLEAN = re.compile(r"(?i)(?<=[=\[,])\s*(true|false)(?=\s*($|[\n#,\]]))")
_TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019\u00a0\u2212", "\"\"'' -")
_COMMA_ADVICE = "write 0.01 for a decimal and 20000 for thousands."


def require_shallow(value: Any, depth: int = 0) -> None:
    """Refuse tables and lists that are nested too deeply."""
    if depth > _MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            require_shallow(item, depth + 1)


def parse_toml(text: str, keys: Sequence[str] = ()) -> dict[str, Any]:
    """Return the values of a TOML text.

    Valid TOML is read as it is. Otherwise curly quotes, True and False are forgiven, and so are
    lines of a title at the top, unless they resemble one of the `keys`.
    """
    if _LONG_DOTTED_KEY.search(text):
        raise InputError(_TOO_DEEP)
    with suppress(ValueError, RecursionError):
        return tomllib.loads(text)

    text = _BOOLEAN.sub(lambda found: found[0].lower(), text.translate(_TYPOGRAPHY))
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if _is_setting(line, keys):
            break
        lines[number] = ""  # and the other lines keep their numbers
    try:
        return tomllib.loads("\n".join(lines))
    except (ValueError, RecursionError) as error:
        raise InputError(_syntax_message(error, lines)) from None


def _is_setting(line: str, keys: Sequence[str]) -> bool:
    """Return whether the line is a setting, perhaps a mistyped one, and so no part of a title."""
    content = line.partition("#")[0].lower()
    if re.search(r"=|^\s*\[", content):
        return True
    first_word = re.search(r"\w+", content)
    return bool(first_word and difflib.get_close_matches(first_word[0], keys, cutoff=0.75))


def _syntax_message(error: Exception, lines: list[str]) -> str:
    """Return the parser's complaint, with the line that it is about and any advice."""
    place = re.search(r"line (\d+)", str(error))
    line = lines[int(place[1]) - 1].strip() if place and int(place[1]) <= len(lines) else ""
    message = f"Not valid TOML: {error}: {line!r}." if line else f"Not valid TOML: {error}."
    if re.search(r"\d,\d", line):
        return f"{message} A comma in a number is ambiguous: {_COMMA_ADVICE}"
    if re.search(r"=\s*\[?\s*[^\W\d]", line):
        return f'{message} Text needs quotes, as in activation = "tanh2".'
    return message


def parse_value(text: str) -> Any:
    """Return a value that was typed on the command line: a TOML value, or else the text itself."""
    text = text.strip()
    if re.fullmatch(r"[+-]?\d+,\d+", text):
        raise InputError(f"The comma in {text!r} is ambiguous: {_COMMA_ADVICE}")
    leading_zero = "0" if text.startswith(".") else ""
    try:
        return parse_toml(f"value = {leading_zero}{text}")["value"]
    except InputError:
        return text
