// Two populations that change each other's growth rate: an epidemic, and predators with prey.
#pragma once

#include "math/binomial.h"
#include "math/simulators/operands.h"

namespace abi_fast::ABI_TARGET {

// Its logarithm grows at `rate + coupling * (the size of the other population)`.
struct Population {
  Float log_size;
  Float rate;
  Float coupling;
};

// One step of Taylor's method on the logarithms, of at most `limit`; returns its length. Each lane
// chooses its own from the last terms, so that the accuracy does not depend on the prior.
ABI_FUNCTION Float taylor_step(Population (&pair)[2], Float limit) {
  constexpr int order = 8;
  constexpr float tolerance = 4e-6f;
  // Series in time, of each size and of the derivative of its logarithm.
  Float sizes[2][order], growths[2][order];
  ABI_UNROLL
  for (int one = 0; one < 2; ++one) sizes[one][0] = exp(pair[one].log_size);
  const Float pulls[2] = {pair[0].coupling * sizes[1][0], pair[1].coupling * sizes[0][0]};
  const Float rates[2] = {pair[0].rate + pulls[0], pair[1].rate + pulls[1]};
  // In this unit of time the terms are of order one, and cannot overflow.
  const Float unit = 1.0f / (maximum(absolute(rates[0]), absolute(rates[1])) +
                             square_root(absolute(pulls[0] * pulls[1])) + 1e-3f);
  ABI_UNROLL
  for (int one = 0; one < 2; ++one) growths[one][0] = unit * rates[one];
  ABI_UNROLL
  for (int term = 1; term < order; ++term) {
    ABI_UNROLL
    for (int one = 0; one < 2; ++one) {
      Float sum{};
      ABI_UNROLL
      for (int part = 1; part < term; ++part)
        sum += sizes[one][part] * growths[one][term - 1 - part];
      sizes[one][term] = (sum + sizes[one][0] * growths[one][term - 1]) * (1.0f / term);
      growths[1 - one][term] = unit * pair[1 - one].coupling * sizes[one][term];
    }
  }
  // Two orders, since either may be passing through zero.
  Float last{};
  ABI_UNROLL
  for (int one = 0; one < 2; ++one) {
    last += absolute(growths[one][order - 1]) + 0.25f * absolute(growths[one][order - 2]);
  }
  const Float reach = square_root(square_root(square_root(order * tolerance / last)));
  // However small a population is, the series of its exponential growth only reaches so far.
  const Float length = minimum(limit, unit * minimum(splat(4.0f), reach));
  const Float step = length / unit;
  ABI_UNROLL
  for (int one = 0; one < 2; ++one) {
    Float change{};
    ABI_UNROLL
    for (int term = order; term > 0; --term) {
      change = (change + growths[one][term - 1] * (1.0f / term)) * step;
    }
    pair[one].log_size = limit > 0.0f ? pair[one].log_size + change : pair[one].log_size;
  }
  return length;
}

// A lane that cannot get to the end within the budget fails.
ABI_ROUTINE void advance(Population (&pair)[2], float interval) {
  Float left = splat(interval);
  for (int steps = 0; steps < 2000 && any(left > 0.0f); ++steps) left -= taylor_step(pair, left);
  for (Population& one : pair) one.log_size = left > 0.0f ? failure() : one.log_size;
}

constexpr int observation_times = 10;

ABI_CALLED void sir(Inputs inputs, Stream stream, Outputs outputs) {
  enum { contact_rate, recovery_rate };
  // The susceptible and the infected, as shares of a million people of whom one is infected.
  Population pair[2] = {{splat(-1e-6f), Float{}, -inputs[contact_rate]},
                        {splat(-13.8155106f), -inputs[recovery_rate], inputs[contact_rate]}};
  for (int time = 0; time < observation_times; ++time) {
    if (time > 0) advance(pair, 17.0f);
    outputs.set(time, binomial(stream, 1000.0f, clamp(exp(pair[1].log_size), 0.0f, 1.0f)));
  }
}

ABI_CALLED void lotka_volterra(Inputs inputs, Stream stream, Outputs outputs) {
  enum { prey_birth, predation, predator_death, predator_birth };
  // Thirty prey and one predator.
  Population pair[2] = {{splat(3.40119738f), inputs[prey_birth], -inputs[predation]},
                        {Float{}, -inputs[predator_death], inputs[predator_birth]}};
  for (int time = 0; time < observation_times; ++time) {
    if (time > 0) advance(pair, 2.1f);
    for (int one = 0; one < 2; ++one) {
      // Sizes are seen from 1e-10 to 1e4.
      const Float log_size = clamp(pair[one].log_size, -23.0258509f, 9.21034037f);
      outputs.set(one * observation_times + time, exp(log_size + 0.1f * stream.normal()));
    }
  }
}

}  // namespace abi_fast::ABI_TARGET
