// The products of nn/tile.h, from one register-blocked kernel.
#pragma once

namespace abi_fast::ABI_TARGET {

constexpr int tile_rows = 64;
// Five cache lines a feature: with four, a column of a tile would crowd a quarter of the sets.
constexpr int tile_stride = tile_rows + 16;

constexpr int block_outputs = 6;
constexpr int block_vectors = register_count / 8;

struct Product {
  float* out;
  int out_stride;
  Start start;
  Matrix matrix;
  const float* in;
  int in_stride;
  int inputs;
};

template <bool in_pairs, int outputs, int vectors>
ABI_FUNCTION void multiply_block(const Product& product, int first_output, int column) {
  const Start start = product.start;
  Float sums[outputs][vectors];
  ABI_UNROLL
  for (int output = 0; output < outputs; ++output) {
    const Index offset = Index(first_output + output) * start.stride;
    ABI_UNROLL
    for (int vector = 0; vector < vectors; ++vector) {
      sums[output][vector] = start.by_row ? load(start.data + offset + column + vector * lane_count)
                             : start.data ? splat(start.data[offset])
                                          : Float{};
    }
  }

  const Index output_stride = product.matrix.output_stride;
  const float* factors = product.matrix.data + first_output * output_stride;
  const float* in = product.in + column;
  for (int input = product.inputs; input > 0; --input) {
    Float values[vectors];
    ABI_UNROLL
    for (int vector = 0; vector < vectors; ++vector)
      values[vector] = load(in + vector * lane_count);
    ABI_UNROLL
    for (int output = 0; output < outputs; ++output) {
      const Float factor = splat(factors[output * output_stride]);
      ABI_UNROLL
      for (int vector = 0; vector < vectors; ++vector)
        add_product<in_pairs>(sums[output][vector], factor, values[vector]);
    }
    factors += product.matrix.input_stride;
    in += product.in_stride;
  }

  ABI_UNROLL
  for (int output = 0; output < outputs; ++output) {
    float* out = product.out + Index(first_output + output) * product.out_stride + column;
    ABI_UNROLL
    for (int vector = 0; vector < vectors; ++vector) {
      store(out + vector * lane_count, sums[output][vector]);
    }
  }
}

// Some outputs across all columns, in the widest blocks that fit.
template <bool in_pairs, int outputs, int vectors = block_vectors>
__attribute__((noinline)) void multiply_strip(const Product& shared, int first_output, int column,
                                              int columns) {
  const Product product = shared;
  for (; column + vectors * lane_count <= columns; column += vectors * lane_count) {
    multiply_block<in_pairs, outputs, vectors>(product, first_output, column);
  }
  if constexpr (vectors * lane_count > row_unit) {
    if (column < columns)
      multiply_strip<in_pairs, outputs, vectors / 2>(shared, first_output, column, columns);
  }
}

template <bool in_pairs, int most = block_outputs>
ABI_FUNCTION void multiply_outputs(const Product& product, int first, int count, int columns) {
  if (count == most) return multiply_strip<in_pairs, most>(product, first, 0, columns);
  if constexpr (most > 1) multiply_outputs<in_pairs, most - 1>(product, first, count, columns);
}

// Strips are of even height, since a last one of a single output would wait on its own sums.
template <bool in_pairs = false>
ABI_ROUTINE void run_product(const Product& product, int outputs, int columns) {
  int first = 0;
  for (int strips = (outputs + block_outputs - 1) / block_outputs; strips > 0; --strips) {
    const int count = (outputs - first) / strips;
    multiply_outputs<in_pairs>(product, first, count, columns);
    first += count;
  }
}

ABI_FUNCTION void multiply(float* out, Start start, Matrix matrix, const float* in, int outputs,
                           int inputs, int rows) {
  run_product({out, tile_stride, start, matrix, in, tile_stride, inputs}, outputs, rows);
}

// An odd number of cache lines, for the same reason as tile_stride.
ABI_FUNCTION int transposed_stride(int width) { return width | 16; }
ABI_FUNCTION Index spare_floats(int width) { return tile_rows * transposed_stride(width); }

ABI_ROUTINE void add_outer_products(float* out, bool fresh, const float* left, int count,
                                    const float* right, int width, int rows, float* spare) {
  const int stride = transposed_stride(width);
  for (int feature = 0; feature < width; feature += lane_count) {
    for (int row = 0; row < rows; row += 4) {
      transpose_four_columns(right + feature * tile_stride + row, tile_stride,
                             spare + row * stride + feature, stride);
    }
  }
  const Start start = fresh ? Start{} : Start{out, width, true};
  run_product({out, width, start, {left, tile_stride, 1}, spare, stride, rows}, count, width);
}

ABI_ROUTINE void add_row_sums(float* out, bool fresh, const float* tile, int count, int rows) {
  for (int feature = 0; feature < count; ++feature) {
    const float* values = tile + feature * tile_stride;
    const float sum = sum_over_lanes(rows, [&](Index row) { return load(values + row); });
    out[feature] = fresh ? sum : out[feature] + sum;
  }
}

}  // namespace abi_fast::ABI_TARGET
