// A CUDA thread as a single lane. cpu/lane.h documents the same names.
#pragma once

#include "math/base.h"

namespace abi_fast::ABI_TARGET {

constexpr int lane_count = 1;

using Float = float;
using Int = int;
using Word = unsigned;
using Mask = bool;

ABI_FUNCTION Word to_bits(Float x) { return __float_as_uint(x); }
ABI_FUNCTION Float from_bits(Word x) { return __uint_as_float(x); }
ABI_FUNCTION Word to_word(Int x) { return Word(x); }
ABI_FUNCTION Int to_signed(Word x) { return Int(x); }
ABI_FUNCTION Float to_float(Int x) { return Float(x); }
ABI_FUNCTION Int truncate(Float x) { return __float2int_rz(x); }
ABI_FUNCTION Int lane_offsets() { return 0; }
ABI_FUNCTION Float load(const float* source) { return *source; }
ABI_FUNCTION void store(float* target, Float value) { *target = value; }
ABI_FUNCTION void prefetch(const void*) {}

ABI_FUNCTION void transpose_four_columns(const float* in, int, float* out, int stride) {
  for (int column = 0; column < 4; ++column) out[column * stride] = in[column];
}

template <class Vector>
ABI_FUNCTION Vector lane_of(Vector vector, int) {
  return vector;
}

template <class Vector, class Function>
ABI_FUNCTION Vector from_lanes(Function value) {
  return value(0);
}

constexpr int double_parts = 1;
using Double = double;
using DoubleBits = Key;

ABI_FUNCTION DoubleBits to_bits(Double x) { return DoubleBits(__double_as_longlong(x)); }
ABI_FUNCTION Double from_bits(DoubleBits x) { return __longlong_as_double(Index(x)); }

template <class Vector>
ABI_FUNCTION void widen(Vector vector, Double (&parts)[double_parts]) {
  parts[0] = vector;
}

ABI_FUNCTION Mask at_most(const Double (&parts)[double_parts], double limit) {
  return parts[0] <= limit;
}

// Not fminf and fmaxf, which would hide a NaN.
ABI_FUNCTION Float minimum(Float a, Float b) { return a < b ? a : b; }
ABI_FUNCTION Float maximum(Float a, Float b) { return a > b ? a : b; }
ABI_FUNCTION Float square_root(Float x) { return sqrtf(x); }
ABI_FUNCTION bool any(Mask mask) { return mask; }

struct Long {
  Word low, high;
};

ABI_FUNCTION Long as_low_word(Word x) { return {x, x}; }
ABI_FUNCTION Word low_word(Long x) { return x.low; }
ABI_FUNCTION Long mix_words(Long a, Long b, unsigned key) {
  return as_low_word(a.high ^ (b.low ^ key));
}

ABI_FUNCTION Long multiply_low_word(Long a, unsigned b) { return {a.low * b, __umulhi(a.low, b)}; }

}  // namespace abi_fast::ABI_TARGET
