// ABC around a user's compiled simulator. For the CPU only, as it calls through a pointer.
#pragma once

#include "cpu/compiled_entry.h"
#include "math/sieve.h"

namespace abi_fast::ABI_TARGET {

// `simulator` is the address of an entry whose inputs are the parameters, and whose result has
// `shape`. Scratch: 10 * tile floats, and 2 * (tile + 16) for each parameter and column.
ABI_ROUTINE void sift_compiled(const SiftSimulated& call, const Task& task) {
  Sieve sieve(call, task);
  Index* const counting = reinterpret_cast<Index*>(sieve.free_scratch());
  Index *const zeros = counting + call.tile, *const status = zeros + call.tile;
  for_each_item(call.tile, [&](Index row) { counting[row] = row, zeros[row] = 0; });
  const auto entry = reinterpret_cast<CompiledEntry>(call.simulator);
  const auto simulate = [&](Index first_row, int rows, const double* parameters, double* outputs,
                            Index stride) {
    // The simulator must give the same bits here as anywhere else.
    [[maybe_unused]] const KeepSubnormals keep;
    return !entry(rows, call.simulator_key, first_row, counting, zeros, nullptr, parameters, stride,
                  outputs, stride, call.shape, status);
  };
  sift_simulated<double>(call, task, sieve, reinterpret_cast<float*>(status + call.tile), simulate);
}

#define ABI_KERNELS(KERNEL) KERNEL(sift_compiled, SiftSimulated)

}  // namespace abi_fast::ABI_TARGET
