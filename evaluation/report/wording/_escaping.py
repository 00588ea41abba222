"""Users' text in a figure, in LaTeX and in Markdown, where it must appear as it was typed."""

import re
import textwrap

_UNSEEN = "\u200b"  # Matplotlib leaves a label out of its legend if an underscore comes first
_FORMULA = re.compile(r"(?<!\\)\$(.*?)\$")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
    }
    | {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "]": "{]}",
    }  # a row's `\\` would read on into a [
)
# An underscore within a word, and an ampersand that begins no entity, mean nothing in CommonMark.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")


def for_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def for_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


def literal(text: object) -> str:
    """Text that Matplotlib draws as it stands, also beside one of our formulas, and under the style `text.usetex`."""
    from matplotlib import rcParams

    if rcParams["text.usetex"]:
        return for_latex(str(text))
    return _UNSEEN * str(text).startswith("_") + str(text).replace("$", r"\$")


def as_typed(label: str) -> str:
    """A figure's label as plain text: `literal` is undone, and a formula loses its markup."""
    parts = _FORMULA.split(label)
    parts[::2] = [part.replace(r"\$", "$").replace(_UNSEEN, "") for part in parts[::2]]
    parts[1::2] = [re.sub(r"\\mathrm|[\\{}]", "", part.replace(r"\,", " ")) for part in parts[1::2]]
    return "".join(parts).replace("\n", " ")


def wrapped(label: str, width: int) -> str:
    """At most four lines. They break only at spaces, which our formulas therefore lack."""
    label = re.sub(r"([^\s$\\{}]{57})[^\s$\\{}]{4,}", r"\1...", label)
    return textwrap.fill(
        label,
        max(width, 12),
        break_long_words=False,
        break_on_hyphens=False,
        max_lines=4,
        placeholder=" ...",
    )
