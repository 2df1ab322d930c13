// A tile is a few rows of a table, stored [feature][row] so that rows are lanes. Each device gives
// its size and these products, where `rows` and `width` are multiples of row_unit:
//
//   multiply(out, start, matrix, in, outputs, inputs, rows)
//       out[o][r] = start(o, r) + sum over i, in order, of matrix(o, i) * in[i][r]
//   add_outer_products(out, fresh, left, count, right, width, rows, spare)
//       out[c * width + w] += sum over r of left[c][r] * right[w][r]
//   add_row_sums(out, fresh, tile, count, rows)
//       out[c] += sum over r of tile[c][r]
//
// `fresh` takes out to be zero, whatever it holds. `spare` has spare_floats(width) floats.
//
// The rough products may round their factors to 8 bits. They are for gradients, in which a batch's
// own noise is far greater. In multiply_roughly(), matrix(o, i) is lines[i * width + o].
#pragma once

#include "math/block.h"

namespace abi_fast::ABI_TARGET {

// The widest SIMD vector. Saved weights are padded to it, so it is the same on every device.
constexpr int row_unit = 16;

struct Matrix {
  const float* data;
  int output_stride;
  int input_stride;
};

// What a product is added to: nothing, one value an output, or a table like the result.
struct Start {
  const float* data = nullptr;
  int stride = 0;
  bool by_row = false;
};

}  // namespace abi_fast::ABI_TARGET

#ifdef ABI_CUDA
#include "cuda/dense.h"
#else
#include "cpu/dense.h"
#endif
#ifdef __AVX512BF16__
#include "cpu/rough.h"
#endif

namespace abi_fast::ABI_TARGET {

#ifndef __AVX512BF16__
ABI_FUNCTION void multiply_roughly(float* out, Start start, const float* lines, const float* in,
                                   int width, int inputs, int rows, float*) {
  multiply(out, start, {lines, 1, width}, in, width, inputs, rows);
}

ABI_FUNCTION void add_outer_products_roughly(float* out, bool fresh, const float* left, int count,
                                             const float* right, int width, int rows,
                                             float* spare) {
  add_outer_products(out, fresh, left, count, right, width, rows, spare);
}
#endif

struct Tile {
  float* data;

  ABI_FUNCTION operator float*() const { return data; }
  ABI_FUNCTION float* at(int feature, int row = 0) const {
    return data + feature * tile_stride + row;
  }
  ABI_FUNCTION Tile from(int feature) const { return {at(feature)}; }
  ABI_FUNCTION Float get(int feature, int row) const { return load(at(feature, row)); }
  ABI_FUNCTION void set(int feature, int row, Float value) const { store(at(feature, row), value); }
  ABI_FUNCTION Start as_start() const { return {data, tile_stride, true}; }
  ABI_FUNCTION Start first_row_as_start() const { return {data, tile_stride, false}; }
};

// Hands out a task's scratch memory. Without any, it only counts.
struct Arena {
  float* memory;
  Index used = 0;

  ABI_FUNCTION float* floats(Index count) {
    // Whole cache lines, so that a GPU can read any later tile four floats at a time.
    count = divide_up(count, row_unit) * row_unit;
    used += count;
    return memory ? memory + (used - count) : nullptr;
  }
  ABI_FUNCTION Tile tile(int features) { return {floats(Index(features) * tile_stride)}; }
};

ABI_FUNCTION int padded_rows(int count) { return (count + row_unit - 1) / row_unit * row_unit; }

}  // namespace abi_fast::ABI_TARGET
