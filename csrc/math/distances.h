// Distances from rows of summaries to an observed row. They are in double precision, so that exact
// matches are exact and data far from zero keep their digits. A NaN in a row makes its distance
// NaN.
#pragma once

#include "math/lane.h"

namespace abi_fast::ABI_TARGET {

// The first and last are left squared. Weights are one a column, or for `whitened` a matrix.
enum class Norm { euclidean, manhattan, chebyshev, whitened };

struct Metric {
  Norm norm;
  int columns;
  const double* observed;
  const double* weights;
};

using Doubles = Double[double_parts];

ABI_FUNCTION Double magnitude(Double x) { return from_bits(to_bits(x) & 0x7fffffffffffffffull); }

// `read(column, parts)` gives the lanes' summaries.
template <class Read>
ABI_FUNCTION void distance_of(const Metric& metric, Read read, Doubles& total) {
  const auto fold = [&](Doubles& sum, const double* weights, auto add) {
    for (Double& part : sum) part = Double{};
    for (int column = 0; column < metric.columns; ++column) {
      Doubles values;
      read(column, values);
      for (int part = 0; part < double_parts; ++part) {
        sum[part] = add(sum[part], (values[part] - metric.observed[column]) * weights[column]);
      }
    }
  };
  if (metric.norm == Norm::euclidean) {
    fold(total, metric.weights, [](Double sum, Double gap) { return sum + gap * gap; });
  } else if (metric.norm == Norm::manhattan) {
    fold(total, metric.weights, [](Double sum, Double gap) { return sum + magnitude(gap); });
  } else if (metric.norm == Norm::chebyshev) {
    fold(total, metric.weights, [](Double largest, Double gap) {
      // Zero times the gap passes on a NaN, which the comparison would drop.
      return (magnitude(gap) > largest ? magnitude(gap) : largest) + 0.0 * gap;
    });
  } else {
    for (Double& part : total) part = Double{};
    for (Index axis = 0; axis < metric.columns; ++axis) {
      Doubles along;
      fold(along, metric.weights + axis * metric.columns,
           [](Double sum, Double gap) { return sum + gap; });
      for (int part = 0; part < double_parts; ++part) total[part] += along[part] * along[part];
    }
  }
}

}  // namespace abi_fast::ABI_TARGET
