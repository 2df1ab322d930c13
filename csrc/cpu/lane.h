// SIMD lanes. This is the only file that names an instruction set's intrinsics.
#pragma once

#include "math/base.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "abi_fast needs an x86-64 or 64-bit Arm processor"
#endif

namespace abi_fast::ABI_TARGET {

#if defined(__AVX512F__)
constexpr int lane_count = 16;
constexpr int register_count = 32;
#define ABI_X86(name) _mm512_##name
#elif defined(__AVX2__)
constexpr int lane_count = 8;
constexpr int register_count = 16;
#define ABI_X86(name) _mm256_##name
#elif defined(__x86_64__)
constexpr int lane_count = 4;
constexpr int register_count = 16;
#define ABI_X86(name) _mm_##name
#else
constexpr int lane_count = 4;
constexpr int register_count = 32;
#endif

using Float = float __attribute__((vector_size(4 * lane_count)));
using Int = int __attribute__((vector_size(4 * lane_count)));
using Word = unsigned __attribute__((vector_size(4 * lane_count)));
using Mask = Int;

ABI_FUNCTION Word to_bits(Float x) { return (Word)x; }
ABI_FUNCTION Float from_bits(Word x) { return (Float)x; }
ABI_FUNCTION Word to_word(Int x) { return (Word)x; }
ABI_FUNCTION Int to_signed(Word x) { return (Int)x; }
ABI_FUNCTION Float to_float(Int x) { return __builtin_convertvector(x, Float); }
ABI_FUNCTION Int truncate(Float x) { return __builtin_convertvector(x, Int); }

// 0, 1, 2, ...: each lane's distance from the first.
ABI_FUNCTION Int lane_offsets() {
  Int offsets{};
  for (int lane = 0; lane < lane_count; ++lane) offsets[lane] = lane;
  return offsets;
}

// A typedef, since Clang ignores the alignment in an alias.
typedef float UnalignedFloat __attribute__((vector_size(4 * lane_count), aligned(4)));
static_assert(alignof(UnalignedFloat) == alignof(float));
ABI_FUNCTION Float load(const float* source) { return *(const UnalignedFloat*)source; }
ABI_FUNCTION void store(float* target, Float value) { *(UnalignedFloat*)target = value; }

// Starts to bring a cache line in from memory.
ABI_FUNCTION void prefetch(const void* address) { __builtin_prefetch(address); }

// One lane of a vector, and a vector from `value(lane)`: for the ends of a kernel, not its middle.
template <class Vector>
ABI_FUNCTION auto lane_of(Vector vector, int lane) {
  return vector[lane];
}

// As one initialiser, since GCC sends a wide vector that is filled lane by lane through memory.
template <class Vector, int... lanes, class Function>
ABI_FUNCTION Vector from_lanes(Function value) {
  using Value = decltype(+Vector{}[0]);
  if constexpr (sizeof...(lanes) * sizeof(Value) == sizeof(Vector)) {
    return Vector{Value(value(lanes))...};
  } else {
    return from_lanes<Vector, lanes..., sizeof...(lanes)>(value);
  }
}

// A register of doubles holds one of `double_parts` parts of the lanes.
constexpr int double_parts = 2;
using Double = double __attribute__((vector_size(4 * lane_count)));
using DoubleBits = Key __attribute__((vector_size(4 * lane_count)));

ABI_FUNCTION DoubleBits to_bits(Double x) { return (DoubleBits)x; }
ABI_FUNCTION Double from_bits(DoubleBits x) { return (Double)x; }

// All the lanes of a Float or an Int, as doubles.
template <class Vector>
ABI_FUNCTION void widen(Vector vector, Double (&parts)[double_parts]) {
  using Whole = double __attribute__((vector_size(8 * lane_count)));
  const Whole whole = __builtin_convertvector(vector, Whole);
  __builtin_memcpy(parts, &whole, sizeof whole);
}

// Which of all the lanes are at most `limit`.
ABI_FUNCTION Mask at_most(const Double (&parts)[double_parts], double limit) {
  using Whole = Index __attribute__((vector_size(8 * lane_count)));
  const decltype(parts[0] <= limit) tests[] = {parts[0] <= limit, parts[1] <= limit};
  Whole whole;
  __builtin_memcpy(&whole, tests, sizeof whole);
  return __builtin_convertvector(whole, Mask);
}

#ifdef ABI_X86

// Where either is NaN these give b, which clamp() relies on.
ABI_FUNCTION Float minimum(Float a, Float b) { return ABI_X86(min_ps)(a, b); }
ABI_FUNCTION Float maximum(Float a, Float b) { return ABI_X86(max_ps)(a, b); }
ABI_FUNCTION Float square_root(Float x) { return ABI_X86(sqrt_ps)(x); }

ABI_FUNCTION bool any(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask((__m512i)mask) != 0;
#else
  return ABI_X86(movemask_ps)((Float)mask) != 0;
#endif
}

// 64 bits a lane, laid out as the widening multiply leaves them, so that a chain of products needs
// no shuffle.
struct Long {
  using Pairs = Key __attribute__((vector_size(4 * lane_count)));
  Pairs even, odd;
};

// The high word is unspecified.
ABI_FUNCTION Long as_low_word(Word x) { return {(Long::Pairs)x, (Long::Pairs)x >> 32}; }

ABI_FUNCTION Word low_word(Long x) {
  return (lane_offsets() & 1) != 0 ? (Word)(x.odd << 32) : (Word)x.even;
}

ABI_FUNCTION Long multiply_low_word(Long a, unsigned b) {
  using Operand = long long __attribute__((vector_size(4 * lane_count)));
  const Operand factor = (Operand)(b + Word{});
  return {(Long::Pairs)ABI_X86(mul_epu32)((Operand)a.even, factor),
          (Long::Pairs)ABI_X86(mul_epu32)((Operand)a.odd, factor)};
}

// As a low word: the high word of `a`, the low word of `b` and `key`, joined by exclusive or.
ABI_FUNCTION Long mix_words(Long a, Long b, unsigned key) {
  return {(a.even >> 32) ^ (Long::Pairs)((Word)b.even ^ key),
          (a.odd >> 32) ^ (Long::Pairs)((Word)b.odd ^ key)};
}

// Four floats from each of lane_count / 4 places, `stride` apart.
ABI_FUNCTION Float load_fours(const float* source, [[maybe_unused]] int stride) {
#if defined(__AVX512F__)
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu2_m128(source + stride, source)),
                            _mm256_loadu2_m128(source + 3 * stride, source + 2 * stride), 1);
#elif defined(__AVX2__)
  return _mm256_loadu2_m128(source + stride, source);
#else
  return load(source);
#endif
}

// Alternates the first halves, and the second halves, of each group of four lanes.
ABI_FUNCTION Float zip_front(Float a, Float b) { return ABI_X86(unpacklo_ps)(a, b); }
ABI_FUNCTION Float zip_back(Float a, Float b) { return ABI_X86(unpackhi_ps)(a, b); }

// Subnormal floats cost a hundred cycles each on some processors, so kernels treat them as zero.
template <bool flush>
class SubnormalMode {
 public:
  SubnormalMode() : saved_(_mm_getcsr()) { _mm_setcsr(flush ? saved_ | 0x8040 : saved_ & ~0x8040); }
  ~SubnormalMode() { _mm_setcsr(saved_); }

 private:
  unsigned saved_;
};

using FlushSubnormals = SubnormalMode<true>;
using KeepSubnormals = SubnormalMode<false>;

#else

ABI_FUNCTION Float minimum(Float a, Float b) { return vminq_f32(a, b); }
ABI_FUNCTION Float maximum(Float a, Float b) { return vmaxq_f32(a, b); }
ABI_FUNCTION Float square_root(Float x) { return vsqrtq_f32(x); }
ABI_FUNCTION bool any(Mask mask) { return vmaxvq_u32((Word)mask) != 0; }

struct Long {
  Word low, high;
};

ABI_FUNCTION Long as_low_word(Word x) { return {x, x}; }
ABI_FUNCTION Word low_word(Long x) { return x.low; }
ABI_FUNCTION Long mix_words(Long a, Long b, unsigned key) {
  return as_low_word(a.high ^ (b.low ^ key));
}

ABI_FUNCTION Long multiply_low_word(Long a, unsigned b) {
  const Word front = (Word)vmull_n_u32(vget_low_u32(a.low), b);
  const Word back = (Word)vmull_high_n_u32(a.low, b);
  return {vuzp1q_u32(front, back), vuzp2q_u32(front, back)};
}

ABI_FUNCTION Float load_fours(const float* source, int) { return load(source); }
ABI_FUNCTION Float zip_front(Float a, Float b) { return vzip1q_f32(a, b); }
ABI_FUNCTION Float zip_back(Float a, Float b) { return vzip2q_f32(a, b); }

// Arm handles subnormal floats at full speed.
struct FlushSubnormals {};
struct KeepSubnormals {};

#endif

// With `in_pairs`, each lane of a and b is two bfloat16, and the sum gains both their products.
template <bool in_pairs>
ABI_FUNCTION void add_product(Float& sum, Float a, Float b) {
#ifdef __AVX512BF16__
  if constexpr (in_pairs) sum = _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#endif
  if constexpr (!in_pairs) sum += a * b;
}

// From lane_count lines of four floats to four lines of lane_count.
ABI_FUNCTION void transpose_four_columns(const float* in, int in_stride, float* out, int stride) {
  Float lines[4];
  for (int line = 0; line < 4; ++line)
    lines[line] = load_fours(in + line * in_stride, 4 * in_stride);
  const Float even_front = zip_front(lines[0], lines[2]), odd_front = zip_front(lines[1], lines[3]);
  const Float even_back = zip_back(lines[0], lines[2]), odd_back = zip_back(lines[1], lines[3]);
  store(out, zip_front(even_front, odd_front));
  store(out + stride, zip_back(even_front, odd_front));
  store(out + 2 * stride, zip_front(even_back, odd_back));
  store(out + 3 * stride, zip_back(even_back, odd_back));
}

}  // namespace abi_fast::ABI_TARGET
