// The loops of math/block.h, shared among a block's threads.
#pragma once

#include "math/lane.h"

namespace abi_fast::ABI_TARGET {

constexpr int block_threads = 256;

template <class Body>
ABI_FUNCTION void for_each_item(Index count, Body body) {
  for (Index index = threadIdx.x; index < count; index += block_threads) body(index);
  __syncthreads();
}

template <class Body>
ABI_FUNCTION void for_each_lane(Index count, Body body) {
  for_each_item(count, body);
}

template <class Body>
ABI_FUNCTION void for_each_cell(int features, int rows, Body body) {
  for_each_item(features * rows, [&](Index cell) { body(int(cell) / rows, int(cell) % rows); });
}

template <class Body>
ABI_FUNCTION float sum_over_lanes(Index count, Body body) {
  __shared__ float sums[block_threads];
  float sum = 0;
  for (Index index = threadIdx.x; index < count; index += block_threads) sum += body(index);
  sums[threadIdx.x] = sum;
  __syncthreads();
  for (int half = block_threads / 2; half > 0; half /= 2) {
    for_each_item(half, [&](Index index) { sums[index] += sums[index + half]; });
  }
  sum = sums[0];
  __syncthreads();
  return sum;
}

}  // namespace abi_fast::ABI_TARGET
