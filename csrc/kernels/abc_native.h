// ABC on a native model, from the prior to acceptance.
#pragma once

#include "math/sieve.h"
#include "math/simulators/simulate.h"

namespace abi_fast::ABI_TARGET {

// `simulator` is a ModelId. Scratch: 4 * tile floats, and 3 * (tile + 16) for each parameter and
// column.
ABI_ROUTINE void sift_native(const SiftSimulated& call, const Task& task) {
  Sieve sieve(call, task);
  float* const narrow = sieve.free_scratch();
  const auto run = [&](Index first_row, int rows, const double* parameters, float* outputs,
                       Index stride) {
    for_each_cell(call.parameters, rows, [&](int column, int first) {
      const double* const wide = parameters + column * stride + first;
      store(narrow + column * stride + first,
            from_lanes<Float>([&](int lane) { return float(wide[lane]); }));
    });
    // Copies, which the compiler need not read again after every store.
    const Key key = call.simulator_key;
    const float* const settings = call.settings;
    const auto run_lanes = [=](ModelId model, Index first) {
      simulate(model, settings, narrow + first, stride, Stream::of_rows(key, first_row + first),
               outputs + first, stride);
    };
    // The models that inline are cheap enough to gain from a loop of their own.
    const ModelId model = ModelId(call.simulator);
    if (model == ModelId::two_moons) {
      for_each_lane(rows, [=](Index first) { run_lanes(ModelId::two_moons, first); });
    } else if (model == ModelId::beta_binomial) {
      for_each_lane(rows, [=](Index first) { run_lanes(ModelId::beta_binomial, first); });
    } else {
      for_each_lane(rows, [=](Index first) { run_lanes(model, first); });
    }
    return true;
  };
  sift_simulated<float>(call, task, sieve, narrow + call.parameters * (call.tile + 16), run);
}

#define ABI_KERNELS(KERNEL) KERNEL(sift_native, SiftSimulated)

}  // namespace abi_fast::ABI_TARGET
