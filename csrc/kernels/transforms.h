// Rows of the user's values to and from the numbers that methods work on, with the Jacobian.
#pragma once

#include "math/block.h"
#include "math/transforms.h"

namespace abi_fast::ABI_TARGET {

// The pieces map `columns` values to `size` free numbers, which are then scaled. Either step may
// be left out. Tables are [row][column].
ABI_ARGUMENTS(Transform, {
  const double* pieces;  // or null
  const double* scales;  // or null
  Index columns;
  Index size;
  Index rows;
  const double* given;
  double* mapped;
  double* log_derivatives;  // or null
});

// Calls step(piece, its first column, its first free column).
template <class Step>
ABI_FUNCTION void for_each_piece(const Transform& call, Step step) {
  const auto* piece = reinterpret_cast<const transforms::Piece*>(call.pieces);
  for (Index column = 0, free = 0; call.pieces && column < call.columns; ++piece) {
    step(*piece, column, free);
    column += piece->columns();
    free += piece->free_columns();
  }
}

// The log-derivative is minus infinity outside the supports.
ABI_ROUTINE void transform_forward(const Transform& call, const Task& task) {
  const auto* scales = reinterpret_cast<const transforms::Scale*>(call.scales);
  const Share share = share_of(task, call.rows, 1);
  for_each_item(share.count, [&](Index index) {
    const Index row = share.first + index;
    const double* values = call.given + row * call.columns;
    double* mapped = call.mapped + row * call.size;
    double change = 0;
    for_each_piece(call, [&](const transforms::Piece& piece, Index column, Index free) {
      piece.forward(values + column, mapped + free);
      if (!call.log_derivatives) return;
      const bool is_inside = piece.contains(values + column);
      change += is_inside ? piece.log_derivative(mapped + free) : transforms::log(0);
    });
    const double* free = call.pieces ? mapped : values;
    for (Index at = 0; scales && at < call.size; ++at) {
      mapped[at] = scales[at].forward(free[at], call.log_derivatives ? &change : nullptr);
    }
    if (call.log_derivatives) call.log_derivatives[row] = change;
  });
}

// The log-derivative is that of the pieces' forward map. If it is asked for, they are not inverted.
ABI_ROUTINE void transform_inverse(const Transform& call, const Task& task) {
  const auto* scales = reinterpret_cast<const transforms::Scale*>(call.scales);
  const Share share = share_of(task, call.rows, 1);
  for_each_item(share.count, [&](Index index) {
    const Index row = share.first + index;
    const double* given = call.given + row * call.size;
    double* values = call.mapped + row * call.columns;
    // At the end of the row, so that no piece overwrites a number that is still to be read.
    double* numbers = values + (call.columns - call.size);
    for (Index at = 0; at < call.size; ++at) {
      numbers[at] = scales ? scales[at].inverse(given[at]) : given[at];
    }
    double change = 0;
    for_each_piece(call, [&](const transforms::Piece& piece, Index column, Index free) {
      if (call.log_derivatives) {
        change += piece.log_derivative(numbers + free);
      } else {
        piece.inverse(numbers + free, values + column);
      }
    });
    if (call.log_derivatives) call.log_derivatives[row] = change;
  });
}

#define ABI_KERNELS(KERNEL) \
  KERNEL(transform_forward, Transform) KERNEL(transform_inverse, Transform)

}  // namespace abi_fast::ABI_TARGET
