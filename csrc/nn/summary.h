// The summary network: from a data set's rows, which are trials or steps, to a few numbers.
//
//   guide      the set's exact statistics -> a shift of the row network's first layer
//   row        each row's taps -> hidden units, which are averaged under each profile
//   head       the statistics and those averages -> the summaries
//
// abi_fast/neural/summaries/architecture.py lays out the plan and the weights.
#pragma once

#include "nn/perceptron.h"

namespace abi_fast::ABI_TARGET {

struct SummaryNetwork {
  Perceptron guide, row, head;
  const float* weights;
  int profiles;  // 1 for trials: the plain mean
  int longest;
  int tap_count;
  // Three numbers a tap: its channel, and the lag and the span of the rows that it averages.
  const int* taps;

  ABI_FUNCTION SummaryNetwork(const int* plan, const float* all_weights)
      : guide(part(plan, all_weights)),
        row(part(plan + 5, all_weights)),
        head(part(plan + 10, all_weights)),
        weights(all_weights),
        profiles(plan[15]),
        longest(plan[16]),
        tap_count(plan[17]),
        taps(plan + 18) {}

  ABI_FUNCTION int statistics() const { return guide.inputs; }
  ABI_FUNCTION Index offset_of(const Perceptron& net) const { return net.weights - weights; }

 private:
  static ABI_FUNCTION Perceptron part(const int* record, const float* weights) {
    return {weights ? weights + record[0] : nullptr, record[1], record[2], record[3], record[4]};
  }
};

// Whole vectors are read, so a channel has room for the longest lag before its first row, and for
// row_unit floats after its last.
struct EncodedSets {
  const float* channels;  // [channel][channel_stride]
  Index channel_stride;
  const Index* spans;       // [set]: its first row in each channel, and its length
  const float* statistics;  // [set][statistic]
};

// Up to a tile of one set's rows.
struct RowRange {
  Index origin, length;  // of the whole set
  Index first;

  ABI_FUNCTION int rows() const { return padded_rows(int(smaller(tile_rows, length - first))); }
};

// A tile of data sets through the network, and back if `for_gradient`. The rows' activations are
// kept for the way back, up to `kept_tiles` tiles of them; the rest are computed again.
template <bool for_gradient>
class Summariser {
 public:
  Tile summaries, by_summaries;

  ABI_FUNCTION Summariser(const SummaryNetwork& net, EncodedSets sets, int kept_tiles, Arena& arena)
      : summaries(arena.tile(net.head.outputs)),
        by_summaries(arena.tile(net.head.outputs)),
        net_(net),
        sets_(sets),
        kept_tiles_(kept_tiles),
        input_(arena.tile(net.head.inputs)),
        by_pooled_(arena.tile(net.profiles * net.row.width)),
        shifts_(arena.tile(net.row.width)),
        by_shifts_(arena.tile(net.row.width)),
        guide_room_(Activations::allocate(arena, net.guide.width, net.guide.depth, for_gradient)),
        head_room_(Activations::allocate(arena, net.head.width, net.head.depth, for_gradient)),
        guide_back_(BackwardRoom::allocate(arena, net.guide.width)),
        row_back_(BackwardRoom::allocate(arena, net.row.width)),
        head_back_(BackwardRoom::allocate(arena, net.head.width)),
        sums_(arena.floats(net.profiles * net.row.width)) {
    Arena one_tile{nullptr};
    record_from(one_tile);
    record_floats_ = one_tile.used;
    records_ = arena.floats(record_floats_ * (kept_tiles + 1));
  }

  // Row r < count of the tile is the set set_of(r).
  template <class SetOf>
  ABI_FUNCTION void forward(SetOf set_of, int count, int rows) const {
    const int statistics = net_.statistics(), pooled = net_.head.inputs - statistics;
    for_each_cell(net_.head.inputs, rows, [&](int at, int row) { input_.set(at, row, Float{}); });
    for_each_item(count, [&](Index row) {
      const float* values = sets_.statistics + set_of(int(row)) * statistics;
      for (int at = 0; at < statistics; ++at) *input_.at(at, int(row)) = values[at];
    });
    perceptron_forward<for_gradient>(net_.guide, guide_room_, first_bias(net_.guide), input_, 0,
                                     shifts_, rows);
    for_each_cell(net_.row.width, rows, [&](int unit, int row) {
      shifts_.set(unit, row, shifts_.get(unit, row) + net_.row.weights[unit]);
    });
    Index tile = 0;
    for (int member = 0; member < count; ++member) {
      RowRange range = rows_of(set_of(member));
      const Index next_set = rows_of(set_of(int(smaller(member + 1, count - 1)))).origin;
      for (; range.first < range.length; range.first += tile_rows) {
        const Record record = record_of(tile++);
        run_rows(record, member, range, next_set - range.origin);
        pool(record, range);
      }
      for_each_item(pooled,
                    [&](Index at) { *input_.at(statistics + int(at), member) = sums_[at]; });
    }
    perceptron_forward<for_gradient>(net_.head, head_room_, first_bias(net_.head), input_, 0,
                                     summaries, rows);
  }

  // After forward(), with by_summaries filled: adds to `gradient`, or sets it if `fresh`.
  template <class SetOf>
  ABI_FUNCTION void backward(SetOf set_of, int count, int rows, float* gradient, bool fresh) const {
    const int width = net_.row.width;
    perceptron_backward(net_.head, head_room_, head_back_, input_, by_summaries,
                        gradient + net_.offset_of(net_.head), fresh, rows);
    input_gradient(net_.head, head_back_, by_pooled_, {}, net_.statistics(), net_.profiles * width,
                   rows);
    float* row_gradient = gradient + net_.offset_of(net_.row);
    for_each_lane(fresh ? net_.row.output_lines() : 0,
                  [&](Index at) { store(row_gradient + at, Float{}); });
    for_each_cell(width, rows, [&](int unit, int row) { by_shifts_.set(unit, row, Float{}); });
    Index tile = 0;
    for (int member = 0; member < count; ++member) {
      const Matrix by_pooled{by_pooled_.at(0, member), tile_stride, width * tile_stride};
      for (RowRange range = rows_of(set_of(member)); range.first < range.length;
           range.first += tile_rows) {
        const Record record = record_of(tile);
        if (tile++ >= kept_tiles_) run_rows(record, member, range, 0);
        multiply(row_back_.by_units, {}, by_pooled, record.profiles, width, net_.profiles,
                 range.rows());
        hidden_backward(net_.row, record.room, row_back_, record.taps, row_gradient, false,
                        range.rows());
        add_row_sums(sums_, range.first == 0, row_back_.by_sums, width, range.rows());
      }
      for_each_item(width, [&](Index unit) { *by_shifts_.at(int(unit), member) = sums_[unit]; });
    }
    add_row_sums(row_gradient, false, by_shifts_, width, rows);
    perceptron_backward(net_.guide, guide_room_, guide_back_, input_, by_shifts_,
                        gradient + net_.offset_of(net_.guide), fresh, rows);
  }

 private:
  // What a tile of rows leaves for the way back.
  struct Record {
    Tile taps, profiles;
    Activations room;
  };

  ABI_FUNCTION Record record_from(Arena& arena) const {
    const Tile taps = arena.tile(net_.row.inputs), profiles = arena.tile(net_.profiles);
    return {taps, profiles,
            Activations::allocate(arena, net_.row.width, net_.row.depth, for_gradient)};
  }

  ABI_FUNCTION Record record_of(Index tile) const {
    Arena arena{records_ + smaller(tile, kept_tiles_) * record_floats_};
    return record_from(arena);
  }

  ABI_FUNCTION RowRange rows_of(Index set) const {
    return {sets_.spans[2 * set], sets_.spans[2 * set + 1], 0};
  }

  // Adds the tile's share of each profile's averages to sums_.
  ABI_FUNCTION void pool(const Record& record, RowRange range) const {
    const int width = net_.row.width, rows = range.rows();
    const Tile units = record.room.units_of(net_.row.depth - 1);
    if (net_.profiles > 1) {
      return add_outer_products(sums_, range.first == 0, record.profiles, net_.profiles, units,
                                width, rows, row_back_.spare);
    }
    // A product with one line would not repay its transposition.
    for_each_cell(width, rows, [&](int unit, int row) {
      units.set(unit, row, units.get(unit, row) * record.profiles.get(0, row));
    });
    add_row_sums(sums_, range.first == 0, units, width, rows);
  }

  ABI_FUNCTION void run_rows(const Record& record, int member, RowRange range, Index ahead) const {
    load_taps(record.taps, range, ahead);
    load_positions(record, range);
    hidden_forward<for_gradient>(net_.row, record.room, {shifts_.at(0, member), tile_stride, false},
                                 record.taps, 0, range.rows());
  }

  // Rows before the set's start count as zero, so that nothing of another set is seen. Sets come in
  // a random order from a table far larger than the caches, so the rows `ahead` are prefetched.
  ABI_FUNCTION void load_taps(Tile taps, RowRange range, Index ahead) const {
    for_each_cell(net_.tap_count, range.rows(), [&](int tap, int row) {
      const int* plan = net_.taps + 3 * tap;
      const Index first = range.first + row;
      const float* values = sets_.channels + plan[0] * sets_.channel_stride + range.origin + first;
      prefetch(values + ahead);
      Float sum{};
      for (int lag = plan[1]; lag < plan[1] + plan[2]; ++lag) {
        sum += lane_offsets() + int(first) >= lag ? load(values - lag) : Float{};
      }
      taps.set(tap, row, lanes_before(first, range.length) ? sum / float(plan[2]) : Float{});
    });
  }

  // Profile p weighs the rows by p half waves of a cosine, and rows that only pad by zero.
  // A series' network gets those waves as inputs too, after three measures of a step's position.
  ABI_FUNCTION void load_positions(const Record& record, RowRange range) const {
    const float share = 1.0f / float(range.length);
    const auto middle = [&](int row) {
      return to_float(lane_offsets() + int(range.first) + row) + 0.5f;
    };
    for_each_cell(net_.profiles, range.rows(), [&](int profile, int row) {
      const Float turns = middle(row) * (0.5f * share * float(profile));
      const Float weight = profile ? share * direction(turns).cosine : splat(share);
      const Mask present = lanes_before(range.first + row, range.length);
      record.profiles.set(profile, row, present ? weight : Float{});
    });
    const Tile inputs = record.taps.from(net_.tap_count);
    for_each_lane(net_.row.inputs > net_.tap_count ? range.rows() : 0, [&](Index at) {
      const int row = int(at);
      inputs.set(0, row, middle(row) * (3.0f * share) - 1.5f);
      inputs.set(1, row, middle(row) * (3.0f / float(net_.longest)) - 1.5f);
      inputs.set(2, row, 2.0f / (middle(row) + 0.5f));
      for (int profile = 1; profile < net_.profiles; ++profile) {
        inputs.set(2 + profile, row, record.profiles.get(profile, row) * (1.5f / share));
      }
    });
  }

  SummaryNetwork net_;
  EncodedSets sets_;
  int kept_tiles_;
  Tile input_, by_pooled_, shifts_, by_shifts_;
  Activations guide_room_, head_room_;
  BackwardRoom guide_back_, row_back_, head_back_;
  float* sums_;
  Index record_floats_;
  float* records_;
};

}  // namespace abi_fast::ABI_TARGET
