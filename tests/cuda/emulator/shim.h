// Just enough of CUDA for a host compiler to run the real kernels. A block's threads are fibers,
// which take turns from one barrier to the next, so a missing barrier gives a wrong result.
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#include <functional>
#include <utility>

#define __global__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() emulator::wait_at(__LINE__)

struct Position {
  unsigned x, y;
};
static Position threadIdx, blockIdx, gridDim;

namespace abi_fast::ABI_TARGET {
constexpr size_t shared_guard_bytes = 1 << 14;
__align__(64) float shared_memory[(1 << 16) + shared_guard_bytes];
}  // namespace abi_fast::ABI_TARGET

namespace emulator {

struct Settings {
  int64_t columns, lines, threads, shared_bytes, backwards;
};

struct Fiber {
  jmp_buf place;
  int barrier;  // the line that it waits at, or 0 once it has finished
  char stack[1 << 17];
};

static Fiber fibers[ABI_BLOCK_THREADS];
static jmp_buf scheduler;
static std::function<void()> body;
static const char* fault;

// Unlike swapcontext, these jumps make no system call.
__attribute__((noinline)) static void wait_at(int line) {
  fibers[threadIdx.x].barrier = line;
  if (!_setjmp(fibers[threadIdx.x].place)) _longjmp(scheduler, 1);
}

__attribute__((noinline)) static void resume(Fiber& fiber) {
  if (!_setjmp(scheduler)) _longjmp(fiber.place, 1);
}

static void live() {
  for (;;) {
    wait_at(0);
    body();
  }
}

__attribute__((noinline)) static void start(Fiber& fiber) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack;
  context.uc_stack.ss_size = sizeof fiber.stack;
  makecontext(&context, live, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

static void run_block(const Settings& settings) {
  using namespace abi_fast::ABI_TARGET;
  // As floats these bytes are NaN.
  memset(shared_memory, 0xff, settings.shared_bytes + shared_guard_bytes);
  do {
    for (int turn = 0; turn < settings.threads; ++turn) {
      threadIdx.x = settings.backwards ? settings.threads - 1 - turn : turn;
      resume(fibers[threadIdx.x]);
    }
    for (int thread = 1; thread < settings.threads; ++thread) {
      if (fibers[thread].barrier != fibers[0].barrier) fault = "threads are at different barriers";
    }
  } while (fibers[0].barrier && !fault);
  const auto* guard = reinterpret_cast<const uint8_t*>(shared_memory) + settings.shared_bytes;
  if (guard[0] != 0xff || memcmp(guard, guard + 1, shared_guard_bytes - 1)) {
    fault = "a block wrote past its shared memory";
  }
}

template <class... Arguments, size_t... index>
const char* run_grid(void (*kernel)(Arguments...), void** values, const size_t* sizes,
                     const Settings& settings, std::index_sequence<index...>) {
  if (((sizes[index] != sizeof(Arguments)) || ...)) return "an argument has the wrong size";
  static bool started = false;
  for (threadIdx.x = 0; !started && threadIdx.x < ABI_BLOCK_THREADS; ++threadIdx.x) {
    start(fibers[threadIdx.x]);
  }
  body = [&] { kernel(*static_cast<Arguments*>(values[index])...); };
  gridDim = {unsigned(settings.columns), unsigned(settings.lines)};
  fault = nullptr;
  const int64_t blocks = settings.columns * settings.lines;
  for (int64_t turn = 0; turn < blocks && !fault; ++turn) {
    const int64_t block = settings.backwards ? blocks - 1 - turn : turn;
    blockIdx = {unsigned(block % settings.columns), unsigned(block / settings.columns)};
    run_block(settings);
  }
  started = !fault;
  return fault;
}

template <class... Arguments>
const char* run(void (*kernel)(Arguments...), void** values, const size_t* sizes,
                const Settings& settings) {
  return run_grid(kernel, values, sizes, settings, std::index_sequence_for<Arguments...>{});
}

template <class Target, class Source>
Target same_bits(Source source) {
  Target target;
  memcpy(&target, &source, sizeof target);
  return target;
}

}  // namespace emulator

// A GPU faults on a float4 that is not on a 16-byte boundary.
struct float4 {
  float x, y, z, w;

  float4(float x, float y, float z, float w) : x(x), y(y), z(z), w(w) {}
  float4(const float4& other) : float4(other.checked().x, other.y, other.z, other.w) {}
  void operator=(const float4& other) {
    checked(), x = other.x, y = other.y, z = other.z, w = other.w;
  }
  const float4& checked() const {
    if (uintptr_t(this) % 16) emulator::fault = "a misaligned address";
    return *this;
  }
};

inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline unsigned __float_as_uint(float x) { return emulator::same_bits<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return emulator::same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return emulator::same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::same_bits<double>(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return unsigned(uint64_t(a) * b >> 32); }
inline int __float2int_rz(float x) {
  return isnan(x) ? 0 : int(fmax(fmin(double(x), INT32_MAX), INT32_MIN));
}

#define EMULATE(name)                                                           \
  extern "C" const char* emulate_##name(void** values, const size_t* sizes,     \
                                        const emulator::Settings* settings) {   \
    return emulator::run(abi_fast::ABI_TARGET::name, values, sizes, *settings); \
  }
#define EMULATE_KERNEL(name, Arguments) EMULATE(abi_##name)
