"""The paper's classifier two-sample test: 0.5 where the samples cannot be told apart."""

import numpy as np
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier

from abi_fast.diagnostics import classifier


def _scikit_learn(x, labels, held_out, width, seed):
    network = MLPClassifier((width, width), max_iter=10_000, random_state=seed)
    return network.fit(x, labels).predict(held_out)


SCORERS = {"numba": classifier.fit_predict, "sklearn": _scikit_learn}


def fold_accuracy(reference, draws, fold, scorer="numba"):
    """Held-out accuracy on one of the five folds. The paper's score is their mean."""
    if draws.shape != reference.shape or not np.isfinite(draws).all():
        raise ValueError(f"the draws must be finite and of shape {reference.shape}")
    x = (np.vstack([reference, draws]) - reference.mean(axis=0)) / reference.std(axis=0, ddof=1)
    x = x.astype(np.float32)
    labels = np.arange(len(x)) >= len(reference)
    train, test = list(KFold(5, shuffle=True, random_state=1).split(x))[fold]
    predicted = SCORERS[scorer](x[train], labels[train], x[test], 10 * x.shape[1], 1)
    return float(np.mean(predicted == labels[test]))
