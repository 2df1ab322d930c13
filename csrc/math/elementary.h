// Elementary functions on lanes, good to a few parts in ten million. The polynomials interpolate
// at Chebyshev points.
#pragma once

#include "math/lane.h"

namespace abi_fast::ABI_TARGET {

constexpr float pi = 3.14159265f;
constexpr float log_two = 0.693147181f;
constexpr float log2_e = 1.44269504f;

// Added to a float below 2^22 in size, leaves the nearest integer in the low bits.
constexpr float rounding_shift = 12582912.0f;

// Coefficients from the constant term up.
ABI_FUNCTION Float polynomial(Float, float constant) { return splat(constant); }

template <class... Rest>
ABI_FUNCTION Float polynomial(Float x, float constant, Rest... rest) {
  return constant + x * polynomial(x, rest...);
}

// 2^x, saturating at 2^-126 and 2^126, so that it is never zero or infinite.
ABI_FUNCTION Float power_of_two(Float x) {
  x = clamp(x, -126.0f, 126.0f);
  const Float shifted = x + rounding_shift;
  const Float fraction = x - (shifted - rounding_shift);
  const Float whole_power = from_bits((to_bits(shifted) << 23) + 0x3f800000u);
  return whole_power * polynomial(fraction, 1.0f, 0.693147182f, 0.240223497f, 0.0555038117f,
                                  0.00966636837f, 0.00133813021f);
}

ABI_FUNCTION Float exp(Float x) { return power_of_two(x * log2_e); }

// For positive, normal x. A NaN or an infinity gives NaN.
ABI_FUNCTION Float log(Float x) {
  constexpr unsigned root_half_bits = 0x3f3504f3u;
  const Int exponent = to_signed(to_bits(x) - root_half_bits) >> 23;
  const Float mantissa = from_bits(to_bits(x) - (to_word(exponent) << 23));
  const Float ratio = (mantissa - 1.0f) / (mantissa + 1.0f);
  const Float series = polynomial(ratio * ratio, 2.0f, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
  return ratio * series + (to_float(exponent) * log_two + x * 0.0f);
}

ABI_FUNCTION Float sigmoid(Float x) { return 1.0f / (1.0f + power_of_two(x * -log2_e)); }

struct Direction {
  Float cosine;
  Float sine;
};

// Of an angle in whole turns, below 2^21 in size.
ABI_FUNCTION Direction direction(Float turns) {
  const Float shifted = 2.0f * turns + rounding_shift;
  const Word sign = to_bits(shifted) << 31;
  const Float x = turns - 0.5f * (shifted - rounding_shift);
  const Float square = x * x;
  const Float cosine = polynomial(square, 1.0f, -19.739172f, 64.9345703f, -85.2398682f, 56.2387f);
  const Float sine =
      x * polynomial(square, 6.28318548f, -41.3416824f, 81.602478f, -76.5811691f, 39.7598267f);
  return {from_bits(to_bits(cosine) ^ sign), from_bits(to_bits(sine) ^ sign)};
}

}  // namespace abi_fast::ABI_TARGET
