"""What ``diagnose`` returns: a verdict in words, and the figures behind it."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from abi_fast import display
from abi_fast.diagnostics.calibration import Checks, Finding
from abi_fast.diagnostics.ranks import central, ecdf, simultaneous_band
from abi_fast.model.supports import Array
from abi_fast.model.tables import listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_UNANSWERED = 0.01
FEW_DATASETS = 300
LEAST_CONTRACTION = 0.05
MOST_PRINTED_ROWS = 30
MOST_PRINTED_FINDINGS = 8

_UNDERFITTED = "train on more simulations or for longer, or for ABC lower the tolerance"
_MISMATCHED = "check that the prior, simulator and units are those that the posterior was made for"
_UNINFORMED = "give the method the raw data, or summaries that keep more of them"
ADVICE = {
    "bias": [_MISMATCHED, _UNDERFITTED],
    "width": [_UNDERFITTED, _MISMATCHED],
    "data_bias": [_UNDERFITTED, _UNINFORMED],
    "data_width": [_UNDERFITTED, _UNINFORMED],
    "shape": [_UNDERFITTED],
    "correlation": [_UNDERFITTED, "choose parameters that trade off less against each other"],
    "tarp": [_UNDERFITTED],
    "unanswered": [_MISMATCHED],
}
PRINTED = {
    "bias": ("bias", "+.2f"),
    "width": ("width", ".2f"),
    "data_bias": ("data bias", ".2f"),
    "coverage_50": ("in 50%", ".0%"),
    "coverage_95": ("in 95%", ".0%"),
    "recovery": ("recovery", ".2f"),
    "contraction": ("contraction", ".2f"),
}


class Report:
    """``report.passed`` is the verdict, and ``report["p"]`` the figures of one parameter.

    ``truth``, ``means``, ``sds``, ``z_scores``, ``contraction``, ``ranks``, ``data_ranks`` and
    ``spread_ranks`` are ``(datasets, d)``, and ``tarp_ranks`` is ``(datasets,)``.
    docs/diagnostics.md defines them.
    """

    def __init__(self, checks: Checks, draws: int, failed: int, unanswered: int) -> None:
        placement, sizes = checks.placement, checks.sizes
        self.columns, self.datasets, self.draws = checks.columns, len(placement.truth), draws
        self.failed, self.unanswered = failed, unanswered
        self.truth, self.means, self.sds = placement.truth, placement.means, placement.sds
        self.ranks, self.tarp_ranks = placement.ranks, placement.tarp_ranks
        self.data_ranks, self.spread_ranks = checks.data_ranks, checks.spread_ranks
        self.p_values = checks.p_values
        self.tarp_error = float(sizes["tarp"][0])

        self.findings = checks.verdict().findings
        if unanswered > max(MOST_UNANSWERED * self.datasets, 1):
            text = f"{unanswered:,} of the model's data sets got no finite answer"
            self.findings = (Finding("unanswered", (), text), *self.findings)

        errors, prior_sds = self.means - self.truth, self.truth.std(axis=0, ddof=1)
        covariances = (_centred(self.means) * _centred(self.truth)).sum(axis=0) / (len(errors) - 1)
        # A parameter or a posterior that never varies leaves these undefined.
        with np.errstate(divide="ignore", invalid="ignore"):
            self.z_scores = errors / self.sds
            self.contraction = 1 - (self.sds / prior_sds) ** 2
            recovery = covariances / (prior_sds * self.means.std(axis=0, ddof=1))
        self.figures: dict[str, Array] = {
            "bias": sizes["bias"],
            "width": np.exp(sizes["width"]),
            "data_bias": sizes["data_bias"].clip(0),
            "data_width": sizes["data_width"].clip(0),
            "shape": sizes["shape"],
            "coverage_50": self.coverage(0.5),
            "coverage_95": self.coverage(0.95),
            "recovery": recovery,
            "rmse": np.sqrt((errors**2).mean(axis=0)),
            "contraction": np.median(self.contraction, axis=0),
        }

    @property
    def passed(self) -> bool:
        """Whether no error was found that is both large and beyond chance."""
        return not self.findings

    def __getitem__(self, column: str) -> dict[str, float]:
        if column not in self.columns:
            raise KeyError(f"{column!r} is not among the parameters, {listed(self.columns)}")
        position = self.columns.index(column)
        return {name: float(values[position]) for name, values in self.figures.items()}

    def coverage(self, levels: Any) -> Array:
        """How often central intervals hold the truth: ``(d,)``, or ``(len(levels), d)``."""
        return ecdf(central(self.ranks), _checked(levels).ravel()).reshape(*np.shape(levels), -1)

    def joint_coverage(self, levels: Any) -> Array:
        """How often regions around random points hold it: TARP (Lemos et al., 2023)."""
        return ecdf(self.tarp_ranks, _checked(levels).ravel()).reshape(np.shape(levels))

    @functools.cached_property
    def band(self) -> tuple[Array, Array, Array]:
        """Levels, and limits that one exact curve of ranks or coverage keeps within 95% of runs."""
        levels = np.linspace(0, 1, 101)
        return levels, *simultaneous_band(self.datasets, levels)

    def plot(self, parameters: Any = None) -> "Figure":
        """The verdict, calibration and recovery. ``abi_fast.plots`` has more."""
        from abi_fast import plots

        return plots.overview(self, parameters)

    def to_pandas(self) -> Any:
        """The figures, with a row for each parameter."""
        import pandas

        return pandas.DataFrame(self.figures, pandas.Index(self.columns, name="parameter"))

    def _rows(self) -> list[list[str]]:
        flagged = {column for finding in self.findings for column in finding.columns}
        order = range(len(self.columns))
        shown = sorted(order, key=lambda row: self.columns[row] not in flagged)[:MOST_PRINTED_ROWS]
        rows = [["", *(title for title, _ in PRINTED.values()), ""]]
        for row in sorted(shown):
            cells = [format(self.figures[name][row], spec) for name, (_, spec) in PRINTED.items()]
            rows.append([self.columns[row], *cells, "!" if self.columns[row] in flagged else ""])
        return rows

    def _verdict(self) -> list[str]:
        lines = []
        if (hidden := len(self.columns) - MOST_PRINTED_ROWS) > 0:
            lines.append(f"and {hidden:,} more parameters")
        basis = f"{self.datasets:,} data sets of {self.draws:,} draws"
        left_out = {"failed": self.failed, "unanswered": self.unanswered}
        basis += "".join(f", {count:,} more {why}" for why, count in left_out.items() if count)
        if self.passed:
            lines.append(f"Passed: no sizeable miscalibration in {basis}.")
        else:
            lines.append(f"FAILED, in {basis}:")
        lines += [f"- {finding.text}" for finding in self.findings[:MOST_PRINTED_FINDINGS]]
        if (hidden := len(self.findings) - MOST_PRINTED_FINDINGS) > 0:
            lines.append(f"- and {hidden:,} more")
        advice = dict.fromkeys(tip for finding in self.findings for tip in ADVICE[finding.check])
        lines += ["What to try:", *(f"- {tip}" for tip in advice)] if advice else []
        if self.passed and self.datasets < FEW_DATASETS:
            lines.append("So few data sets show only gross errors: raise simulations=.")
        is_vague = np.abs(self.figures["contraction"]) < LEAST_CONTRACTION
        if self.passed and is_vague.any():
            vague = [self.columns[index] for index in np.flatnonzero(is_vague)]
            lines.append(f"The posterior is hardly narrower than the prior for {listed(vague)}.")
        return lines

    def __repr__(self) -> str:
        return display.as_text(self._rows(), self._verdict())

    def _repr_html_(self) -> str:
        return display.as_html(self._rows(), self._verdict())


def _centred(table: Array) -> Array:
    return table - table.mean(axis=0)


def _checked(levels: Any) -> Array:
    array = np.asarray(levels, np.float64)
    if not ((array >= 0) & (array <= 1)).all():
        raise ValueError(f"levels must be from 0 to 1, not {levels!r}")
    return array
