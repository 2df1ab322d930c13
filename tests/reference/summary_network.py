"""The summary network in plain float64 NumPy."""

import numpy as np
from scipy.special import expit

from tests.reference.flow import conditioner


def row_inputs(architecture, channels):
    """From one data set's ``(channels, rows)``."""
    length = channels.shape[1]
    columns = [
        np.convolve(channels[channel], np.r_[np.zeros(lag), np.ones(span) / span])[:length]
        for channel, lag, span in architecture.taps
    ]
    if architecture.row.inputs > len(columns):
        middle = np.arange(length) + 0.5
        columns += [3 * middle / end - 1.5 for end in (length, architecture.longest)]
        columns += [2 / (middle + 0.5)]
        columns += [1.5 * np.cos(np.pi * waves * middle / length) for waves in (1, 2, 3)]
    return np.column_stack(columns)


def summaries(architecture, weights, channels, statistics):
    guide, row, head = architecture.dense_layers(np.asarray(weights, np.float64))
    inputs, hidden = row_inputs(architecture, channels.astype(np.float64)), 0
    shift = conditioner(guide, statistics)
    for matrix, bias in row[:-1]:
        sums, shift = inputs @ matrix.T + bias + shift, 0
        inputs = hidden = hidden + sums * expit(sums)
    times = (np.arange(len(hidden)) + 0.5) / len(hidden)
    profiles = np.cos(np.pi * np.arange(architecture.profiles)[:, None] * times)
    return conditioner(head, np.append(statistics, profiles @ hidden / len(hidden)))
