// Included after a header of kernels/, it makes an entry point of each kernel listed there.
#pragma once

#include "math/block.h"

namespace abi_fast::ABI_TARGET {

// What a launch tells its blocks. abi_fast/backends/cuda.py packs it.
struct Launch {
  Index tasks;
  Index groups;
  Index repeat;
  const Index* earlier_repeats;  // those of a graph's earlier replays, or null
  float* scratch;                // a stretch for each block, or null to use shared memory
  Index scratch_floats;
};

// The grid has tasks along x and groups along y. A grid that is smaller takes them in turns.
template <class Arguments, void (*kernel)(const Arguments&, const Task&)>
ABI_FUNCTION void enter(const Arguments& arguments, const Launch& launch) {
  const Index block = Index(blockIdx.y) * gridDim.x + blockIdx.x;
  float* scratch = launch.scratch ? launch.scratch + block * launch.scratch_floats
                                  : shared_memory + block_threads;
  const Index repeat = launch.repeat + (launch.earlier_repeats ? *launch.earlier_repeats : 0);
  for (Index group = blockIdx.y; group < launch.groups; group += gridDim.y) {
    for (Index index = blockIdx.x; index < launch.tasks; index += gridDim.x) {
      kernel(arguments, {index, launch.tasks, group, repeat, scratch});
      __syncthreads();
    }
  }
}

// With large tiles a multiprocessor has two blocks, and one computes while the other waits at a
// barrier. Small tiles are for training, where a block has it alone, and may use every register.
constexpr int resident_blocks = ABI_TILE_ROWS > 16 ? 2 : 1;

#define ABI_ENTRY(name, Arguments)                                                   \
  extern "C" __global__ void __launch_bounds__(block_threads, resident_blocks)       \
      abi_##name(const __grid_constant__ Arguments arguments, const Launch launch) { \
    enter<Arguments, name>(arguments, launch);                                       \
  }
ABI_KERNELS(ABI_ENTRY)

// The last node of a graph, on one thread.
extern "C" __global__ void count_repeats(Index* repeats, Index more) { *repeats += more; }

}  // namespace abi_fast::ABI_TARGET
