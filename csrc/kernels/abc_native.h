// ABC on a native model, from the prior to acceptance.
#pragma once

#include "math/sieve.h"
#include "math/simulators/simulate.h"

namespace abi_fast::ABI_TARGET {

// `body(first, words)` for whole spans of rows, computing each shared block once. For the cheapest
// models, Philox is otherwise most of the work.
template <int count, class Body>
ABI_FUNCTION void for_each_sharer(Key key, Index first_row, int rows, Body body) {
  using Words = SharedWords<count>;
  for_each_lane(divide_up(rows, Words::span) * 16, [=](Index at) {
    const Index first = (at & ~15) * Words::sharers + (at & 15);
    const PhiloxBlock block = Stream::of_rows(key, first_row + first).shared_block<count>();
    ABI_UNROLL
    for (int sharer = 0; sharer < Words::sharers; ++sharer) {
      body(first + 16 * sharer, Words::of(block, sharer));
    }
  });
}

// `simulator` is a ModelId, and `tile` a multiple of 64. Scratch: 4 * tile floats, and 3 * (tile +
// 16) for each parameter and column.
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
    const auto inputs = [=](Index first) { return Inputs(settings, narrow + first, stride); };
    const ModelId model = ModelId(call.simulator);
    const bool is_aligned = first_row % SharedWords<1>::span == 0;
    if (is_aligned && model == ModelId::two_moons) {
      for_each_sharer<2>(key, first_row, rows, [=](Index first, SharedWords<2> random) {
        two_moons(inputs(first), random, Outputs(outputs + first, stride));
      });
    } else if (is_aligned && model == ModelId::beta_binomial && Coin::has_few_flips(inputs(0))) {
      for_each_sharer<1>(key, first_row, rows, [=](Index first, SharedWords<1> random) {
        few_flips(inputs(first), random, Outputs(outputs + first, stride));
      });
    } else {
      for_each_lane(rows, [=](Index first) {
        simulate(model, settings, narrow + first, stride, Stream::of_rows(key, first_row + first),
                 outputs + first, stride);
      });
    }
    return true;
  };
  sift_simulated<float>(call, task, sieve, narrow + call.parameters * (call.tile + 16), run);
}

#define ABI_KERNELS(KERNEL) KERNEL(sift_native, SiftSimulated)

}  // namespace abi_fast::ABI_TARGET
