// The loops of a task. On a CPU one thread runs them; under CUDA a block's threads share them and
// meet at a barrier after each. So a kernel writes memory only inside these loops, every thread
// reaches every loop, and no iteration reads what another iteration of the same loop writes.
//
//   for_each_item(count, f(index))               scalar work
//   for_each_lane(count, f(first))               lane_count items a call; the last may overhang
//   for_each_cell(features, rows, f(feature, first_row))          likewise, over a table
//   sum_over_lanes(count, f(first) -> Float)     in a fixed order; every thread gets the sum
#pragma once

#include "math/lane.h"

#ifdef ABI_CUDA
#include "cuda/block.h"
#else
#include "cpu/block.h"
#endif

namespace abi_fast::ABI_TARGET {

// The lanes that lie before `count`, in the vector that starts at item `first`.
ABI_FUNCTION Mask lanes_before(Index first, Index count) {
  return lane_offsets() < int(smaller(count - first, lane_count));
}

// Writes the first `count` lanes, converted, `stride` apart.
template <class Value, class Vector>
ABI_FUNCTION void scatter(Value* target, Index stride, Index count, Vector vector) {
  for (int lane = 0; lane < smaller(count, lane_count); ++lane) {
    target[lane * stride] = Value(lane_of(vector, lane));
  }
}

// A task's even share of `total` items, with its ends on multiples of `unit`.
struct Share {
  Index first;
  Index count;
};

ABI_FUNCTION Share share_of(const Task& task, Index total, Index unit) {
  const Index units = divide_up(total, unit);
  const Index first = smaller(units * task.index / task.count * unit, total);
  return {first, smaller(units * (task.index + 1) / task.count * unit, total) - first};
}

}  // namespace abi_fast::ABI_TARGET
