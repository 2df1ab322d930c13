// A normal variate from one word, for models whose cost is the number of Philox blocks.
#pragma once

#include "math/elementary.h"

namespace abi_fast::ABI_TARGET {

// The inverse of the distribution function, out to 6.3 and never zero. The variables are those of
// Giles, "Approximating the erfinv function" (2011); the polynomials interpolate at Chebyshev
// points, to 2 parts in ten million.
ABI_FUNCTION Float normal_quantile(Word word) {
  // The size and its distance from one are converted apart, so that each is precise near zero.
  const Float size = to_float(to_signed(word & 0x7fffffffu)) * 0x1p-31f + 0x1p-32f;
  const Float rest = to_float(to_signed(~word & 0x7fffffffu)) * 0x1p-31f + 0x1p-32f;
  const Float depth = -log(rest * (1.0f + size));
  Float factor = polynomial(depth - 2.5f, 2.12331347f, 0.348802717f, -0.0059076601f,
                            -0.00177308282f, 0.000308741177f, -6.19474573e-06f, -4.88579604e-06f,
                            4.83978825e-07f, 3.19696802e-08f);
  if (any(depth > 5.0f)) {
    const Float tail =
        polynomial(square_root(depth) - 3.5f, 4.71708878f, 1.42463625f, 0.00464596674f,
                   -0.00293822199f, 0.00148342502f, -0.000891231751f, 0.000727167904f,
                   -0.000414656765f, 2.2612006e-05f, 4.97612632e-05f);
    factor = depth > 5.0f ? tail : factor;
  }
  return from_bits(to_bits(size * factor) ^ (word & 0x80000000u));
}

}  // namespace abi_fast::ABI_TARGET
