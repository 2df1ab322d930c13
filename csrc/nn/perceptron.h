// A residual perceptron with SiLU units, on a tile:
//
//   hidden = silu(first layer);  hidden += silu(layer of hidden), depth - 1 times;  a linear output
//
// Its weights are lines of `width` floats: the first layer's bias and a line an input; for each
// later layer its bias and a line a unit; a line an output; and last the outputs' biases.
#pragma once

#include "math/elementary.h"
#include "nn/tile.h"

namespace abi_fast::ABI_TARGET {

struct Perceptron {
  const float* weights;
  int inputs, width, depth, outputs;

  // Offsets into the weights, or into their gradient.
  ABI_FUNCTION Index input_line(int input) const { return Index(1 + input) * width; }
  ABI_FUNCTION Index hidden_bias(int layer) const {
    return input_line(inputs + (layer - 1) * (1 + width));
  }
  ABI_FUNCTION Index output_lines() const { return hidden_bias(depth); }
  ABI_FUNCTION Index output_bias() const { return output_lines() + Index(outputs) * width; }
};

// Room for one pass. For a gradient it keeps each layer's units and their derivatives; otherwise
// the layers overwrite each other.
struct Activations {
  Tile units, derivatives;
  int step;

  static ABI_FUNCTION Activations allocate(Arena& arena, int width, int depth, bool for_gradient) {
    const int features = for_gradient ? depth * width : width;
    const Tile units = arena.tile(features);
    return {units, arena.tile(features), for_gradient ? width : 0};
  }
  ABI_FUNCTION Tile units_of(int layer) const { return units.from(layer * step); }
  ABI_FUNCTION Tile derivatives_of(int layer) const { return derivatives.from(layer * step); }
};

// Adds the first layer's terms for some of its inputs to `start`. In two calls it gives the bits
// of one, so the terms of inputs that do not change can be kept.
ABI_FUNCTION void add_inputs(const Perceptron& net, Tile out, Start start, Tile input, int first,
                             int count, int rows) {
  const Matrix lines{net.weights + net.input_line(first), 1, net.width};
  multiply(out, start, lines, input.from(first), net.width, count, rows);
}

ABI_FUNCTION Start first_bias(const Perceptron& net) { return {net.weights, 1, false}; }

template <bool residual, bool for_gradient>
ABI_ROUTINE void activate(const Activations& room, int layer, int width, int rows) {
  const Tile sums = room.derivatives_of(layer), units = room.units_of(layer);
  const Tile below = room.units_of(residual ? layer - 1 : layer);
  for_each_cell(width, rows, [&](int unit, int row) {
    const Float x = sums.get(unit, row);
    const Float gate = sigmoid(x);
    const Float value = x * gate;
    units.set(unit, row, residual ? below.get(unit, row) + value : value);
    if (for_gradient) sums.set(unit, row, gate + value - value * gate);
  });
}

// Up to the last hidden units. `start` holds the bias and the terms of the inputs before
// `first_input`.
template <bool for_gradient>
ABI_ROUTINE void hidden_forward(const Perceptron& net, const Activations& room, Start start,
                                Tile input, int first_input, int rows) {
  const int width = net.width;
  add_inputs(net, room.derivatives_of(0), start, input, first_input, net.inputs - first_input,
             rows);
  activate<false, for_gradient>(room, 0, width, rows);
  for (int layer = 1; layer < net.depth; ++layer) {
    const float* bias = net.weights + net.hidden_bias(layer);
    multiply(room.derivatives_of(layer), {bias, 1, false}, {bias + width, width, 1},
             room.units_of(layer - 1), width, width, rows);
    activate<true, for_gradient>(room, layer, width, rows);
  }
}

template <bool for_gradient>
ABI_ROUTINE void perceptron_forward(const Perceptron& net, const Activations& room, Start start,
                                    Tile input, int first_input, Tile out, int rows) {
  hidden_forward<for_gradient>(net, room, start, input, first_input, rows);
  multiply(out, {net.weights + net.output_bias(), 1, false},
           {net.weights + net.output_lines(), net.width, 1}, room.units_of(net.depth - 1),
           net.outputs, net.width, rows);
}

// Room that the backward passes of any number of perceptrons can share.
struct BackwardRoom {
  Tile by_units, by_sums;
  float* spare;

  static ABI_FUNCTION BackwardRoom allocate(Arena& arena, int width) {
    const Tile by_units = arena.tile(width), by_sums = arena.tile(width);
    return {by_units, by_sums, arena.floats(spare_floats(width))};
  }
};

// From the gradient of the last hidden units, in back.by_units, as perceptron_backward(). The first
// layer's bias is left to the caller.
ABI_ROUTINE void hidden_backward(const Perceptron& net, const Activations& room,
                                 const BackwardRoom& back, Tile input, float* gradient, bool fresh,
                                 int rows) {
  const int width = net.width;
  for (int layer = net.depth - 1; layer >= 0; --layer) {
    const Tile derivatives = room.derivatives_of(layer), by_units = back.by_units;
    const Tile by_sums = back.by_sums;
    for_each_cell(width, rows, [&](int unit, int row) {
      by_sums.set(unit, row, by_units.get(unit, row) * derivatives.get(unit, row));
    });
    if (layer > 0) {
      const Index bias = net.hidden_bias(layer);
      add_row_sums(gradient + bias, fresh, by_sums, width, rows);
      multiply_roughly(by_units, by_units.as_start(), net.weights + bias + width, by_sums, width,
                       width, rows, back.spare);
      add_outer_products_roughly(gradient + bias + width, fresh, by_sums, width,
                                 room.units_of(layer - 1), width, rows, back.spare);
    } else {
      // Exactly, since what the inputs tell may lie in their small differences.
      add_outer_products(gradient + width, fresh, input, net.inputs, by_sums, width, rows,
                         back.spare);
    }
  }
}

// Adds the tile's gradient of the weights to `gradient`. Leaves that of the first layer's sums in
// back.by_sums, for input_gradient().
ABI_ROUTINE void perceptron_backward(const Perceptron& net, const Activations& room,
                                     const BackwardRoom& back, Tile input, Tile by_output,
                                     float* gradient, bool fresh, int rows) {
  const int width = net.width;
  add_row_sums(gradient + net.output_bias(), fresh, by_output, net.outputs, rows);
  multiply_roughly(back.by_units, {}, net.weights + net.output_lines(), by_output, width,
                   net.outputs, rows, back.spare);
  add_outer_products_roughly(gradient + net.output_lines(), fresh, by_output, net.outputs,
                             room.units_of(net.depth - 1), width, rows, back.spare);
  hidden_backward(net, room, back, input, gradient, fresh, rows);
  add_row_sums(gradient, fresh, back.by_sums, width, rows);
}

// After perceptron_backward(): `start` plus the gradient of `count` inputs from `first` on.
ABI_FUNCTION void input_gradient(const Perceptron& net, const BackwardRoom& back, Tile out,
                                 Start start, int first, int count, int rows) {
  const Matrix lines{net.weights + net.input_line(first), net.width, 1};
  multiply(out, start, lines, back.by_sums, count, net.width, rows);
}

}  // namespace abi_fast::ABI_TARGET
