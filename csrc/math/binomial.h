// Binomial variates on lanes, for up to a million tries. The helpers take a chance of at most 1/2.
#pragma once

#include "math/distributions.h"

namespace abi_fast::ABI_TARGET {

// For up to 64 tries, given ways(k), the binomial coefficients. Every lane walks the whole
// distribution function: that is cheaper than a loop whose end cannot be predicted.
template <class Ways>
ABI_FUNCTION Float binomial_of_few(Float uniform, int tries, Float chance, Ways ways) {
  Float term = splat(1.0f), power = 1.0f - chance;
  const Float odds = chance / power;
  for (int bits = tries; bits > 0; bits >>= 1, power *= power) {
    if (bits & 1) term *= power;
  }
  Float sum = term;
  Int count{};
  for (int next = 1; next <= tries; ++next) {
    // The sign of the difference, which is cheaper than a select.
    count += to_signed(to_bits(sum - uniform) >> 31);
    term *= odds;
    sum += ways(next) * term;
  }
  // What rounding leaves over goes to the middle, where it does not show, and not to the far end.
  return to_float(uniform > sum ? truncate(float(tries) * chance) : count);
}

// For a mean below 10. A lane stops where its sum no longer grows.
ABI_FUNCTION Float binomial_by_inversion(Float uniform, float tries, Float chance) {
  const Float odds = chance / (1.0f - chance);
  Float mass = exp(tries * log_one_plus(-chance)), sum = mass, count{};
  for (float next = 1.0f; next <= tries; next += 1.0f) {
    mass *= odds * ((tries - next + 1.0f) / next);
    const Mask goes_on = uniform > sum && sum + mass > sum;
    if (!any(goes_on)) break;
    count = goes_on ? splat(next) : count;
    sum += mass;
  }
  return count;
}

// log(k!), less Stirling's (k + 1/2) log(k + 1) - (k + 1) + log(2 pi) / 2.
ABI_FUNCTION Float stirling_remainder(Float k) {
  const Float inverse = 1.0f / (k + 1.0f);
  const Float series = inverse * polynomial(inverse * inverse, 1.0f / 12, -1.0f / 360, 1.0f / 1260);
  return k == 0.0f ? splat(0.0810614668f) : series;
}

// Hörmann's transformed rejection (BTRS, 1993), for a mean of at least 10. Counts are measured from
// the mode, so that no large terms cancel.
ABI_FUNCTION Float binomial_by_rejection(Stream& stream, float tries, Float chance) {
  const Float sd = square_root(tries * chance * (1.0f - chance));
  const Float slope = 1.15f + 2.53f * sd;
  const Float bend = -0.0873f + 0.0248f * slope + 0.01f * chance;
  const Float height = (2.83f + 5.1f / slope) * sd;
  const Float mode = to_float(truncate((tries + 1.0f) * chance));
  const Float centre = (tries * chance - mode) + 0.5f;
  const Float below = mode + 1.0f, above = tries - mode + 1.0f;
  const Float tilt = log(chance * above / ((1.0f - chance) * below));
  const Float remainders = stirling_remainder(mode) + stirling_remainder(tries - mode);
  return first_accepted(stream, [&](Stream& branch, Float& count) {
    const Float offset = branch.uniform() - 0.5f;
    const Float margin = 0.5f - absolute(offset);
    const Float point = clamp((2.0f * bend / margin + slope) * offset + centre, -2e6f, 2e6f);
    const Float whole = to_float(truncate(point));
    const Float shift = whole > point ? whole - 1.0f : whole;
    count = mode + shift;
    const Float log_ratio = shift * tilt - (count + 0.5f) * log_one_plus(shift / below) -
                            (tries - count + 0.5f) * log_one_plus(-shift / above) + remainders -
                            stirling_remainder(count) - stirling_remainder(tries - count);
    const Float level = branch.uniform() * height / (bend / (margin * margin) + slope);
    return count >= 0.0f && count <= tries && log(level) <= log_ratio;
  });
}

// For any number of tries. It uses up the stream, so give it a branch.
ABI_CALLED Float binomial_of_many(Stream stream, float tries, Float chance) {
  const Mask is_rare = !(tries * chance >= 10.0f);
  const Float count = binomial_by_inversion(stream.uniform(), tries, is_rare ? chance : Float{});
  if (!any(!is_rare)) return count;
  const Float common = binomial_by_rejection(stream, tries, is_rare ? splat(0.5f) : chance);
  return is_rare ? count : common;
}

// The successes, from a `sample(chance)` of the rarer outcome. A NaN probability gives NaN.
template <class Sample>
ABI_FUNCTION Float successes(float tries, Float probability, Sample sample) {
  const Float count = sample(minimum(probability, 1.0f - probability));
  return (probability > 0.5f ? tries - count : count) + 0.0f * probability;
}

ABI_FUNCTION Float binomial(Stream& stream, float tries, Float probability) {
  return successes(tries, probability,
                   [&](Float chance) { return binomial_of_many(stream.branch(), tries, chance); });
}

}  // namespace abi_fast::ABI_TARGET
