"""Models with exact normal posteriors, and those posteriors spoiled in known ways."""

import dataclasses

import numpy as np

import abi_fast as abi


@dataclasses.dataclass(frozen=True)
class Linear:
    """θ ~ N(0, I) and x ~ N(θ @ mixing, I), in ``unit``, with an exact or a wrong posterior."""

    mixing: tuple = ((1.0,),)
    unit: float = 1.0
    offset: float = 0.0
    shift: float = 0.0
    stretch: float = 1.0
    correlation: float = 1.0
    is_blind: bool = False

    def model(self):
        mixing = np.array(self.mixing)

        @abi.batched
        def simulate(rng, theta):
            means = (theta - self.offset) / self.unit @ mixing
            return self.offset + self.unit * rng.normal(means)

        prior = abi.Prior(theta=abi.Normal(self.offset, self.unit, size=len(mixing)))
        return abi.Model(prior, simulate)

    def sample_many(self, datasets, draws, seed):
        mixing = np.array(self.mixing) * (not self.is_blind)
        covariance = np.linalg.inv(np.eye(len(mixing)) + mixing @ mixing.T)
        variances = np.diag(np.diag(covariance))
        means = (datasets - self.offset) / self.unit @ mixing.T @ covariance
        means += self.shift * np.sqrt(np.diag(covariance))
        factor = np.linalg.cholesky(variances + self.correlation * (covariance - variances))
        noise = np.random.default_rng(seed).normal(size=(len(means) * draws, len(mixing)))
        spread = (noise @ factor.T).reshape(len(means), draws, -1)
        return self.offset + self.unit * (means[:, None] + self.stretch * spread)


# The posterior's correlation is -0.67.
CORRELATED = Linear(mixing=((2.0, 1.0), (2.0, 0.0)))

SPOILED = {
    "shifted by half an sd": {"shift": 0.5},
    "sd times 0.75": {"stretch": 0.75},
    "sd times 1.4": {"stretch": 1.4},
    "the prior itself": {"is_blind": True},
    "no correlation": {"correlation": 0.0},
    "opposite correlation": {"correlation": -1.0},
}
