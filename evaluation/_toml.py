"""TOML as people type it."""

import difflib
import re
import tomllib
from collections.abc import Sequence
from typing import Any

from bayes_fl._checks import InputError

_TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019\u00a0\u2212", "\"\"'' -")


def parse_toml(text: str, keys: Sequence[str] = ()) -> dict[str, Any]:
    """Valid TOML is read as it is. Otherwise curly quotes, True, False and a title unlike the `keys` are forgiven."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        lines = _repair(text, keys)
    try:
        return tomllib.loads("\n".join(lines))
    except (ValueError, RecursionError) as error:
        place = re.search(r"line (\d+)", str(error))
        line = lines[int(place[1]) - 1].strip() if place and int(place[1]) <= len(lines) else ""
        message = f"Not valid TOML: {error}" + (f": {line!r}." if line else ".")
        if re.search(r"\d,\d", line):
            message += " A comma in a number is ambiguous: write 0.01 for a decimal and 20000 for thousands."
        elif re.search(r"=\s*\[?\s*[^\W\d]", line):
            message += ' Text needs quotes, as in activation = "tanh2".'
        raise InputError(message) from None


def _repair(text: str, keys: Sequence[str]) -> list[str]:
    text = text.translate(_TYPOGRAPHY)
    text = re.sub(r"(?i)(?<=[=\[,])\s*(true|false)(?=\s*($|[\n#,\]]))", lambda found: found[0].lower(), text)
    lines = text.split("\n")
    for number, line in enumerate(lines):
        content = line.partition("#")[0]
        # A line that begins like a key may be a mistyped setting, which must not vanish as a title.
        first_word = re.match(r"\W*(\w*)", content.lower())
        if re.search(r"=|^\s*\[", content) or (
            first_word and difflib.get_close_matches(first_word[1], keys, cutoff=0.75)
        ):
            break
        lines[number] = ""
    return lines


def parse_value(text: str) -> Any:
    """The value in a command line's KEY=VALUE: a TOML value, or else the text itself."""
    text = text.strip()
    if re.fullmatch(r"[+-]?\d+,\d+", text):
        raise InputError(f"The comma in {text!r} is ambiguous: write 0.01 for a decimal and 20000 for thousands.")
    try:
        return parse_toml(f"value = {'0' if text.startswith('.') else ''}{text}")["value"]
    except InputError:
        return text
