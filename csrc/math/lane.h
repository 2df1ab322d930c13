// The lane types: SIMD vectors on a CPU, and one thread's scalars under CUDA.
//
// Float, Int and Word (unsigned) are 32 bits a lane and have C++'s operators. A comparison gives a
// Mask, for `?:`, `&&`, `||`, `!` and any(). Both sides of a `?:` are computed.
#pragma once

#include "math/base.h"

#ifdef ABI_CUDA
#include "cuda/lane.h"
#else
#include "cpu/lane.h"
#endif

namespace abi_fast::ABI_TARGET {

ABI_FUNCTION Float splat(float value) { return value - Float{}; }
ABI_FUNCTION Word splat_word(unsigned value) { return value + Word{}; }
ABI_FUNCTION Float absolute(Float x) { return from_bits(to_bits(x) & 0x7fffffffu); }

// A NaN passes through.
ABI_FUNCTION Float clamp(Float x, float low, float high) {
  return minimum(splat(high), maximum(splat(low), x));
}

ABI_FUNCTION Index smaller(Index a, Index b) { return a < b ? a : b; }
ABI_FUNCTION Index divide_up(Index a, Index b) { return (a + b - 1) / b; }

}  // namespace abi_fast::ABI_TARGET
