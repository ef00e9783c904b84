"""Fits the GPUs and the framework profiles to published training runs, and checks the fit on runs left out of it."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from page import Point, error_cells, plot, replace_figures, table
from training_fit import ranges
from training_fit.descent import Descent
from training_fit.presets import Values, read_constant, write_constants
from training_fit.problems import RESIDUALS, memory_problem, time_problem
from training_fit.ranges import Results
from training_fit.runs import Prediction, Run, predict, read_runs


def moved(fitted: Results, values: Values, others: Sequence[Values]) -> Results:
    """The predictions under other constants for each run. Quick simulations give the changes."""
    cases = [(run, [values, other]) for (run, _), other in zip(fitted, others, strict=True)]
    times, memories = predict(cases), predict(cases, timed=False)
    return [
        (
            run,
            Prediction(
                whole.time_s * time[1].time_s / time[0].time_s if run.time_s else 0,
                whole.peak_bytes + memory[1].peak_bytes - memory[0].peak_bytes,
                whole.spare_bytes + memory[1].spare_bytes - memory[0].spare_bytes,
            ),
        )
        for (run, whole), time, memory in zip(fitted, times, memories, strict=True)
    ]


def fit_and_check(runs: Sequence[Run]) -> tuple[Values, Results, Results]:
    """The constants, their predictions, and each run's prediction by a fit without its model on its GPU."""
    problems = [time_problem(runs), memory_problem(runs)]
    values = {each.constant: read_constant(each.constant) for problem in problems for each in problem.unknowns}
    without: list[Values] = [{} for _ in runs]
    for problem in problems:
        descent = Descent(problem, values)
        descent.run()
        values = descent.values
        folds = descent.values_without_each_pair()
        for index, run in enumerate(runs):
            own = {each.constant: folds.get(run.pair(), values)[each.constant] for each in problem.unknowns}
            without[index] = {**without[index], **own}
    whole = predict([(run, [values]) for run in runs], quick=False)
    fitted = [(run, prediction) for run, (prediction,) in zip(runs, whole, strict=True)]
    return values, fitted, moved(fitted, values, without)


def times_by_source(results: Results) -> dict[str, list[Point]]:
    points = defaultdict(list)
    for run, prediction in results:
        if run.time_s:
            points[run.source].append(Point(run.time_s, prediction.time_s))
    return dict(sorted(points.items(), key=lambda item: -len(item[1])))


def spread(points: Sequence[Point]) -> str:
    return " / ".join(error_cells(points)[1:])


def time_table(columns: Sequence[Results], recent: bool) -> str:
    by_source = [times_by_source([each for each in results if each[0].recent == recent]) for results in columns]
    for points in by_source:
        points["**all**"] = [point for each in points.values() for point in each]
    rows = [
        [source, str(len(own)), *(spread(points[source]) for points in by_source)]
        for source, own in by_source[0].items()
    ]
    return table(["2024 to 2026" if recent else "Older", "Runs", "Fitted", "Left out", "Without residuals"], rows)


def other_figures(results: Results, classes: dict[ranges.Class, dict[str, object]]) -> dict[str, str]:
    peaks = [Point(run.peak_bytes, prediction.peak_bytes) for run, prediction in results if run.peak_bytes]
    timed = [(run, prediction.time_s / run.time_s) for run, prediction in results if run.time_s]
    bounds = [1 + error for error in ranges.time_errors_of([run for run, _ in timed], classes)]
    inside = statistics.fmean(1 / bound <= ratio <= bound for (_, ratio), bound in zip(timed, bounds, strict=True))
    sweeps = defaultdict(list)
    for run, ratio in timed:
        if run.sweep:
            sweeps[run.sweep].append((ratio * run.time_s, run.time_s))
    losses = [min(sweep)[1] / min(measured for _, measured in sweep) - 1 for sweep in sweeps.values()]
    right = statistics.fmean(run.fits == (prediction.spare_bytes >= 0) for run, prediction in results)
    return {
        "Error of the first stage's peak memory": f"{spread(peaks)} ({len(peaks)})",
        "Right about whether it fits": f"{right:.1%}",
        "Runs inside `time_range_s`": f"{inside:.0%}",
        "Its median width": f"{statistics.median(bound - 1 / bound for bound in bounds):.0%}",
        "Time lost by taking our pick of a sweep, mean / worst": f"{statistics.fmean(losses):.1%} / {max(losses):.1%}",
    }


def margin_table(left_out: Results, classes: dict[ranges.Class, dict[str, object]]) -> str:
    rivals, share = ranges.leads(left_out), ranges.lead_share(left_out, classes)
    errors = ranges.time_errors_of([run for run, _, _ in rivals], classes)
    rows = []
    for name, near in [(f"Within the margin, {share:.2f} of the error", True), ("From there to 25%", False)]:
        truths = [truth for (_, ours, truth), e in zip(rivals, errors, strict=True) if (ours <= 1 + share * e) == near]
        rows.append([name, str(len(truths)), str(sum(truth > 1 for truth in truths))])
    return table(["Predicted lead", "Rivals", "Really slower than the winner"], rows)


def main() -> None:
    runs = read_runs()
    values, fitted, left_out = fit_and_check(runs)
    columns = [fitted, left_out, moved(fitted, values, [{**values, **RESIDUALS}] * len(runs))]
    classes = ranges.time_classes(left_out)
    recent, older = (other_figures([each for each in left_out if each[0].recent == r], classes) for r in (True, False))
    others = table(["Left out", "2024 to 2026", "Older"], [[name, recent[name], older[name]] for name in recent])
    write_constants(values)
    ranges.write_errors(left_out, classes)
    replace_figures("training", "\n".join([time_table(columns, True), time_table(columns, False), others]))
    replace_figures("search-margin", margin_table(left_out, classes))
    series = times_by_source([(run if run.recent else run._replace(source="older"), p) for run, p in left_out])
    plot(Path("docs/images/training.svg"), "Training steps, each left out of the fit", series)


if __name__ == "__main__":
    main()
