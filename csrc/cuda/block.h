// The loops of math/block.h, shared among a block's threads.
#pragma once

#include "math/lane.h"

namespace abi_fast::ABI_TARGET {

constexpr int block_threads = ABI_BLOCK_THREADS;

// A float for each thread, for sums, and then the task's scratch if it fits.
extern __shared__ __align__(64) float shared_memory[];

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
  if (rows > 0) {
    // Stepping saves a division a cell, which would cost as much as most bodies.
    const int feature_step = block_threads / rows, row_step = block_threads % rows;
    for (int feature = int(threadIdx.x) / rows, row = int(threadIdx.x) % rows;
         feature < features;) {
      body(feature, row);
      feature += feature_step;
      row += row_step;
      if (row >= rows) row -= rows, ++feature;
    }
  }
  __syncthreads();
}

template <class Body>
ABI_FUNCTION float sum_over_lanes(Index count, Body body) {
  float* sums = shared_memory;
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
