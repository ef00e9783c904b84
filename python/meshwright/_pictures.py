"""Tables and pictures for notebooks, as HTML and SVG that need no script or library."""

import html
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

_BAR_WIDTH = 480
_LETTER_WIDTH = 7
_LONGEST_LABEL = 16  # that stands before its bar; longer ones stand above
_COLOURS = (
    "#397AF2",
    "#E38A42",
    "#4EA5B7",
    "#E889AB",
    "#9B86E8",
    "#6BB65B",
    "#C85308",
    "#8A8F98",
    "#D9B41C",
    "#1F7A5C",
    "#A3497F",
    "#7FB2F7",
)


def seconds(time: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if abs(time) >= size:
            return f"{time / size:.4g} {unit}"
    return f"{time * 1e9:.4g} ns"


def size(count: float) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if abs(count) >= 2**power:
            return f"{count / 2**power:.4g} {unit}"
    return f"{count:.0f} B"


def cell(key: str, value: Any) -> str:
    """A value for people. The key's ending gives its unit."""
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if key.endswith("_s") and not key.endswith("_per_s"):
        return seconds(value)
    if key.endswith("bytes"):
        return size(value)
    if key.endswith("bw"):
        return f"{value / 1e9:.4g} GB/s"
    if key in ("mfu", "bubble"):
        return f"{value:.1%}"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def table(rows: Sequence[Mapping[str, Any]], most: int) -> str:
    """One row shows as a column."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in cells) + "</tr>"

    if len(rows) == 1:
        lines = [line("td", (key, cell(key, value))) for key, value in rows[0].items() if value is not None]
    else:
        columns = list(dict.fromkeys(key for row in rows for key in row))
        lines = [line("th", columns)] + [
            line("td", [cell(key, row.get(key)) for key in columns]) for row in rows[:most]
        ]
    more = f"<p>and {len(rows) - most:,} more; to_pandas() has them all</p>" if len(rows) > most else ""
    return f"<table>{''.join(lines)}</table>{more}"


def _text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-weight="{weight}">{html.escape(words)}</text>'


def _swatch(x: float, y: float, width: float, height: float, colour: str, tip: str) -> str:
    place = f'x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}"'
    return f'<rect {place} fill="{colour}"><title>{html.escape(tip)}</title></rect>'


def _svg(title: str, width: float, height: float, parts: Sequence[str]) -> str:
    return (
        f'<div><svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" style="max-width:100%;height:auto" font-size="12" '
        f'font-family="sans-serif" fill="currentColor">{_text(0, 14, title, weight="bold")}{"".join(parts)}</svg></div>'
    )


def bars(title: str, unit: str, rows: Mapping[str, Mapping[str, float]], limit: float | None = None) -> str:
    """A stacked bar for each row. `unit` is a key whose ending gives it, and `limit` draws a line."""
    # A part that is empty keeps its colour, so that pictures of different jobs agree.
    colours = dict(zip(dict.fromkeys(name for row in rows.values() for name in row), itertools.cycle(_COLOURS)))
    names = [name for name in colours if any(row.get(name, 0) > 0 for row in rows.values())]
    if not names:
        return ""
    longest = max(map(len, rows))
    above = longest > _LONGEST_LABEL
    margin = 0 if above else max(60, _LETTER_WIDTH * longest + 10)
    scale = _BAR_WIDTH / max([limit or 0, *(sum(row.values()) for row in rows.values())])
    parts, y = [], 24
    for label, row in rows.items():
        parts.append(_text(0, y + 11, label) if above else _text(margin - 8, y + 13, label, "end"))
        x, y = float(margin), y + 16 * above
        for name in names:
            width = max(row.get(name, 0), 0) * scale
            parts.append(_swatch(x, y, width, 17, colours[name], f"{name}: {cell(unit, row.get(name, 0))}"))
            x += width
        parts.append(_text(x + 6, y + 13, cell(unit, sum(row.values()))))
        y += 21
    if limit:
        x = margin + limit * scale
        parts.append(f'<path d="M{x:.1f} 20V{y}" stroke="#D33" stroke-width="2" stroke-dasharray="4 3"/>')
        parts.append(_text(max(x, _LETTER_WIDTH * len(title) + 90), 14, f"capacity {cell(unit, limit)}", "middle"))
    x = float(margin)
    for name in names if list(colours) != [""] else ():
        parts += [_swatch(x, y + 4, 10, 10, colours[name], name), _text(x + 14, y + 13, name)]
        x += 26 + _LETTER_WIDTH * len(name)
    return _svg(title, max(x, margin + _BAR_WIDTH + 90, _LETTER_WIDTH * longest), y + 22, parts)
