// The rough products of nn/tile.h in bfloat16, of which a processor multiplies twice as many.
#pragma once

namespace abi_fast::ABI_TARGET {

constexpr int most_pairs = tile_rows / 2;

// Each lane holds the upper halves of a and b, rounded.
ABI_FUNCTION Float paired(Float a, Float b) {
  return from_bits(((to_bits(a) + 0x8000u) >> 16) | ((to_bits(b) + 0x8000u) & 0xffff0000u));
}

// Pairs each two of `count` lines, and an odd last one with zeros.
ABI_FUNCTION void pair_lines(float* out, const float* lines, int stride, int count, int columns) {
  for (int line = 0; line < count; line += 2, out += stride, lines += 2 * stride) {
    for (int at = 0; at < columns; at += lane_count) {
      const Float next = line + 1 < count ? load(lines + stride + at) : Float{};
      store(out + at, paired(load(lines + at), next));
    }
  }
}

// Pairs each row of a tile with the one most_pairs on, or with zero.
ABI_FUNCTION void pair_rows(float* out, const float* tile, int features, int rows) {
  for_each_cell(features, int(smaller(rows, most_pairs)), [&](int feature, int row) {
    const float* values = tile + feature * tile_stride + row;
    const Float later = row + most_pairs < rows ? load(values + most_pairs) : Float{};
    store(out + feature * most_pairs + row, paired(load(values), later));
  });
}

ABI_ROUTINE void multiply_roughly(float* out, Start start, const float* lines, const float* in,
                                  int width, int inputs, int rows, float* spare) {
  alignas(64) float pairs[most_pairs * tile_stride];
  for (int first = 0; first < inputs; first += 2 * most_pairs) {
    const int count = int(smaller(inputs - first, 2 * most_pairs));
    pair_lines(spare, lines + Index(first) * width, width, count, width);
    pair_lines(pairs, in + first * tile_stride, tile_stride, count, rows);
    run_product<true>(
        {out, tile_stride, start, {spare, 1, width}, pairs, tile_stride, (count + 1) / 2}, width,
        rows);
    start = {out, tile_stride, true};
  }
}

ABI_ROUTINE void add_outer_products_roughly(float* out, bool fresh, const float* left, int count,
                                            const float* right, int width, int rows, float* spare) {
  constexpr int most_lines = 96;
  alignas(64) float pairs[most_lines * most_pairs];
  const int stride = transposed_stride(width), inputs = int(smaller(rows, most_pairs));
  for (int feature = 0; feature < width; feature += lane_count) {
    pair_rows(pairs, right + feature * tile_stride, lane_count, rows);
    for (int row = 0; row < inputs; row += 4) {
      transpose_four_columns(pairs + row, most_pairs, spare + row * stride + feature, stride);
    }
  }
  for (int first = 0; first < count; first += most_lines, out += most_lines * width) {
    const int lines = int(smaller(count - first, most_lines));
    pair_rows(pairs, left + first * tile_stride, lines, rows);
    const Start start = fresh ? Start{} : Start{out, width, true};
    run_product<true>({out, width, start, {pairs, most_pairs, 1}, spare, stride, inputs}, lines,
                      width);
  }
}

}  // namespace abi_fast::ABI_TARGET
