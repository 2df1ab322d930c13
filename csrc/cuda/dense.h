// The products of nn/tile.h. A thread keeps a block of the result in registers, and reads four
// floats at a time.
#pragma once

namespace abi_fast::ABI_TARGET {

// Chosen by abi_fast/backends/cuda.py.
constexpr int tile_rows = ABI_TILE_ROWS;
// An odd number of fours, so that the same rows of eight features lie in different banks.
constexpr int tile_stride = tile_rows + 4;

// With these, a layer of 64 units gives every thread one block of a whole tile.
constexpr int block_outputs = 64 * (tile_rows / 4) / block_threads;
constexpr int block_lines = 8;

// Enough loads in flight to hide their latency, as far as there are registers for them.
constexpr int overlapped_steps = 8 / block_outputs;
#ifdef __CUDACC__
#define ABI_OVERLAP _Pragma("unroll overlapped_steps")
#else
#define ABI_OVERLAP
#endif

// Four floats on a 16-byte boundary.
struct Four {
  float values[4];

  static ABI_FUNCTION Four at(const float* source) {
    const float4 four = *reinterpret_cast<const float4*>(source);
    return {{four.x, four.y, four.z, four.w}};
  }
  static ABI_FUNCTION Four all(float value) { return {{value, value, value, value}}; }

  ABI_FUNCTION void store(float* target) const {
    *reinterpret_cast<float4*>(target) = make_float4(values[0], values[1], values[2], values[3]);
  }
  ABI_FUNCTION void add_product(float factor, const Four& other) {
    ABI_UNROLL
    for (int index = 0; index < 4; ++index) values[index] += factor * other.values[index];
  }
  ABI_FUNCTION float add_dot_to(float sum, const Four& other) const {
    ABI_UNROLL
    for (int index = 0; index < 4; ++index) sum += values[index] * other.values[index];
    return sum;
  }
};

ABI_FUNCTION Four start_of(Start start, int output, int row) {
  if (!start.data) return Four::all(0.0f);
  const float* line = start.data + Index(output) * start.stride;
  return start.by_row ? Four::at(line + row) : Four::all(*line);
}

ABI_ROUTINE void multiply(float* out, Start start, Matrix matrix, const float* in, int outputs,
                          int inputs, int rows) {
  const bool in_fours = matrix.input_stride == 1 && matrix.output_stride % 4 == 0 &&
                        reinterpret_cast<Key>(matrix.data) % 16 == 0;
  const int grouped_inputs = in_fours ? inputs / 4 * 4 : 0;
  for_each_cell((outputs + block_outputs - 1) / block_outputs, rows / 4, [&](int strip, int four) {
    const int first = strip * block_outputs, row = 4 * four;
    const float* factors[block_outputs];
    Four sums[block_outputs];
    ABI_UNROLL
    for (int output = 0; output < block_outputs; ++output) {
      // A strip that overhangs repeats its last output, and does not store the copies.
      const int own = first + output < outputs ? first + output : outputs - 1;
      factors[output] = matrix.data + Index(own) * matrix.output_stride;
      sums[output] = start_of(start, own, row);
    }
    const float* column = in + row;
    ABI_OVERLAP
    for (int input = 0; input < grouped_inputs; input += 4) {
      Four values[4];
      ABI_UNROLL
      for (int step = 0; step < 4; ++step) values[step] = Four::at(column + step * tile_stride);
      ABI_UNROLL
      for (int output = 0; output < block_outputs; ++output) {
        const Four factor = Four::at(factors[output] + input);
        ABI_UNROLL
        for (int step = 0; step < 4; ++step) {
          sums[output].add_product(factor.values[step], values[step]);
        }
      }
      column += 4 * tile_stride;
    }
    ABI_OVERLAP
    for (int input = grouped_inputs; input < inputs; ++input) {
      const Four values = Four::at(column);
      ABI_UNROLL
      for (int output = 0; output < block_outputs; ++output) {
        sums[output].add_product(factors[output][input * matrix.input_stride], values);
      }
      column += tile_stride;
    }
    ABI_UNROLL
    for (int output = 0; output < block_outputs; ++output) {
      if (first + output < outputs) sums[output].store(out + (first + output) * tile_stride + row);
    }
  });
}

// Both tiles are read along their rows, so nothing is transposed.
ABI_FUNCTION Index spare_floats(int) { return 0; }

// Neighbouring threads take neighbouring columns of `out`, which is in global memory.
ABI_ROUTINE void add_outer_products(float* out, bool fresh, const float* left, int count,
                                    const float* right, int width, int rows, float*) {
  for_each_cell((count + block_lines - 1) / block_lines, width, [&](int strip, int column) {
    const int first = strip * block_lines, lines = count - first;
    float* target = out + Index(first) * width + column;
    float sums[block_lines];
    ABI_UNROLL
    for (int line = 0; line < block_lines; ++line) {
      sums[line] = fresh || line >= lines ? 0.0f : target[line * width];
    }
    for (int row = 0; row < rows; row += 4) {
      const Four values = Four::at(right + column * tile_stride + row);
      ABI_UNROLL
      for (int line = 0; line < block_lines; ++line) {
        const int own = line < lines ? first + line : first;
        sums[line] = values.add_dot_to(sums[line], Four::at(left + own * tile_stride + row));
      }
    }
    ABI_UNROLL
    for (int line = 0; line < block_lines; ++line) {
      if (line < lines) target[line * width] = sums[line];
    }
  });
}

ABI_ROUTINE void add_row_sums(float* out, bool fresh, const float* tile, int count, int rows) {
  for_each_item(count, [&](Index feature) {
    float sum = 0;
    for (int row = 0; row < rows; row += 4) {
      sum = Four::at(tile + feature * tile_stride + row).add_dot_to(sum, Four::all(1.0f));
    }
    out[feature] = fresh ? sum : out[feature] + sum;
  });
}

}  // namespace abi_fast::ABI_TARGET
