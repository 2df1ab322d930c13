// Summaries of one column of one data set. A NaN is a missing value, and is left out.
#pragma once

#include "math/lane.h"

namespace abi_fast::ABI_TARGET {

class Series {
 public:
  ABI_FUNCTION Series(const double* values, Index length, Index stride)
      : values_(values), length_(length), stride_(stride) {
    count_ = sum(length, [&](Index at) { return is_present(at) ? 1.0 : 0.0; });
    mean_ = sum(length, [&](Index at) { return is_present(at) ? value(at) : 0.0; }) / count_;
  }

  ABI_FUNCTION double mean() const { return mean_; }

  template <int order>
  ABI_FUNCTION double central_moment() const {
    const auto power = [&](Index at) {
      double product = deviation(at);
      for (int factor = 1; factor < order; ++factor) product *= deviation(at);
      return product;
    };
    return sum(length_, power) / count_;
  }

  ABI_FUNCTION double autocovariance(Index lag) const {
    return sum(length_ - lag, [&](Index at) { return deviation(at) * deviation(at + lag); }) /
           count_;
  }

 private:
  ABI_FUNCTION double value(Index at) const { return values_[at * stride_]; }
  ABI_FUNCTION bool is_present(Index at) const { return value(at) == value(at); }
  ABI_FUNCTION double deviation(Index at) const { return is_present(at) ? value(at) - mean_ : 0.0; }

  // Four running sums, so that an addition need not wait for the one before.
  template <class Term>
  static ABI_FUNCTION double sum(Index count, Term term) {
    double parts[4] = {};
    Index at = 0;
    for (; at + 4 <= count; at += 4) {
      for (int part = 0; part < 4; ++part) parts[part] += term(at + part);
    }
    for (; at < count; ++at) parts[0] += term(at);
    return (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }

  const double* values_;
  Index length_, stride_;
  double count_, mean_;
};

}  // namespace abi_fast::ABI_TARGET
