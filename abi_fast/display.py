"""A table of strings, with lines of text below it, for a terminal or a notebook."""

import math
from collections.abc import Sequence
from html import escape

Rows = Sequence[Sequence[str]]
"""The headings and then the rows, each starting with its label."""


def as_text(rows: Rows, notes: Sequence[str] = ()) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]
    return "\n".join([*("  ".join(line).rstrip() for line in lines), *notes])


def as_html(rows: Rows, notes: Sequence[str] = ()) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in rows[0])
    body = "".join(
        f"<tr><th>{escape(label)}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for label, *cells in rows[1:]
    )
    # The classes keep a notebook from reading dollar signs in names as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        f"<p>{'<br>'.join(map(escape, notes))}</p></div>"
    )


def rounded(number: float, sd: float) -> str:
    """``number`` to the place of the third digit of ``sd``, and to three digits at least."""
    if not (0 < sd < math.inf and math.isfinite(number)) or number == 0:
        return f"{number:.6g}"
    digits = math.floor(math.log10(abs(number))) - math.floor(math.log10(sd)) + 3
    return f"{number:#.{min(max(digits, 3), 17)}g}".rstrip(".")
