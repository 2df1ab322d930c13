"""Models that are a formula of a few random numbers."""

import math

from abi_fast.checks import whole_number
from abi_fast.model.columns import Count, Real
from abi_fast.model.declarations import Length
from abi_fast.model.model import Model
from abi_fast.model.prior import Prior
from abi_fast.model.univariate import Beta, Uniform
from abi_fast.models.native import Input, ModelId, checked_prior, native_model
from abi_fast.models.parameters import Parameter

MOST_FLIPS = 1_000_000
FEW_FLIPS = 64  # Up to here the sampler takes a table of binomial coefficients.


def beta_binomial(flips: int = 10, *, trials: Length = None, prior: Prior | None = None) -> Model:
    """The number of ``heads`` in ``flips`` of a coin whose chance ``p`` is Beta(1, 1) by default.

    With ``trials``, a data set is that many such counts.

    >>> beta_binomial(20).simulate(2, given={"p": 1}).data
    array([20., 20.])
    """
    flips = whole_number("flips", flips, high=MOST_FLIPS)
    counts = range(1, flips + 1) if flips <= FEW_FLIPS else ()
    ways = [(f"ways_{heads}", float(math.comb(flips, heads))) for heads in counts]
    inputs: list[Input] = [Parameter("p", 0, 1), ("flips", flips), *ways]
    prior = checked_prior(prior, p=Beta(1, 1))
    return native_model(ModelId.BETA_BINOMIAL, inputs, prior, {"heads": Count(0, flips)}, trials)


def two_moons(*, trials: Length = None, prior: Prior | None = None) -> Model:
    """A point whose posterior is two crescents (Greenberg, Nonnenmacher and Macke, 2019).

    ``theta`` is two numbers, by default uniform from -1 to 1.

    >>> two_moons().simulate(100, seed=1).data.shape
    (100, 2)
    """
    prior = checked_prior(prior, theta=Uniform(-1, 1, size=2))
    outputs = {"x1": Real(), "x2": Real()}
    return native_model(ModelId.TWO_MOONS, [Parameter("theta", shape=(2,))], prior, outputs, trials)


def slcp(*, prior: Prior | None = None) -> Model:
    """Simple likelihood, complex posterior (Papamakarios, Sterratt and Murray, 2019).

    Four points from a bivariate normal with mean ``theta[:2]``, standard deviations
    ``theta[2:4] ** 2`` and correlation ``tanh(theta[4])``. The default prior is uniform from -3
    to 3.

    >>> slcp().simulate(100, seed=1).data.shape
    (100, 8)
    """
    prior = checked_prior(prior, theta=Uniform(-3, 3, size=5))
    outputs = {f"{axis}{point}": Real() for point in range(1, 5) for axis in "xy"}
    return native_model(ModelId.SLCP, [Parameter("theta", shape=(5,))], prior, outputs)


def g_and_k(trials: Length = 100, *, prior: Prior | None = None) -> Model:
    """Draws from the g-and-k distribution (Rayner and MacGillivray, 2002), which has no density.

    For a standard normal z, ``x = a + b (1 + 0.8 tanh(g z / 2)) (1 + z²)^k z``. By default each
    parameter is uniform from 0 to 10.

    >>> g_and_k(50).simulate(10, seed=1).data.shape
    (10, 50)
    """
    inputs = Parameter("a"), Parameter("b", 0), Parameter("g"), Parameter("k", 0)
    prior = checked_prior(prior, **{name: Uniform(0, 10) for name in "abgk"})
    return native_model(ModelId.G_AND_K, inputs, prior, {"x": Real()}, trials)
