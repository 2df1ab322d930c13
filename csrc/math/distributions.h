// Standard random variates on lanes, beyond the uniform, exponential and normal of a Stream.
// A rejection loop runs until its last lane accepts, on a branch of the stream.
#pragma once

#include "math/philox.h"

namespace abi_fast::ABI_TARGET {

// log(1 + x), for x above -1, with its precision kept near zero.
ABI_FUNCTION Float log_one_plus(Float x) {
  const Float ratio = x / (2.0f + x);
  const Float near = ratio * polynomial(ratio * ratio, 2.0f, 2.0f / 3, 2.0f / 5, 2.0f / 7);
  return absolute(x) < 0.25f ? near : log(maximum(1.0f + x, splat(0x1p-126f)));
}

// Each lane's first accepted candidate. `attempt(branch, candidate)` says which lanes accept.
template <class Attempt>
ABI_FUNCTION Float first_accepted(Stream& stream, Attempt attempt) {
  Stream branch = stream.branch();
  Float result{};
  Mask accepted{};
  // Every sampler here accepts over a third of the time, so only a NaN argument uses up the tries.
  for (int tries = 0; tries < 200 && any(!accepted); ++tries) {
    Float candidate;
    const Mask accepts = attempt(branch, candidate);
    result = accepted ? result : candidate;
    accepted = accepted || accepts;
  }
  return result;
}

ABI_FUNCTION Float gamma_centre(Float shape) {
  return shape < 1.0f ? shape + 2.0f / 3 : shape - 1.0f / 3;
}

// log(G / gamma_centre(shape)) for G ~ Gamma(shape), by Marsaglia and Tsang (2000). In this form a
// float holds it both for a tiny shape, where G underflows, and for a huge one, where G is sharp.
ABI_FUNCTION Float relative_log_gamma(Stream& stream, Float shape) {
  const Float centre = gamma_centre(shape);
  const Float spread = 1.0f / square_root(9.0f * centre);
  const Float raised = first_accepted(stream, [&](Stream& branch, Float& candidate) {
    const Float y = spread * branch.normal();
    const Float log_root = log_one_plus(y);
    // The log of the acceptance ratio is 3 centre times what is left of log(1 + y) after its cubic.
    const Float square = y * y;
    const Float series = square * square * polynomial(y, -1.0f / 4, 1.0f / 5, -1.0f / 6, 1.0f / 7);
    const Float direct = log_root - y * polynomial(y, 1.0f, -1.0f / 2, 1.0f / 3);
    const Float remainder = absolute(y) < 0.125f ? series : direct;
    const Float threshold = branch.exponential();
    candidate = 3.0f * log_root;
    return y > -1.0f && -3.0f * centre * remainder <= threshold;
  });
  Stream branch = stream.branch();
  if (!any(shape < 1.0f)) return raised;
  // A shape below one was raised by one, and a power of a uniform brings it back.
  const Float lowered = raised - branch.exponential() / maximum(shape, splat(1e-30f));
  return shape < 1.0f ? lowered : raised;
}

// The logit of a Beta(a, b) variate, less log(gamma_centre(a) / gamma_centre(b)).
ABI_FUNCTION Float relative_logit_beta(Stream& stream, Float a, Float b) {
  const Float first = relative_log_gamma(stream, a);
  return first - relative_log_gamma(stream, b);
}

// Student's t, over sqrt(half_df / gamma_centre(half_df)).
ABI_FUNCTION Float relative_student(Stream& stream, Float half_df) {
  const Float normal = stream.normal();
  return normal * exp(minimum(-0.5f * relative_log_gamma(stream, half_df), splat(80.0f)));
}

ABI_FUNCTION Float half_cauchy(Stream& stream) {
  // A ratio of sines, since a cosine near its zero has no relative precision.
  const Float uniform = stream.uniform();
  return direction(0.25f * uniform).sine / direction(0.25f * (1.0f - uniform)).sine;
}

// A standard normal within limits that hold a good part of it.
ABI_FUNCTION Float normal_between(Stream& stream, float low, float high) {
  return first_accepted(stream, [&](Stream& branch, Float& candidate) {
    candidate = branch.normal();
    return candidate > low && candidate < high;
  });
}

// `rate` times the distance of a truncated normal from its nearer limit (Robert, 1995). The
// proposal is the first `mass` of an exponential, and touches the normal at distance `contact`.
ABI_FUNCTION Float normal_tail(Stream& stream, float rate, float mass, float contact) {
  return first_accepted(stream, [&](Stream& branch, Float& candidate) {
    candidate = -log_one_plus(-mass * branch.uniform());
    const Float gap = candidate / rate - contact;
    return 0.5f * gap * gap <= branch.exponential();
  });
}

}  // namespace abi_fast::ABI_TARGET
