// ABC on data that are already in memory: their summaries, and the rows that are near enough.
#pragma once

#include "math/sieve.h"
#include "math/summaries.h"

namespace abi_fast::ABI_TARGET {

// The table [rows][columns] is one of `floats` and `doubles`. A record is the number of its row.
ABI_ARGUMENTS(SiftTable, {
  const float* floats;
  const double* doubles;
  Index rows;
  int tile;
  int norm;
  int columns;
  const double* observed;
  const double* weights;
  double limit;
  int width;
  Index capacity;
  double* distances;
  double* records;
  Index* counts;
});

// Reading down the columns hides from the processor that the rows are consecutive, so a reader
// prefetches from here, a column's worth at a time.
template <class Real>
ABI_FUNCTION const Real* rows_ahead(const SiftTable& call, const Real* table, Index row) {
  const Index later = smaller(row + 4 * lane_count, call.rows - lane_count);
  return table + (later > 0 ? later : 0) * call.columns;
}

// The `read` of distance_of, for the lanes from `row` on. Those past the end read the last row.
template <class Real>
ABI_FUNCTION auto cell_reader(const SiftTable& call, const Real* table, Index row) {
  const Real* rows[lane_count];
  for (int lane = 0; lane < lane_count; ++lane) {
    rows[lane] = table + smaller(row + lane, call.rows - 1) * call.columns;
  }
  const Real* const ahead = rows_ahead(call, table, row);
  return [=](int column, Doubles& parts) {
    prefetch(ahead + Index(column) * lane_count);
    if constexpr (sizeof(Real) == sizeof(float)) {
      widen(from_lanes<Float>([&](int lane) { return rows[lane][column]; }), parts);
    } else {
      for (int part = 0; part < double_parts; ++part) {
        const Real* const* const own = rows + part * part_lanes;
        parts[part] = from_lanes<Double>([&](int lane) { return own[lane][column]; });
      }
    }
  };
}

constexpr int widest_transposed = 64;

// Faster, for a whole vector of rows of 4 to `widest_transposed` floats. `room` holds them.
ABI_FUNCTION auto transposing_reader(const SiftTable& call, Index row, float* room) {
  const int columns = call.columns;
  const float* const rows = call.floats + row * columns;
  const float* const ahead = rows_ahead(call, call.floats, row + 4 * lane_count);
  for (int column = 0; column < columns; column += 4) {
    const int first = int(smaller(column, columns - 4));
    transpose_four_columns(rows + first, columns, room + first * lane_count, lane_count);
  }
  return [=](int column, Doubles& parts) {
    prefetch(ahead + column * lane_count);
    load_doubles(room + column * lane_count, parts);
  };
}

ABI_ROUTINE void sift_table(const SiftTable& call, const Task& task) {
  Sieve sieve(call, task);
  const Share share = share_of(task, call.rows, lane_count);
  const bool transposes = lane_count > 1 && call.columns >= 4 && call.columns <= widest_transposed;
  for (Index start = share.first; start < share.first + share.count; start += call.tile) {
    const int rows = int(smaller(call.tile, share.first + share.count - start));
    const auto sift = [&](auto reader) {
      sieve.sift(rows, reader, [&](int row, int) { return double(start + row); });
    };
    if (call.doubles) {
      sift([&](Index first) { return cell_reader(call, call.doubles, start + first); });
    } else if (transposes && rows % lane_count == 0) {
      float room[widest_transposed * lane_count];
      sift([&](Index first) { return transposing_reader(call, start + first, room); });
    } else {
      sift([&](Index first) { return cell_reader(call, call.floats, start + first); });
    }
  }
  sieve.finish();
}

// From data[datasets][length][columns] to results[datasets][columns][moments + lag_count]: the
// mean, the central moments from the second on, and then the autocovariances.
ABI_ARGUMENTS(SeriesMoments, {
  const double* data;
  Index datasets;
  Index length;
  Index columns;
  int moments;
  int lag_count;
  const Index* lags;
  double* results;
});

ABI_ROUTINE void series_moments(const SeriesMoments& call, const Task& task) {
  const Share share = share_of(task, call.datasets * call.columns, 1);
  for_each_item(share.count, [&](Index index) {
    const Index cell = share.first + index, column = cell % call.columns;
    const Series series(call.data + (cell - column) * call.length + column, call.length,
                        call.columns);
    double* const results = call.results + cell * (call.moments + call.lag_count);
    results[0] = series.mean();
    if (call.moments > 1) results[1] = series.central_moment<2>();
    if (call.moments > 2) results[2] = series.central_moment<3>();
    if (call.moments > 3) results[3] = series.central_moment<4>();
    for (int lag = 0; lag < call.lag_count; ++lag) {
      results[call.moments + lag] = series.autocovariance(call.lags[lag]);
    }
  });
}

#define ABI_KERNELS(KERNEL) KERNEL(sift_table, SiftTable) KERNEL(series_moments, SeriesMoments)

}  // namespace abi_fast::ABI_TARGET
