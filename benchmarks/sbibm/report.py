"""The table and the plot of every complete result that is kept, beside the published means."""

import itertools
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.sbibm.runs import FOLDER, Run

# Mean C2ST over the ten observations, from github.com/sbi-benchmark/results.
PUBLISHED = Path(__file__).with_name("published.csv")


def write(numbers, folds, scorer):
    """Write `table.md` and `c2st.png`, and return the table."""
    results = pd.DataFrame(_kept(numbers, folds, scorer))
    results = results.pivot(index=["simulations", "task"], columns="method")
    published = pd.read_csv(PUBLISHED, index_col=["simulations", "task"])
    scores = results["c2st"].join(published.add_prefix("published "))
    text = (
        f"Mean C2ST on observations {', '.join(map(str, numbers))}, by {folds} of 5 folds and the "
        f"{scorer} scorer. Published means are of all ten observations and five folds.\n"
    )
    for budget in scores.index.unique("simulations"):
        table = scores.loc[budget].copy()
        table.loc["mean"] = table.mean(skipna=False)
        text += f"\n## {budget:,} simulations\n\n{_markdown(table, '.3f')}\n"
        for name, clock in [("seconds", "Wall"), ("cpu_seconds", "Processor")]:
            text += f"\n{clock} seconds of training:\n\n"
            text += _markdown(results[name].loc[budget], ".1f") + "\n"
    (FOLDER / "table.md").write_text(text)
    _plot(scores).savefig(FOLDER / "c2st.png", dpi=150)
    return text


def _kept(numbers, folds, scorer):
    jobs = list(itertools.product(numbers, range(folds), [scorer]))
    for folder in FOLDER.glob("*/*/*"):
        method, task, simulations = folder.parts[-3:]
        run = Run(method, task, int(simulations))
        if all(run.score_path(*job).exists() for job in jobs):
            c2st = sum(run.score(*job) for job in jobs) / len(jobs)
            yield vars(run) | {"c2st": c2st} | run.times(numbers[0])


def _markdown(table, style):
    cells = table.astype(object).where(table.notna(), None)
    return cells.to_markdown(floatfmt=style, missingval="")


def _plot(scores):
    budgets = scores.index.unique("simulations")
    figure = Figure(figsize=(4 + 4 * len(budgets), 5), layout="constrained")
    panels = figure.subplots(1, len(budgets), sharey=True, squeeze=False)[0]
    for budget, axes in zip(budgets, panels, strict=True):
        for method, column in scores.loc[budget].items():
            marker = "|" if method.startswith("published") else "o"
            axes.plot(column, column.index, marker, markeredgewidth=2, markersize=8, label=method)
        axes.set(title=f"{budget:,} simulations", xlabel="C2ST (0.5 is best)", xlim=(0.48, 1.01))
        axes.grid(axis="y", alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    return figure
