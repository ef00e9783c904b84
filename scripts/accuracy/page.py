"""What the sections of docs/accuracy.md share: running the program, error figures, tables and plots."""

import json
import math
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

PAGE = Path("docs/accuracy.md")
FITTER = "build/bin/fit_presets"
COLOURS = [
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#000000",
    "#999933",
    "#882255",
    "#888888",
    "#332288",
]


class Point(NamedTuple):
    measured: float
    predicted: float


def meshwright(*words: str, job: Mapping[str, Any] | None = None) -> Any:
    command = ["build/bin/meshwright", words[0], *(["-"] if job else []), *words[1:], "--json", "--no-store"]
    return json.loads(
        subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True).stdout
    )


def ask(requests: Sequence[Mapping[str, Any]]) -> list[Any]:
    """The answers of tests/accuracy/fit_presets.h, worked out on every core."""
    workers = max(1, min(len(os.sched_getaffinity(0)), len(requests)))

    def share(first: int) -> list[str]:
        lines = "".join(json.dumps(request) + "\n" for request in requests[first::workers])
        return subprocess.run([FITTER], input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()

    with ThreadPoolExecutor(workers) as pool:
        shares = list(pool.map(share, range(workers)))
    answers = [json.loads(shares[index % workers][index // workers]) for index in range(len(requests))]
    if errors := sorted({answer["error"] for answer in answers if "error" in answer}):
        raise SystemExit("\n".join(errors))
    return answers


def error_cells(points: Sequence[Point]) -> list[str]:
    """The count, and the median and 90th percentile of the absolute relative error."""
    errors = sorted(abs(point.predicted / point.measured - 1) for point in points)
    return [str(len(errors)), *(f"{errors[round(share * (len(errors) - 1))]:.1%}" for share in (0.5, 0.9))]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def replace_figures(name: str, text: str) -> None:
    """Prints the text, and puts it between the page's `<!-- name -->` and `<!-- /name -->`."""
    start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
    before, rest = PAGE.read_text().split(start)
    PAGE.write_text(before + start + text + end + rest.split(end)[1])
    print(text)


def seconds_label(exponent: int) -> str:
    unit = min(exponent // 3, 0)
    return f"{10 ** (exponent - 3 * unit)} {['s', 'ms', 'µs', 'ns'][-unit]}"


def plot(path: Path, title: str, series: Mapping[str, Sequence[Point]]) -> None:
    """Predicted against measured seconds on logarithmic axes, with a band of 20% either way."""
    logs = [math.log10(value) for points in series.values() for point in points for value in point]
    low, high = min(logs) - 0.1, max(logs) + 0.1
    left, top, side = 80, 40, 520

    def x(log: float) -> float:
        return round(left + (log - low) / (high - low) * side, 1)

    def y(log: float) -> float:
        return round(top + (high - log) / (high - low) * side, 1)

    over, under = math.log10(1.2), -math.log10(0.8)
    band = [(low, low), (low, low + over), (high - over, high), (high, high), (high, high - under), (low + under, low)]
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 630 620" width="630"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="630" height="620" fill="#fff"/>',
        f'<text x="{left}" y="26" font-size="16">{escape(title)}</text>',
        f'<polygon points="{" ".join(f"{x(a)},{y(b)}" for a, b in band)}" fill="#e4e4e4"/>',
    ]
    for decade in range(math.ceil(low), math.floor(high) + 1):
        parts += [
            f'<path d="M{x(decade)} {top}v{side}M{left} {y(decade)}h{side}" stroke="#ddd"/>',
            f'<text x="{x(decade)}" y="{top + side + 18}" text-anchor="middle">{seconds_label(decade)}</text>',
            f'<text x="{left - 6}" y="{y(decade) + 4}" text-anchor="end">{seconds_label(decade)}</text>',
        ]
    parts += [
        f'<path d="M{left} {top}h{side}v{side}h-{side}zm0 {side}l{side} -{side}" fill="none" stroke="#777"/>',
        f'<text x="{left + side / 2}" y="{top + side + 44}" text-anchor="middle">measured (band: ±20%)</text>',
        f'<text transform="translate(18 {top + side / 2}) rotate(-90)" text-anchor="middle">predicted</text>',
    ]
    for index, (name, points) in enumerate(series.items()):
        row = top + 20 + 18 * index
        dots = "".join(f'<circle cx="{x(math.log10(a))}" cy="{y(math.log10(b))}" r="2.3"/>' for a, b in points)
        key = f'<circle cx="{left + 16}" cy="{row - 4}" r="4"/>'
        parts += [
            f'<g fill="{COLOURS[index % len(COLOURS)]}" fill-opacity="0.75">{key}{dots}</g>',
            f'<text x="{left + 26}" y="{row}">{escape(name)}</text>',
        ]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([*parts, "</svg>\n"]))
