"""Results that print as tables, in a terminal and in a notebook."""

import html
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence

Table = Sequence[Sequence[str]]


class PrintsAsTables(ABC):
    """Shows its `_blocks`: paragraphs, and tables whose first row is the header."""

    @abstractmethod
    def _blocks(self) -> list[str | Table]: ...

    def __repr__(self) -> str:
        return "\n\n".join(
            textwrap.fill(block, 88) if isinstance(block, str) else _as_text(block)
            for block in self._blocks()
        )

    def _repr_html_(self) -> str:
        return "\n".join(
            f"<p>{html.escape(block)}</p>" if isinstance(block, str) else _as_html(block)
            for block in self._blocks()
        )


def figure(value: float, digits: int) -> str:
    """Write some significant digits, and a large number in full."""
    is_large = 10 ** (digits - 1) - 0.5 <= abs(value) < 1e12
    return f"{value:,.0f}" if is_large else f"{value:#.{digits}g}".removesuffix(".")


def label(name: object) -> str:
    """Write a group's name, which for several columns is a tuple."""
    return ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _as_text(table: Table) -> str:
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in table
    )


def _as_html(table: Table) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        cells = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row[1:])
        return f'<tr><th style="text-align: left">{html.escape(row[0])}</th>{cells}</tr>'

    body = "".join(line(row, "td") for row in table[1:])
    return f"<table><thead>{line(table[0], 'th')}</thead><tbody>{body}</tbody></table>"
