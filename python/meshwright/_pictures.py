"""Tables and pictures for notebooks, as HTML and SVG that need no script or library."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

_WIDTH = 640
_MARGIN = 150
_COLOURS = ("#397AF2", "#E38A42", "#4EA5B7", "#E889AB", "#9B86E8", "#6BB65B", "#C85308", "#8A8F98")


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


def _svg(title: str, height: float, parts: Sequence[str], width: int = _WIDTH) -> str:
    return (
        f'<div><svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height:.0f}" font-size="12" '
        f'font-family="sans-serif" fill="currentColor">{_text(0, 14, title, weight="bold")}{"".join(parts)}</svg></div>'
    )


def bars(title: str, unit: str, rows: Mapping[str, Mapping[str, float]], limit: float | None = None) -> str:
    """A stacked bar for each row. `unit` is a key whose ending gives it, and `limit` draws a line."""
    names = list(dict.fromkeys(name for row in rows.values() for name, amount in row.items() if amount > 0))
    if not names:
        return ""
    margin = min(420, max(60, 7 * max(map(len, rows)) + 10))
    scale = (_WIDTH - _MARGIN) / max([limit or 0, *(sum(row.values()) for row in rows.values())])
    parts, y = [], 24
    for label, row in rows.items():
        parts.append(_text(margin - 8, y + 13, label, "end"))
        x = float(margin)
        for index, name in enumerate(names):
            width = max(row.get(name, 0), 0) * scale
            tip = html.escape(f"{name}: {cell(unit, row.get(name, 0))}")
            parts.append(
                f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="17" fill="{_COLOURS[index % len(_COLOURS)]}">'
                f"<title>{tip}</title></rect>"
            )
            x += width
        parts.append(_text(x + 6, y + 13, cell(unit, sum(row.values()))))
        y += 21
    if limit:
        x = margin + limit * scale
        parts.append(f'<path d="M{x:.1f} 20V{y}" stroke="#D33" stroke-dasharray="4 3"/>')
        parts.append(_text(x, 14, f"capacity {cell(unit, limit)}", "middle"))
    x = float(margin)
    for index, name in enumerate(names if len(names) > 1 else ()):
        parts.append(f'<rect x="{x:.1f}" y="{y + 4}" width="10" height="10" fill="{_COLOURS[index % len(_COLOURS)]}"/>')
        parts.append(_text(x + 14, y + 13, name))
        x += 26 + 6.5 * len(name)
    return _svg(title, y + 22, parts, max(round(x), margin + _WIDTH - _MARGIN + 90))
