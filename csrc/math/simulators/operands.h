// What a native model reads and writes, for one vector of rows.
#pragma once

#include "math/lane.h"

namespace abi_fast::ABI_TARGET {

// A model's inputs, in its own order. `settings` has two floats for each: the column of the tile
// that holds it, or -1 and its fixed value.
class Inputs {
 public:
  ABI_FUNCTION Inputs(const float* settings, const float* tile, Index stride)
      : settings_(settings), tile_(tile), stride_(stride) {}

  ABI_FUNCTION Float operator[](int input) const {
    const int column = int(settings_[2 * input]);
    return column < 0 ? splat(constant(input)) : load(tile_ + column * stride_);
  }

  // An input that is always fixed.
  ABI_FUNCTION float constant(int input) const { return settings_[2 * input + 1]; }

  // Whether an input is fixed at zero, so that the work which it calls for can be left out.
  ABI_FUNCTION bool is_off(int input) const {
    return settings_[2 * input] < 0.0f && constant(input) == 0.0f;
  }

 private:
  const float* settings_;
  const float* tile_;
  Index stride_;
};

class Outputs {
 public:
  ABI_FUNCTION Outputs(float* tile, Index stride) : tile_(tile), stride_(stride) {}

  ABI_FUNCTION void set(int column, Float value) const { store(tile_ + column * stride_, value); }

 private:
  float* tile_;
  Index stride_;
};

// The output of a run that failed.
ABI_FUNCTION Float failure() { return from_bits(splat_word(0x7fc00000u)); }

}  // namespace abi_fast::ABI_TARGET
