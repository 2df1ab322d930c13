// What every kernel is declared with, on any device.
#pragma once

#ifdef __CUDACC__
#define ABI_FUNCTION __device__ __forceinline__
#define ABI_ROUTINE __device__ __noinline__ inline
#define ABI_CALLED ABI_ROUTINE
#define ABI_UNROLL _Pragma("unroll")
#else
// Arithmetic on lanes, which must stay in registers.
#define ABI_FUNCTION inline __attribute__((always_inline))
// A larger piece that is worth a call.
#define ABI_ROUTINE inline
// A piece that stays a call even in a flattened loop, which it would swell for everything else.
#define ABI_CALLED inline __attribute__((noinline, flatten))
#define ABI_UNROLL _Pragma("GCC unroll 32")
#endif

// Declares a kernel's arguments once: Python packs them by reading the same text. A field is a
// scalar or a pointer, one to a statement, of a type listed in abi_fast/backends/calls.py.
#define ABI_ARGUMENTS(Name, ...) \
  struct Name __VA_ARGS__;       \
  constexpr char Name##Declaration[] = #__VA_ARGS__

namespace abi_fast {

using Index = long long;
using Key = unsigned long long;
using Byte = unsigned char;

// One piece of a launch: the work of one CPU thread, or of one CUDA block.
struct Task {
  Index index;     // from 0 to count
  Index count;     // tasks in this call
  Index group;     // groups run the whole sequence of calls, independently of each other
  Index repeat;    // times that this group has been through the sequence
  float* scratch;  // private to the task, uninitialised, 64-byte aligned
};

}  // namespace abi_fast
