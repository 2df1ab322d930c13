// A tile's way through a flow: to the noise, from it, and back for the gradient.
#pragma once

#include "nn/flow_plan.h"

namespace abi_fast::ABI_TARGET {

// A conditioner sees kept features only up to this size. It learned nothing further out, and its
// linear growth there would compound from layer to layer.
constexpr float kept_limit = 8.0f;

// What every pass needs. The caller fills `input` with the scaled context and then the features.
struct FlowState {
  Tile input, values, log_derivatives;

  ABI_FUNCTION FlowState(const Flow& flow, Arena& arena)
      : input(arena.tile(flow.context + flow.features)),
        values(arena.tile(flow.features)),
        log_derivatives(arena.tile(flow.features)) {}
};

// Copies the kept features after the context, where the conditioner reads them.
ABI_FUNCTION void show_kept(const Flow& flow, const Coupling& coupling, Tile values, Tile input,
                            int rows) {
  for_each_cell(coupling.kept, rows, [&](int kept, int row) {
    const Float value = values.get(coupling.order[kept], row);
    input.set(flow.context + kept, row, clamp(value, -kept_limit, kept_limit));
  });
}

ABI_FUNCTION TileSplines splines_at(Tile parameters, int moved, int row) {
  return {parameters.at(moved * TileSplines::count, row)};
}

ABI_ROUTINE void prepare_splines(const Coupling& coupling, Tile parameters, int rows) {
  for_each_cell(coupling.moved, rows,
                [&](int moved, int row) { lay_out_bins(splines_at(parameters, moved, row)); });
}

// Spline parameters for a tile. If `uniform`, the first row_unit rows stand for all.
struct Splines {
  Tile parameters;
  bool uniform;

  ABI_FUNCTION TileSplines at(int moved, int row) const {
    return splines_at(parameters, moved, uniform ? 0 : row);
  }
};

ABI_FUNCTION void enter_flow(const Flow& flow, const FlowState& state, int rows) {
  flow.apply_front(false, state.input, state.values, rows);
  for_each_cell(flow.features, rows,
                [&](int feature, int row) { state.log_derivatives.set(feature, row, Float{}); });
}

ABI_ROUTINE void move_to_noise(const Coupling& coupling, Splines splines, const FlowState& state,
                               int rows) {
  for_each_cell(coupling.moved, rows, [&](int moved, int row) {
    const int feature = coupling.order[coupling.kept + moved];
    const SplinePoint point(splines.at(moved, row), state.values.get(feature, row));
    state.values.set(feature, row, point.output());
    state.log_derivatives.set(feature, row,
                              state.log_derivatives.get(feature, row) + point.log_derivative());
  });
}

// Once the values are noise.
ABI_FUNCTION Float log_density(const Flow& flow, const FlowState& state, int row) {
  constexpr float log_root_two_pi = 0.918938533f;
  Float sum = splat(flow.front_log_determinant() - log_root_two_pi * flow.features);
  for (int feature = 0; feature < flow.features; ++feature) {
    const Float noise = state.values.get(feature, row);
    sum += state.log_derivatives.get(feature, row) - 0.5f * noise * noise;
  }
  return sum;
}

// How a tile's context relates to the work already done.
enum class Context { varied, uniform, uniform_as_before };

// Passes without a gradient. While all rows share a context, each layer keeps what depends on it
// alone: its share of the first sums or, in a flow of one feature, the whole spline.
class FlowEvaluator {
 public:
  FlowState state;

  ABI_FUNCTION FlowEvaluator(const Flow& flow, Arena& arena)
      : state(flow, arena),
        flow_(flow),
        room_(Activations::allocate(arena, flow.width, flow.depth, false)),
        parameters_(arena.tile(flow.most_outputs())),
        kept_features_(flow.features == 1 ? TileSplines::count : flow.width),
        kept_work_(arena.tile(int(divide_up(flow.layers, layers_a_tile)) * kept_features_)) {}

  ABI_FUNCTION void to_noise(Context context, int rows) const {
    enter_flow(flow_, state, rows);
    for (int layer = 0; layer < flow_.layers; ++layer) {
      const Coupling coupling = flow_.coupling(layer);
      move_to_noise(coupling, condition(coupling, layer, context, rows), state, rows);
    }
  }

  // From noise in state.values to features there.
  ABI_FUNCTION void from_noise(Context context, int rows) const {
    const Tile values = state.values, input = state.input;
    for (int layer = flow_.layers - 1; layer >= 0; --layer) {
      const Coupling coupling = flow_.coupling(layer);
      const Splines splines = condition(coupling, layer, context, rows);
      for_each_cell(coupling.moved, rows, [&](int moved, int row) {
        const int feature = coupling.order[coupling.kept + moved];
        values.set(feature, row, spline_inverse(splines.at(moved, row), values.get(feature, row)));
      });
    }
    for_each_cell(flow_.features, rows, [&](int feature, int row) {
      input.set(flow_.context + feature, row, values.get(feature, row));
    });
    flow_.apply_front(true, input, values, rows);
  }

 private:
  // Kept work has row_unit rows, so several layers' fit side by side.
  static constexpr int layers_a_tile = tile_rows / row_unit;

  ABI_FUNCTION Splines condition(const Coupling& coupling, int layer, Context context,
                                 int rows) const {
    const Perceptron& net = coupling.conditioner;
    const Tile kept_work{
        kept_work_.at(layer / layers_a_tile * kept_features_, layer % layers_a_tile * row_unit)};
    const bool whole = context != Context::varied && coupling.kept == 0;
    const Splines splines{whole ? kept_work : parameters_, whole};
    if (whole && context == Context::uniform_as_before) return splines;

    const bool partly = context != Context::varied && !whole;
    if (partly && context == Context::uniform) {
      add_inputs(net, kept_work, first_bias(net), state.input, 0, flow_.context, row_unit);
    }
    if (whole) rows = row_unit;
    show_kept(flow_, coupling, state.values, state.input, rows);
    perceptron_forward<false>(net, room_, partly ? kept_work.first_row_as_start() : first_bias(net),
                              state.input, partly ? flow_.context : 0, splines.parameters, rows);
    prepare_splines(coupling, splines.parameters, rows);
    return splines;
  }

  Flow flow_;
  Activations room_;
  Tile parameters_;
  int kept_features_;
  Tile kept_work_;
};

// The pass to the noise and back, for the gradient of a weighted negative log-density.
class FlowDifferentiator {
 public:
  FlowState state;
  Tile row_weights;  // filled by the caller; zero for rows that are only padding

  ABI_FUNCTION FlowDifferentiator(const Flow& flow, Arena& arena)
      : state(flow, arena),
        row_weights(arena.tile(1)),
        flow_(flow),
        back_(BackwardRoom::allocate(arena, flow.width)),
        by_values_(arena.tile(flow.features)),
        by_kept_(arena.tile(flow.features)) {
    Arena one_layer{nullptr};
    record_from(one_layer);
    record_floats_ = one_layer.used;
    records_ = arena.floats(record_floats_ * flow.layers);
  }

  // Returns the tile's loss, and adds its gradient to `gradient`. If there is a `by_context`, it
  // gets the gradient of the conditioners' context, and by_features() is complete.
  ABI_FUNCTION float run(float* gradient, bool fresh, int rows, Tile by_context = {}) const {
    to_noise(rows);
    const float loss = -sum_over_lanes(rows, [&](Index row) {
      return row_weights.get(0, int(row)) * log_density(flow_, state, int(row));
    });
    const auto by_noise = [&](int feature, int row) {
      return row_weights.get(0, row) * state.values.get(feature, row);
    };
    from_loss(gradient, fresh, rows, by_noise, by_context);
    return loss;
  }

  ABI_FUNCTION void to_noise(int rows) const {
    enter_flow(flow_, state, rows);
    for (int layer = 0; layer < flow_.layers; ++layer) forward(layer, rows);
  }

  // The way back, for a loss whose derivative by the noise is by_noise(feature, row), and by the
  // log-derivatives minus the row's weight.
  template <class ByNoise>
  ABI_FUNCTION void from_loss(float* gradient, bool fresh, int rows, ByNoise by_noise,
                              Tile by_context = {}) const {
    for_each_cell(flow_.features, rows, [&](int feature, int row) {
      by_values_.set(feature, row, by_noise(feature, row));
    });
    for (int layer = flow_.layers - 1; layer >= 0; --layer) {
      backward(layer, gradient, fresh, rows, by_context);
    }
  }

  // The gradient of the features as they leave the front.
  ABI_FUNCTION Tile by_features() const { return by_values_; }

 private:
  // What a layer's forward pass leaves for its backward one.
  struct Record {
    Tile values, parameters;
    Activations room;
  };

  ABI_FUNCTION Record record_from(Arena& arena) const {
    const Tile values = arena.tile(flow_.features), parameters = arena.tile(flow_.most_outputs());
    return {values, parameters, Activations::allocate(arena, flow_.width, flow_.depth, true)};
  }

  ABI_FUNCTION Record record_of(int layer) const {
    Arena arena{records_ + layer * record_floats_};
    return record_from(arena);
  }

  ABI_FUNCTION void forward(int layer, int rows) const {
    const Coupling coupling = flow_.coupling(layer);
    const Record record = record_of(layer);
    for_each_cell(flow_.features, rows, [&](int feature, int row) {
      record.values.set(feature, row, state.values.get(feature, row));
    });
    show_kept(flow_, coupling, state.values, state.input, rows);
    perceptron_forward<true>(coupling.conditioner, record.room, first_bias(coupling.conditioner),
                             state.input, 0, record.parameters, rows);
    prepare_splines(coupling, record.parameters, rows);
    move_to_noise(coupling, {record.parameters, false}, state, rows);
  }

  ABI_FUNCTION void backward(int layer, float* gradient, bool fresh, int rows,
                             Tile by_context) const {
    const Coupling coupling = flow_.coupling(layer);
    const Record record = record_of(layer);
    for_each_cell(coupling.moved, rows, [&](int moved, int row) {
      const int feature = coupling.order[coupling.kept + moved];
      by_values_.set(feature, row,
                     spline_backward(splines_at(record.parameters, moved, row),
                                     record.values.get(feature, row), by_values_.get(feature, row),
                                     -row_weights.get(0, row)));
    });
    show_kept(flow_, coupling, record.values, state.input, rows);
    perceptron_backward(coupling.conditioner, record.room, back_, state.input, record.parameters,
                        gradient + coupling.offset, fresh, rows);
    if (by_context) {
      const Start so_far = layer == flow_.layers - 1 ? Start{} : by_context.as_start();
      input_gradient(coupling.conditioner, back_, by_context, so_far, 0, flow_.context, rows);
    } else if (layer == 0) {
      return;
    }
    input_gradient(coupling.conditioner, back_, by_kept_, {}, flow_.context, coupling.kept, rows);
    for_each_cell(coupling.kept, rows, [&](int kept, int row) {
      const int feature = coupling.order[kept];
      const Mask seen = absolute(record.values.get(feature, row)) < kept_limit;
      const Float through = seen ? by_kept_.get(kept, row) : Float{};
      by_values_.set(feature, row, by_values_.get(feature, row) + through);
    });
  }

  Flow flow_;
  BackwardRoom back_;
  Tile by_values_, by_kept_;
  Index record_floats_;
  float* records_;
};

}  // namespace abi_fast::ABI_TARGET
