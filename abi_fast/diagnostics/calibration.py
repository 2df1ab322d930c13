"""From ranks to a verdict: an error counts if it is both large and beyond chance."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from abi_fast.diagnostics.forecast import forecast_signs
from abi_fast.diagnostics.ranks import Placement, central, distance_from_uniform, normal_scores
from abi_fast.model.supports import Array

LEAST_DATASETS = 20
FALSE_ALARMS = 0.02
"""The most often that any of the checks is significant for an exact posterior."""
TOLERANCES = {
    "bias": 0.2,
    "width": math.log(1.15),
    "data_bias": 0.25,
    "data_width": 0.25,
    "shape": 0.1,
    "correlation": 0.2,
    "tarp": 0.1,
}


@dataclasses.dataclass(frozen=True)
class Finding:
    """A check that failed, the parameters that it concerns, and the error in plain words."""

    check: str
    columns: tuple[str, ...]
    text: str


@dataclasses.dataclass(frozen=True)
class Calibration:
    """The verdict on ``datasets`` data sets, with each parameter's ``bias`` in sds and ``width``.

    ``width`` is the posterior's spread over what it should be.
    """

    datasets: int
    bias: dict[str, float]
    width: dict[str, float]
    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        return not self.findings

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """The inverse of ``dataclasses.asdict``."""
        findings = (Finding(f["check"], tuple(f["columns"]), f["text"]) for f in saved["findings"])
        return cls(saved["datasets"], saved["bias"], saved["width"], tuple(findings))

    def __str__(self) -> str:
        subject = f"on {self.datasets:,} data sets"
        if self.passed:
            return f"calibrated {subject}"
        others = f", and {len(self.findings) - 1} more" if self.findings[1:] else ""
        return f"NOT calibrated {subject}: {self.findings[0].text}{others}"


class Checks:
    """Every check of a placement, with ``features`` of the data in a row for each data set.

    ``sizes`` and ``p_values`` have an array for each name in ``TOLERANCES``. A size is one for each
    parameter, except that ``correlation`` has one for each of ``pairs``, and ``tarp`` only one.
    """

    def __init__(self, columns: Sequence[str], placement: Placement, features: Array) -> None:
        from scipy.special import chdtr, kolmogorov, ndtr

        self.columns, self.placement = tuple(columns), placement
        self.pairs = np.triu_indices(placement.residuals.shape[1], 1)
        ranks, count = placement.ranks, len(placement.ranks)
        correlation, correlation_score = self._forecast(np.hstack([features, placement.pooled]))
        scores = normal_scores(ranks)
        variances = scores.var(axis=0, ddof=1)
        self.sizes: dict[str, Array] = {
            # A posterior that lies too high puts the truth low.
            "bias": -scores.mean(axis=0),
            "width": -np.log(variances) / 2,
            "data_bias": normal_scores(self.data_ranks).mean(axis=0),
            "data_width": normal_scores(self.spread_ranks).mean(axis=0),
            "shape": distance_from_uniform(ranks),
            "correlation": correlation,
            "tarp": distance_from_uniform(placement.tarp_ranks[:, None]),
        }
        scaled = {check: size * math.sqrt(count) for check, size in self.sizes.items()}
        below = chdtr(count - 1, (count - 1) * variances)
        self.p_values: dict[str, Array] = {
            "bias": 2 * ndtr(-np.abs(scaled["bias"])),
            "width": 2 * np.minimum(below, 1 - below),
            "data_bias": ndtr(-scaled["data_bias"]),
            "data_width": ndtr(-scaled["data_width"]),
            "shape": kolmogorov(scaled["shape"]),
            "correlation": np.minimum(3 * ndtr(-correlation_score), 1),
            "tarp": kolmogorov(scaled["tarp"]),
        }

    def _forecast(self, features: Array) -> tuple[Array, Array]:
        """Set the data-dependent ranks. Return each pair's error of correlation, and its z."""
        residuals, (first, second) = self.placement.residuals, self.pairs
        both = np.hstack([self.placement.ranks, central(self.placement.ranks)])
        scores, (count, size) = normal_scores(both), both.shape

        def errors(rows: slice) -> Array:
            return np.hstack([scores[rows], residuals[rows, first] * residuals[rows, second]])

        mirrored, totals = [], np.zeros((3, len(first)))
        for found, is_negative in forecast_signs(features, errors):
            mirrored.append(is_negative[:, :size])
            products = found[:, size:]
            signed = np.where(is_negative[:, size:], -products, products)
            totals += np.sum([products, signed, products**2], axis=1)
        turned = np.where(np.concatenate(mirrored), 1 - both, both)
        self.data_ranks, self.spread_ranks = np.hsplit(turned, 2)

        largest = np.maximum(np.abs(totals[0]), totals[1])
        # The floors keep a skewed posterior, whose residuals are nearly all small, from counting.
        sds = np.sqrt(np.maximum((residuals**2).mean(axis=0), 1))
        sizes = largest / (count * sds[first] * sds[second])
        return sizes, largest / np.sqrt(np.maximum(totals[2], count))

    def verdict(self) -> Calibration:
        """Of each parameter's errors only the gravest is given, as one brings others with it."""
        failures = []
        for check, sizes in self.sizes.items():
            excess = np.abs(sizes) / TOLERANCES[check]
            is_significant = self.p_values[check] * len(sizes) * len(TOLERANCES) < FALSE_ALARMS
            for index in np.flatnonzero(is_significant & (excess > 1)).tolist():
                is_vague = check in ("shape", "correlation", "tarp")
                failures.append((is_vague, check == "tarp", -excess[index], check, index))
        findings: list[Finding] = []
        named: set[str] = set()
        for *_, check, index in sorted(failures):
            finding = self._finding(check, index)
            if named.isdisjoint(finding.columns):
                findings.append(finding)
                named.update(finding.columns)
        bias, width = self.sizes["bias"].tolist(), np.exp(self.sizes["width"]).tolist()
        by_name = (dict(zip(self.columns, figures, strict=True)) for figures in (bias, width))
        return Calibration(len(self.data_ranks), next(by_name), next(by_name), tuple(findings))

    def _finding(self, check: str, index: int) -> Finding:
        size = float(self.sizes[check][index])
        if check == "tarp":
            return Finding(check, self.columns, f"joint coverage is off by up to {size:.0%}")
        if check == "correlation":
            pair = tuple(self.columns[members[index]] for members in self.pairs)
            return Finding(check, pair, f"{pair[0]} and {pair[1]} have the wrong correlation")
        texts = {
            "bias": f"is too {'high' if size > 0 else 'low'} by {abs(size):.2f} sd",
            "width": f"is too {'wide' if size > 0 else 'narrow'} (x{math.exp(size):.2f})",
            "data_bias": f"misses what the data say of it, by {size:.2f} sd",
            "data_width": "has a spread that does not follow the data",
            "shape": f"has the wrong shape, with quantiles off by up to {size:.0%}",
        }
        return Finding(check, (self.columns[index],), f"{self.columns[index]} {texts[check]}")
