// The loops of math/block.h, for one thread.
#pragma once

#include "math/lane.h"

namespace abi_fast::ABI_TARGET {

// Flattened, so that a large body's lanes are not passed to it through memory.
#define ABI_LOOP inline __attribute__((flatten))

template <class Body>
ABI_LOOP void for_each_item(Index count, Body body) {
  for (Index index = 0; index < count; ++index) body(index);
}

template <class Body>
ABI_LOOP void for_each_lane(Index count, Body body) {
  for (Index first = 0; first < count; first += lane_count) body(first);
}

template <class Body>
ABI_LOOP void for_each_cell(int features, int rows, Body body) {
  for (int feature = 0; feature < features; ++feature) {
    for (int row = 0; row < rows; row += lane_count) body(feature, row);
  }
}

ABI_FUNCTION float sum_of_lanes(Float vector) {
  using Quarter = float __attribute__((vector_size(16)));
  Quarter parts[lane_count / 4];
  __builtin_memcpy(parts, &vector, sizeof vector);
  for (int part = 1; part < lane_count / 4; ++part) parts[0] += parts[part];
  return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

template <class Body>
ABI_LOOP float sum_over_lanes(Index count, Body body) {
  Float sum{};
  for (Index first = 0; first < count; first += lane_count) sum += body(first);
  return sum_of_lanes(sum);
}

}  // namespace abi_fast::ABI_TARGET
