"""Fits the GPUs and the framework profiles to published training runs, and checks the fit on models left out of it."""

import statistics
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from page import Point, error_cells, plot, replace_figures, table
from training_fit.presets import read_constant, write_constants
from training_fit.problems import MEMORY_PROBLEM, TIME_PROBLEM, runs_of
from training_fit.runs import Prediction, Run, Values, predict, read_runs
from training_fit.solver import Problem, Slopes, descend, measure_slopes

FOLDS = 4
STEPS = 3  # on one measurement of the slopes
Results = list[tuple[Run, Prediction]]


def fit(problem: Problem, runs: Sequence[Run], values: Values, slopes: Slopes) -> Values:
    for _ in range(STEPS):
        values = descend(problem, runs, values, slopes)
    return values


def fold_of_each(runs: Sequence[Run]) -> list[int]:
    """Each framework's models are dealt out by size, so a model leaves with all of its sweeps and GPU counts."""
    models = sorted({(run.job["framework"], run.model_size()) for run in runs})
    return [models.index((run.job["framework"], run.model_size())) % FOLDS for run in runs]


def fit_and_check(runs: Sequence[Run]) -> tuple[Values, Results]:
    """The constants, and each run's prediction by a fit without its fold."""
    problems = [TIME_PROBLEM, MEMORY_PROBLEM]
    values = {each.constant: read_constant(each.constant) for problem in problems for each in problem.unknowns}
    folds = fold_of_each(runs)
    without = [dict(values) for _ in range(FOLDS)]
    for problem in problems:
        own = runs_of(problem, runs)
        slopes = measure_slopes(problem, own, values)
        values = dict(fit(problem, own, values, slopes))
        for fold in range(FOLDS):
            kept = [index for index, run in enumerate(own) if folds[runs.index(run)] != fold]
            found = fit(problem, [own[index] for index in kept], values, [slopes[index] for index in kept])
            without[fold] |= {each.constant: found[each.constant] for each in problem.unknowns}
    left_out: Results = []
    for fold in range(FOLDS):
        members = [run for run, its_fold in zip(runs, folds, strict=True) if its_fold == fold]
        left_out += zip(members, predict(members, without[fold]), strict=True)
    return values, left_out


def times_by_source(results: Results) -> dict[str, list[Point]]:
    points = defaultdict(list)
    for run, prediction in results:
        if run.time_s:
            points[run.source].append(Point(run.time_s, prediction.time_s))
    return dict(sorted(points.items(), key=lambda item: -len(item[1])))


def spread(points: Sequence[Point]) -> str:
    return " / ".join(error_cells(points)[1:])


def time_table(fitted: Results, left_out: Results) -> str:
    ours, theirs = times_by_source(fitted), times_by_source(left_out)
    for points in (ours, theirs):
        points["**all**"] = [point for each in points.values() for point in each]
    rows = []
    for source, own in ours.items():
        bias = statistics.median(point.predicted / point.measured - 1 for point in own)
        rows.append([source, str(len(own)), f"{bias:+.1%}", spread(own), spread(theirs[source])])
    return table(["Source", "Runs", "Bias", "Fitted", "Model left out"], rows)


def other_figures(results: Results) -> dict[str, str]:
    peaks = [Point(run.peak_bytes, prediction.peak_bytes) for run, prediction in results if run.peak_bytes]
    right = statistics.fmean(run.fits == (prediction.spare_bytes >= 0) for run, prediction in results)
    sweeps = defaultdict(list)
    for run, prediction in results:
        if run.sweep and run.time_s:
            sweeps[run.sweep].append((prediction.time_s, run.time_s))
    losses = [min(sweep)[1] / min(measured for _, measured in sweep) - 1 for sweep in sweeps.values()]
    return {
        f"Error of the first stage's peak memory, {len(peaks)} runs": spread(peaks),
        f"Right about whether it fits, {len(results)} runs": f"{right:.1%}",
        f"Time lost by taking our pick of a sweep, mean / worst of {len(losses)}": (
            f"{statistics.fmean(losses):.1%} / {max(losses):.1%}"
        ),
    }


def main() -> None:
    subprocess.run(["cmake", "--build", "build", "--target", "predict_steps"], check=True)
    runs = read_runs()
    values, left_out = fit_and_check(runs)
    fitted = list(zip(runs, predict(runs, values), strict=True))
    write_constants(values)
    ours, theirs = other_figures(fitted), other_figures(left_out)
    others = table(["", "Fitted", "Model left out"], [[name, ours[name], theirs[name]] for name in ours])
    replace_figures("training", time_table(fitted, left_out) + "\n" + others)
    plot(Path("docs/images/training.svg"), "Training steps", times_by_source(fitted))


if __name__ == "__main__":
    main()
