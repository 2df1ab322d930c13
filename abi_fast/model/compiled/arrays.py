"""The methods of ``rng`` that take or give whole arrays, as NumPy's ``Generator`` has them.

Each ``_method`` and ``_by_type`` is given the types of its arguments, and returns what to compile.
"""

import functools
import math
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import overload, overload_method

from abi_fast.model.compiled.continuous import shrunken_log_gamma
from abi_fast.model.compiled.discrete import below, binomial
from abi_fast.model.compiled.pipeline import INLINED_OPTIONS, inlined, routine
from abi_fast.model.compiled.stream import Rng, RngType, unit, unit_normal

_SUM_TOLERANCE = 1e-6

_method = functools.partial(overload_method, RngType, strict=False, jit_options=INLINED_OPTIONS)
_by_type = functools.partial(overload, strict=False, jit_options=INLINED_OPTIONS)


def _is_none(argument: Any) -> bool:
    return argument is None or isinstance(argument, types.NoneType | types.Omitted)


def _shape(size: Any) -> Any:
    """``size`` as a tuple."""


@_by_type(_shape)
def _shape_of(size: Any) -> Any:
    if _is_none(size):
        return lambda size: ()
    return (lambda size: size) if isinstance(size, types.BaseTuple) else (lambda size: (size,))


def _indexable(values: Any) -> Any:
    """A sequence that a variable can index, which a tuple of mixed types is not."""


@_by_type(_indexable)
def _indexable_of(values: Any) -> Any:
    is_flat = (
        isinstance(values, types.UniTuple | types.List) and values.dtype in types.number_domain
    )
    return (lambda values: values) if is_flat else (lambda values: np.asarray(values))


def _population(a: Any) -> Any:
    """What is chosen from: a sequence, or the numbers below an integer."""


@_by_type(_population)
def _population_of(a: Any) -> Any:
    return (lambda a: np.arange(a)) if isinstance(a, types.Integer) else (lambda a: np.asarray(a))


@inlined
def _check_probabilities(p: Any, count: int) -> float:
    if len(p) != count:
        raise ValueError("choice: a and p must have the same size")
    total = 0.0
    for index in range(count):
        if not p[index] >= 0:
            raise ValueError("choice: a probability is negative or NaN")
        total += p[index]
    if abs(total - 1) > _SUM_TOLERANCE:
        raise ValueError("choice: the probabilities do not sum to 1")
    return total


@inlined
def _pick(rng: Rng, count: int, p: Any) -> int:
    """One index below ``count``."""
    if count <= 0:
        raise ValueError("choice: a is empty or not positive")
    if p is None:
        return int(below(rng, np.uint64(count)))
    weights = _indexable(p)
    # The same sums as in the check, so that the last one is above the target.
    target, running, picked = unit(rng) * _check_probabilities(weights, count), 0.0, 0
    for index in range(count - 1):
        running += weights[index]
        picked += running <= target
    return picked


@routine
def _pick_many(rng: Rng, count: int, draws: int, replace: bool, p: Any) -> Any:
    if count <= 0 < draws:
        raise ValueError("choice: a is empty or not positive")
    if draws > count and not replace:
        raise ValueError("choice: cannot take more than the population without replacement")
    picked = np.empty(draws, np.int64)
    if p is None:
        remaining = np.arange(0 if replace else count)
        for draw in range(draws):
            if replace:
                picked[draw] = below(rng, np.uint64(count))
            else:
                other = draw + below(rng, np.uint64(count - draw))
                picked[draw], remaining[other] = remaining[other], remaining[draw]
        return picked
    weights = _indexable(p)
    _check_probabilities(weights, count)
    # A binary tree of sums, with the weights as leaves: a draw or a removal costs log(count).
    tree = np.empty(2 * count)
    for index in range(count):
        tree[count + index] = weights[index]
    for node in range(count - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]
    for draw in range(draws):
        if tree[1] == 0:
            raise ValueError("choice: fewer non-zero entries in p than size")
        node, target = 1, unit(rng) * tree[1]
        while node < count:
            node *= 2
            if target >= tree[node] and tree[node + 1] > 0:
                target -= tree[node]
                node += 1
        picked[draw] = node - count
        if not replace:
            tree[node] = 0
            while node > 1:
                node //= 2
                tree[node] = tree[2 * node] + tree[2 * node + 1]
    return picked


@_method("choice")
def _choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    def number(rng: Rng, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        return _pick(rng, int(a), p)

    def item(rng: Rng, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        return _indexable(a)[_pick(rng, len(a), p)]

    def numbers(rng: Rng, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        return _pick_many(rng, int(a), _count(_shape(size)), bool(replace), p).reshape(size)

    def items(rng: Rng, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        population = np.asarray(a)
        picked = _pick_many(rng, len(a), _count(_shape(size)), bool(replace), p)
        return population[picked].reshape(_shape(size) + population.shape[1:])

    if isinstance(a, types.Integer):
        return number if _is_none(size) else numbers
    return item if _is_none(size) else items


@inlined
def _count(shape: tuple[int, ...]) -> int:
    count = 1
    for length in (*shape, 1):
        if length < 0:
            raise ValueError("size is negative")
        count *= length
    return count


@_method("shuffle")
def _shuffle(rng: Any, x: Any) -> Any:
    def items(rng: Rng, x: Any) -> None:
        for last in range(len(x) - 1, 0, -1):
            other = below(rng, np.uint64(last + 1))
            x[last], x[other] = x[other], x[last]

    def rows(rng: Rng, x: Any) -> None:
        for last in range(len(x) - 1, 0, -1):
            first, second = x[last].flat, x[below(rng, np.uint64(last + 1))].flat
            for index in range(len(first)):
                first[index], second[index] = second[index], first[index]

    return rows if isinstance(x, types.Array) and x.ndim > 1 else items


@_method("permutation")
def _permutation(rng: Any, x: Any) -> Any:
    def permutation(rng: Rng, x: Any) -> Any:
        shuffled = _population(x).copy()
        rng.shuffle(shuffled)
        return shuffled

    return permutation


@routine
def _fill_multinomial(rng: Rng, n: int, p: Any, counts: Any) -> None:
    """As in NumPy, the last category takes whatever probability the others leave."""
    if len(p) == 0 or not n >= 0:
        raise ValueError("multinomial: pvals is empty, or n < 0")
    total = 0.0
    for index in range(len(p)):
        if not 0 <= p[index] <= 1 or total > 1 + 1e-12:
            raise ValueError("multinomial: pvals are not probabilities, or sum(pvals[:-1]) > 1")
        total += p[index]
    for row in counts:
        left, mass = int(n), 1.0
        for index in range(len(p) - 1):
            row[index] = binomial(rng, left, p[index] / mass if p[index] < mass else 1.0)
            left -= row[index]
            mass -= p[index]
        row[-1] = left


@_method("multinomial")
def _multinomial(rng: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    def multinomial(rng: Rng, n: Any, pvals: Any, size: Any = None) -> Any:
        counts = np.empty((_count(_shape(size)), len(pvals)), np.int64)
        _fill_multinomial(rng, n, _indexable(pvals), counts)
        return counts.reshape((*_shape(size), len(pvals)))

    return multinomial


@routine
def _fill_dirichlet(rng: Rng, alpha: Any, shares: Any) -> None:
    """Gamma draws over their sum, in logarithms so that small shapes do not underflow."""
    factor = 0.0
    for index in range(len(alpha)):
        if alpha[index] < 0:
            raise ValueError("dirichlet: alpha < 0")
        factor = max(factor, min(alpha[index], 1.0))
    for row in shares:
        largest, total = -math.inf, 0.0
        for index in range(len(alpha)):
            row[index] = shrunken_log_gamma(rng, float(alpha[index]), factor)
            largest = max(largest, row[index])
        for index in range(len(alpha)):
            row[index] = math.exp((row[index] - largest) / factor)
            total += row[index]
        for index in range(len(alpha)):
            row[index] /= total


@_method("dirichlet")
def _dirichlet(rng: Any, alpha: Any, size: Any = None) -> Any:
    def dirichlet(rng: Rng, alpha: Any, size: Any = None) -> Any:
        shares = np.empty((_count(_shape(size)), len(alpha)))
        _fill_dirichlet(rng, _indexable(alpha), shares)
        return shares.reshape((*_shape(size), len(alpha)))

    return dirichlet


@routine
def _square_root(cov: Any) -> Any:
    """A matrix whose product with its transpose is ``cov``, which may be singular.

    Cholesky's method, taking next the variable with the largest share of its variance left.
    """
    count = len(cov)
    rest, root = np.empty((count, count)), np.zeros((count, count))
    for i in range(count):
        for j in range(count):
            rest[i, j] = cov[i, j]
    for column in range(count):
        pivot, largest = -1, 1e-14
        for i in range(count):
            if rest[i, i] > largest * cov[i, i] > 0:
                pivot, largest = i, rest[i, i] / cov[i, i]
        if pivot < 0:
            break
        for i in range(count):
            root[i, column] = rest[i, pivot] / math.sqrt(rest[pivot, pivot])
        for i in range(count):
            for j in range(count):
                rest[i, j] -= root[i, column] * root[j, column]
    for i in range(count):
        for j in range(count):
            if not abs(rest[i, j]) <= 1e-6 * math.sqrt(cov[i, i]) * math.sqrt(cov[j, j]):
                raise ValueError("multivariate_normal: cov is not symmetric positive-semidefinite")
    return root


@routine
def _fill_normal(rng: Rng, mean: Any, cov: Any, draws: Any) -> None:
    if cov.shape != (len(mean), len(mean)):
        raise ValueError("multivariate_normal: cov must be square, and as long as mean")
    root = _square_root(cov)
    for row in draws:
        for i in range(len(mean)):
            row[i] = 0.0
        for j in range(len(mean)):
            z = unit_normal(rng)
            for i in range(len(mean)):
                row[i] += root[i, j] * z
        for i in range(len(mean)):
            row[i] += mean[i]


@_method("multivariate_normal")
def _multivariate_normal(rng: Any, mean: Any, cov: Any, size: Any = None) -> Any:
    def multivariate_normal(rng: Rng, mean: Any, cov: Any, size: Any = None) -> Any:
        draws = np.empty((_count(_shape(size)), len(mean)))
        _fill_normal(rng, _indexable(mean), _matrix(cov), draws)
        return draws.reshape((*_shape(size), len(mean)))

    return multivariate_normal


def _matrix(rows: Any) -> Any:
    """An array, or nested lists or tuples, as an array."""


@_by_type(_matrix)
def _matrix_of(rows: Any) -> Any:
    def copied(rows: Any) -> Any:
        matrix = np.empty((len(rows), len(rows[0])))
        for i in range(len(rows)):
            if len(rows[i]) != len(rows[0]):
                raise ValueError("multivariate_normal: the rows of cov differ in length")
            for j in range(len(rows[0])):
                matrix[i, j] = rows[i][j]
        return matrix

    if isinstance(rows, types.List):
        return copied
    return lambda rows: np.asarray(rows)
