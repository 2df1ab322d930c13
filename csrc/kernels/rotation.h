// Changes of basis of a network's matrices, for an optimiser that works in their own axes.
#pragma once

#include "nn/tile.h"

namespace abi_fast::ABI_TARGET {

// out = matrix times `in`. Both of those have lines of `width` floats, a multiple of row_unit.
ABI_ROUTINE void multiply_lines(float* out, Matrix matrix, const float* in, int outputs, int inputs,
                                int width, Arena arena) {
  const Tile given = arena.tile(inputs), product = arena.tile(outputs);
  for (int first = 0; first < width; first += tile_rows) {
    const int columns = int(smaller(tile_rows, width - first));
    for_each_cell(inputs, columns, [&](int line, int column) {
      given.set(line, column, load(in + line * width + first + column));
    });
    multiply(product, {}, matrix, given, outputs, inputs, columns);
    for_each_cell(outputs, columns, [&](int line, int column) {
      store(out + line * width + first + column, product.get(line, column));
    });
  }
}

// A task is one block: target = left source right. The target may be the source. Its scratch holds
// the block, and two tiles of its longer side.
ABI_ARGUMENTS(RotateBlocks, {
  // [task]: its offset, lines and width, and where its left matrix starts in `bases`, followed by
  // its right one. A block for which that is -1 is copied.
  const int* blocks;
  const float* bases;
  const float* source;
  float* target;
});

ABI_ROUTINE void rotate_blocks(const RotateBlocks& call, const Task& task) {
  const int* block = call.blocks + 4 * task.index;
  const int lines = block[1], width = block[2];
  const float* source = call.source + block[0];
  float* target = call.target + block[0];
  if (block[3] < 0) {
    return for_each_lane(lines * width, [&](Index at) { store(target + at, load(source + at)); });
  }
  const float* left = call.bases + block[3];
  Arena arena{task.scratch};
  float* halfway = arena.floats(lines * width);
  multiply_lines(halfway, {left, lines, 1}, source, lines, lines, width, arena);
  multiply_lines(target, {halfway, width, 1}, left + lines * lines, lines, width, width, arena);
}

#define ABI_KERNELS(KERNEL) KERNEL(rotate_blocks, RotateBlocks)

}  // namespace abi_fast::ABI_TARGET
