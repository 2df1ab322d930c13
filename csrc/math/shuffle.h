// A random order of rows that needs no memory.
#pragma once

#include "math/philox.h"

namespace abi_fast::ABI_TARGET {

// The row at `position` of an endless series of passes over `rows`, each in an order of its own.
ABI_FUNCTION Index shuffled_row(Key key, Index position, Index rows) {
  int bits = 2;
  while ((Index(1) << bits) < rows) ++bits;
  const Key mask = (Key(1) << bits) - 1;
  const Key pass = scramble(key + Key(position / rows));
  Key row = Key(position % rows);
  // Each line permutes the numbers of `bits` bits. Walking the cycle restricts that to the rows.
  do {
    for (int round = 0; round < 4; ++round) {
      row = ((row + (pass >> (12 * round))) * 0x9e3779b97f4a7c15ull) & mask;
      row ^= row >> ((bits + 1) / 2);
    }
  } while (row >= Key(rows));
  return Index(row);
}

}  // namespace abi_fast::ABI_TARGET
