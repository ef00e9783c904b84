"""Robust least squares for predictions that are slow to make, and nearly linear in each unknown or its inverse.

The slopes are measured once a round. The fit itself runs on that linear picture, and the simulator checks each step.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .runs import Constant, Run, Values

NOISE = 0.03  # errors past this count linearly, so that outliers do not steer the fit
DERIVATIVE_STEP = 0.05
MOST_STEP = 0.7  # of an unknown's logarithm, in one round


class Unknown(NamedTuple):
    constant: Constant
    prior: float  # what the measurements do not decide stays near it
    spread: float  # how far the truth may be from the prior, as the logarithm of a factor
    most: float = math.inf
    least: float = 1e-12

    def power(self) -> int:
        return -1 if "efficiency" in self.constant.key else 1

    def step_limits(self, value: float) -> tuple[float, float]:
        return max(-MOST_STEP, math.log(self.least / value)), min(MOST_STEP, math.log(self.most / value))


class Term(NamedTuple):
    """A weighted sum of some runs' log errors, which should be 0. With a `side`, only that sign counts."""

    weight: float
    parts: list[tuple[int, float]]
    side: int = 0


class Problem(NamedTuple):
    unknowns: Sequence[Unknown]
    errors: Callable[[Sequence[Run], Values], list[float]]  # log(predicted / measured)
    terms: Callable[[Sequence[Run]], list[Term]]


Slopes = list[dict[int, float]]  # by run and unknown: the share of the prediction that scales with the unknown


def measure_slopes(problem: Problem, runs: Sequence[Run], values: Values) -> Slopes:
    errors = problem.errors(runs, values)
    slopes: Slopes = [{} for _ in runs]
    for index, unknown in enumerate(problem.unknowns):
        beside = {**values, unknown.constant: values[unknown.constant] * (1 + DERIVATIVE_STEP) ** unknown.power()}
        for row, before, after in zip(slopes, errors, problem.errors(runs, beside), strict=True):
            if after != before:
                row[index] = math.expm1(after - before) / DERIVATIVE_STEP
    return slopes


def solve_symmetric(matrix: list[list[float]], right: list[float]) -> list[float]:
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for index, pivot in enumerate(rows):
        for row in rows:
            if row is not pivot and (factor := row[index] / pivot[index]):
                row[:] = [a - factor * b for a, b in zip(row, pivot, strict=True)]
    return [row[-1] / row[index] for index, row in enumerate(rows)]


def residual(term: Term, errors: Sequence[float]) -> float:
    value = sum(share * errors[run] for run, share in term.parts)
    return 0 if value * term.side < 0 else value / NOISE


def loss(problem: Problem, runs: Sequence[Run], values: Values) -> float:
    errors = problem.errors(runs, values)
    misfit = sum(2 * term.weight * (math.hypot(1, residual(term, errors)) - 1) for term in problem.terms(runs))
    return misfit + sum((math.log(values[each.constant] / each.prior) / each.spread) ** 2 for each in problem.unknowns)


def linear_fit(problem: Problem, runs: Sequence[Run], values: Values, slopes: Slopes) -> list[float]:
    """The change of each unknown's logarithm, by iteratively reweighted least squares."""
    unknowns, terms, start = problem.unknowns, problem.terms(runs), problem.errors(runs, values)
    steps = [0.0] * len(unknowns)
    limits = [each.step_limits(values[each.constant]) for each in unknowns]
    for _ in range(40):
        growth = [math.exp(step * each.power()) for step, each in zip(steps, unknowns, strict=True)]
        scales = [max(0.1, 1 + sum(slope * (growth[i] - 1) for i, slope in row.items())) for row in slopes]
        errors = [error + math.log(scale) for error, scale in zip(start, scales, strict=True)]
        matrix = [[0.0] * len(unknowns) for _ in unknowns]
        right = []
        for i, each in enumerate(unknowns):
            matrix[i][i] = each.spread**-2 + 1
            right.append(-(math.log(values[each.constant] / each.prior) + steps[i]) / each.spread**2)
        for term in terms:
            value = residual(term, errors)
            if term.side and value == 0:
                continue
            gradient: dict[int, float] = {}
            for run, share in term.parts:
                for i, slope in slopes[run].items():
                    gradient[i] = (
                        gradient.get(i, 0) + share * slope * growth[i] * unknowns[i].power() / scales[run] / NOISE
                    )
            weight = term.weight / math.hypot(1, value)
            for i, a in gradient.items():
                right[i] -= weight * a * value
                for j, b in gradient.items():
                    matrix[i][j] += weight * a * b
        for i, (least, most) in enumerate(limits):
            if steps[i] >= most and right[i] > 0 or steps[i] <= least and right[i] < 0:
                matrix[i][i] = 1e12  # it stays at its limit
        changes = solve_symmetric(matrix, right)
        steps = [
            min(max(step + change, least), most)
            for step, change, (least, most) in zip(steps, changes, limits, strict=True)
        ]
    return steps


def descend(problem: Problem, runs: Sequence[Run], values: Values, slopes: Slopes) -> Values:
    """One round. It gives the same values back if no step lowers the loss."""
    steps = linear_fit(problem, runs, values, slopes)
    for share in (1, 0.5, 0.2):
        trial = dict(values)
        for each, step in zip(problem.unknowns, steps, strict=True):
            trial[each.constant] = float(f"{values[each.constant] * math.exp(share * step):.4g}")
        if loss(problem, runs, trial) < loss(problem, runs, values):
            return trial
    return values
