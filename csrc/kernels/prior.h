// A table of draws from a prior.
#pragma once

#include "math/block.h"
#include "math/prior.h"

namespace abi_fast::ABI_TARGET {

// Row r of values[rows][columns] is drawn from the stream of row first_row + r.
ABI_ARGUMENTS(DrawPrior, {
  const double* table;
  int columns;
  Key key;
  Index first_row;
  Index rows;
  double* values;
});

ABI_ROUTINE void draw_prior(const DrawPrior& call, const Task& task) {
  const Share share = share_of(task, call.rows, lane_count);
  for_each_lane(share.count, [&](Index first) {
    const Index row = share.first + first;
    Stream stream = Stream::of_rows(call.key, call.first_row + row);
    draw_parameters(call.table, call.columns, stream, call.values + row * call.columns,
                    call.columns, 1, share.count - first);
  });
}

#define ABI_KERNELS(KERNEL) KERNEL(draw_prior, DrawPrior)

}  // namespace abi_fast::ABI_TARGET
