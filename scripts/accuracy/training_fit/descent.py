"""Fits unknowns to runs with few simulations: it measures each run's slopes, and lets the solver work on those."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from page import ask

from .presets import Constant, Values
from .runs import Run

NUDGE = 1.2  # wide, so that a slope sees a host that is about to become the limit
ROUNDS = 4
SURPRISE = 0.025  # a run whose slopes foretold it worse than this has them measured again


def always(_: Run) -> bool:
    return True


class Unknown(NamedTuple):
    constant: Constant
    prior: float
    spread: float  # how far from the prior the truth may be, as the logarithm of a factor
    matters: Callable[[Run], bool] = always  # spares the simulations of runs that it cannot change
    least: float = 0
    most: float = 1e9


class Term(NamedTuple):
    """A weighted sum, to be brought to 0, of runs' log errors and of unknowns' logarithms over their priors."""

    runs: Sequence[tuple[int, float]] = ()
    unknowns: Sequence[tuple[int, float]] = ()
    only_below: bool = False


class Problem(NamedTuple):
    unknowns: Sequence[Unknown]
    runs: Sequence[Run]
    terms: Sequence[Term]
    errors: Callable[[Sequence[tuple[Run, Sequence[Values]]]], list[list[float]]]  # log(predicted / measured)


class Descent:
    """A slope is the share of a prediction that scales with an unknown; if negative, with its inverse."""

    def __init__(self, problem: Problem, values: Values) -> None:
        self.problem = problem
        self.values = dict(values)
        self.errors = [error for (error,) in problem.errors([(run, [self.values]) for run in problem.runs])]
        self.slopes: list[dict[int, float]] = [{} for _ in problem.runs]
        self.measure_first_slopes()

    def measure_first_slopes(self) -> None:
        """Runs of one recipe start with the same slopes."""
        first: dict[str, int] = {}
        stand_ins = [first.setdefault(run.recipe(), index) for index, run in enumerate(self.problem.runs)]
        self.measure_slopes(list(first.values()))
        self.slopes = [dict(self.slopes[index]) for index in stand_ins]

    def measure_slopes(self, indices: Sequence[int]) -> None:
        cases, nudges = [], []
        for index in indices:
            run = self.problem.runs[index]
            own = {
                place: NUDGE if self.values[each.constant] * NUDGE <= each.most else 1 / NUDGE
                for place, each in enumerate(self.problem.unknowns)
                if run.takes(each.constant) and each.matters(run)
            }
            constants = [self.problem.unknowns[place].constant for place in own]
            nudged = [self.values | {c: self.values[c] * by} for c, by in zip(constants, own.values(), strict=True)]
            cases.append((run, [self.values, *nudged]))
            nudges.append(own)
        for index, own, (base, *others) in zip(indices, nudges, self.problem.errors(cases), strict=True):
            self.errors[index] = base
            self.slopes[index] = {}
            for (place, by), error in zip(own.items(), others, strict=True):
                change = math.expm1(error - base)
                if abs(change) > 1e-5:
                    self.slopes[index][place] = change / (by - 1) if change * (by - 1) > 0 else -change / (1 / by - 1)

    def solve(self, folds: Sequence[Sequence[int]] = ()) -> Any:
        unknowns = [
            {"at": self.values[each.constant]}
            | {key: getattr(each, key) for key in ("prior", "spread", "least", "most")}
            for each in self.problem.unknowns
        ]
        runs = [{"error": e, "slopes": list(s.items())} for e, s in zip(self.errors, self.slopes, strict=True)]
        terms = [term._asdict() for term in self.problem.terms]
        return ask([{"do": "fit_slopes", "unknowns": unknowns, "runs": runs, "terms": terms, "folds": folds}])[0]

    def values_of(self, answer: Any) -> dict[Constant, float]:
        found = zip(self.problem.unknowns, answer["values"], strict=True)
        return self.values | {each.constant: float(f"{value:.4g}") for each, value in found}

    def step(self, last: bool) -> None:
        answer = self.solve()
        values = self.values_of(answer)
        changes = [values[each.constant] / self.values[each.constant] for each in self.problem.unknowns]
        errors = [error for (error,) in self.problem.errors([(run, [values]) for run in self.problem.runs])]
        for slopes, before, after in zip(self.slopes, self.errors, errors, strict=True):
            for place, slope in slopes.items():
                slopes[place] = slope * changes[place] ** math.copysign(1, slope) * math.exp(before - after)
        self.values, self.errors = values, errors
        if not last:
            self.measure_slopes([i for i, e in enumerate(errors) if abs(e - answer["errors"][i]) > SURPRISE])

    def run(self) -> None:
        for done in range(1, ROUNDS + 1):
            before = self.errors[:]
            self.step(last=done == ROUNDS)
            if max(abs(a - b) for a, b in zip(before, self.errors, strict=True)) < SURPRISE:
                break

    def values_without_each_pair(self) -> dict[Any, Values]:
        """For each pair of model and GPU, the constants of a fit that lacks all of its runs."""
        pairs = sorted({run.pair() for run in self.problem.runs})
        folds = [[index for index, run in enumerate(self.problem.runs) if run.pair() == pair] for pair in pairs]
        return dict(zip(pairs, map(self.values_of, self.solve(folds)["without"]), strict=True))
