// Raw random numbers, for array code that must agree across devices.
#pragma once

#include "math/block.h"
#include "math/philox.h"

namespace abi_fast::ABI_TARGET {

// One word of each of the streams (first_row + row, item), as a table [rows][items].
ABI_ARGUMENTS(RandomWords, {
  Key key;
  Index first_row;
  Index rows;
  Index first_item;
  Index items;
  unsigned* words;
});

ABI_ROUTINE void random_words(const RandomWords& call, const Task& task) {
  const Share share = share_of(task, call.rows * call.items, lane_count);
  for_each_lane(share.count, [&](Index first) {
    Index row = call.first_row + (share.first + first) / call.items;
    Index item = (share.first + first) % call.items;
    Index rows[lane_count], items[lane_count];
    for (int lane = 0; lane < lane_count; ++lane) {
      rows[lane] = row;
      items[lane] = call.first_item + item;
      if (++item == call.items) item = 0, ++row;
    }
    Stream stream = Stream::of_cells(call.key, rows, items);
    scatter(call.words + share.first + first, 1, share.count - first, stream.word());
  });
}

#define ABI_KERNELS(KERNEL) KERNEL(random_words, RandomWords)

}  // namespace abi_fast::ABI_TARGET
