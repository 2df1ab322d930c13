// Models that are a formula of a few random numbers.
#pragma once

#include "math/binomial.h"
#include "math/normal_quantile.h"
#include "math/simulators/operands.h"

namespace abi_fast::ABI_TARGET {

// The inputs of a coin. After `flips` come the binomial coefficients from 1 up, if it has few.
struct Coin {
  enum { probability, flips };
  static ABI_FUNCTION bool has_few_flips(Inputs inputs) { return inputs.constant(flips) <= 64.0f; }
};

ABI_FUNCTION void few_flips(Inputs inputs, SharedWords<1> random, Outputs outputs) {
  const float tries = inputs.constant(Coin::flips);
  const auto ways = [&](int heads) { return inputs.constant(Coin::flips + heads); };
  outputs.set(0, successes(tries, inputs[Coin::probability], [&](Float chance) {
                return binomial_of_few(to_uniform(random.words[0]), int(tries), chance, ways);
              }));
}

ABI_FUNCTION void beta_binomial(Inputs inputs, Stream& stream, Outputs outputs) {
  if (Coin::has_few_flips(inputs)) return few_flips(inputs, stream.shared_words<1>(), outputs);
  outputs.set(0, binomial(stream, inputs.constant(Coin::flips), inputs[Coin::probability]));
}

ABI_FUNCTION void two_moons(Inputs inputs, SharedWords<2> random, Outputs outputs) {
  constexpr float root_half = 0.707106781f;
  const Float first = inputs[0], second = inputs[1];
  const Direction angle = direction(0.5f * to_uniform(random.words[0]) - 0.25f);
  const Float radius = 0.1f + 0.01f * normal_quantile(random.words[1]);
  outputs.set(0, radius * angle.cosine + (0.25f - root_half * absolute(first + second)));
  outputs.set(1, radius * angle.sine + root_half * (second - first));
}

ABI_CALLED void slcp(Inputs inputs, Stream stream, Outputs outputs) {
  constexpr float jitter = 1e-6f;
  const Float scale_a = inputs[2] * inputs[2], scale_b = inputs[3] * inputs[3];
  const Float up = sigmoid(2.0f * inputs[4]), down = sigmoid(-2.0f * inputs[4]);
  const Float variance_a = scale_a * scale_a + jitter;
  const Float sd_a = square_root(variance_a);
  const Float shared = (up - down) * scale_a * scale_b / sd_a;
  // The correlation is up - down, and one less its square is 4 up down, without cancellation.
  const Float unexplained = (jitter + 4.0f * up * down * scale_a * scale_a) / variance_a;
  const Float own = square_root(jitter + scale_b * scale_b * unexplained);
  ABI_UNROLL
  for (int point = 0; point < 4; ++point) {
    const Float noise = stream.normal();
    outputs.set(2 * point, inputs[0] + sd_a * noise);
    outputs.set(2 * point + 1, inputs[1] + shared * noise + own * stream.normal());
  }
}

ABI_CALLED void g_and_k(Inputs inputs, Stream stream, Outputs outputs) {
  enum { location, scale, skewness, kurtosis };
  const Float normal = normal_quantile(stream.word());
  // 1 + 0.8 tanh(g z / 2)
  const Float skew = 0.2f + 1.6f * sigmoid(inputs[skewness] * normal);
  const Float log_stretch = inputs[kurtosis] * log(1.0f + normal * normal);
  const Float value = inputs[location] + inputs[scale] * skew * exp(log_stretch) * normal;
  // Past this, exp() saturates.
  outputs.set(0, log_stretch < 87.0f ? value : failure());
}

}  // namespace abi_fast::ABI_TARGET
