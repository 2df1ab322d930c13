// Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
#pragma once

#include "math/elementary.h"

namespace abi_fast::ABI_TARGET {

struct PhiloxBlock {
  Word first, second, third, fourth;
};

ABI_FUNCTION PhiloxBlock philox(PhiloxBlock counter, Key key) {
  unsigned key_low = unsigned(key), key_high = unsigned(key >> 32);
  Long first = as_low_word(counter.first), second = as_low_word(counter.second);
  Long third = as_low_word(counter.third), fourth = as_low_word(counter.fourth);
  ABI_UNROLL
  for (int round = 0; round < 10; ++round) {
    const Long left = multiply_low_word(first, 0xd2511f53u);
    const Long right = multiply_low_word(third, 0xcd9e8d57u);
    first = mix_words(right, second, key_low);
    third = mix_words(left, fourth, key_high);
    second = right;
    fourth = left;
    key_low += 0x9e3779b9u;
    key_high += 0xbb67ae85u;
  }
  return {low_word(first), low_word(second), low_word(third), low_word(fourth)};
}

// Scrambles 64 bits, one to one: the finaliser of SplitMix64.
ABI_FUNCTION Key scramble(Key bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
  return bits ^ (bits >> 31);
}

// Strictly between 0 and 1, in steps of 2^-23.
ABI_FUNCTION Float to_uniform(Word word) {
  return from_bits((word >> 9) | 0x3f800000u) - (1.0f - 0x1p-24f);
}

// A row that needs only `count` words, 1 or 2, need not have a block to itself. It shares one with
// the rows a multiple of 16 away, among the same `span` rows.
template <int count>
struct SharedWords {
  static constexpr int sharers = 4 / count, span = 16 * sharers;
  Word words[count];

  // Of the rows that lie 16 * `sharer` after the first of their block.
  static ABI_FUNCTION SharedWords of(const PhiloxBlock& block, int sharer) {
    const Word all[] = {block.first, block.second, block.third, block.fourth};
    SharedWords own;
    for (int at = 0; at < count; ++at) own.words[at] = all[sharer * count + at];
    return own;
  }
};

// Each lane's own sequence. The counter is (block, item, row low word, row high word).
class Stream {
 public:
  ABI_FUNCTION Stream(Key key, Word row_low, Word row_high, Word item)
      : key_(key), row_low_(row_low), row_high_(row_high), item_(item) {}

  // Lanes as the rows from `first_row` on.
  static ABI_FUNCTION Stream of_rows(Key key, Index first_row, unsigned item = 0) {
    const Word low = unsigned(first_row) + to_word(lane_offsets());
    const Word high = splat_word(unsigned(first_row >> 32));
    return {key, low, low < unsigned(first_row) ? high + 1u : high, splat_word(item)};
  }

  // Lanes as any rows and items: lane_count of each.
  static ABI_FUNCTION Stream of_cells(Key key, const Index* rows, const Index* items) {
    return {key, from_lanes<Word>([&](int lane) { return unsigned(rows[lane]); }),
            from_lanes<Word>([&](int lane) { return unsigned(rows[lane] >> 32); }),
            from_lanes<Word>([&](int lane) { return unsigned(items[lane]); })};
  }

  // An independent stream, for a rejection loop. Such a loop runs until its last lane accepts; on
  // the parent it would make each row's later numbers depend on the rows beside it.
  ABI_FUNCTION Stream branch() {
    return {scramble(key_ + ++branches_ * 0x9e3779b97f4a7c15ull), row_low_, row_high_, item_};
  }

  ABI_FUNCTION Word word() {
    if (used_ % 4 == 0) words_ = philox({splat_word(used_ / 4), item_, row_low_, row_high_}, key_);
    ++used_;
    const Word next = words_.first;
    words_ = {words_.second, words_.third, words_.fourth, next};
    return next;
  }

  // For rows that take nothing else from this stream, bar its branches.
  template <int count>
  ABI_FUNCTION PhiloxBlock shared_block() const {
    const Word first_sharer = row_low_ & ~unsigned(SharedWords<count>::span - 16);
    return philox({Word{}, item_, first_sharer, row_high_}, key_);
  }

  template <int count>
  ABI_FUNCTION SharedWords<count> shared_words() const {
    using Words = SharedWords<count>;
    const PhiloxBlock block = shared_block<count>();
    Words own = Words::of(block, 0);
    ABI_UNROLL
    for (int sharer = 1; sharer < Words::sharers; ++sharer) {
      const Mask is_own = (row_low_ & unsigned(Words::span - 16)) == 16u * sharer;
      const Words other = Words::of(block, sharer);
      for (int at = 0; at < count; ++at) own.words[at] = is_own ? other.words[at] : own.words[at];
    }
    return own;
  }

  ABI_FUNCTION Float uniform() { return to_uniform(word()); }

  // Uses 31 bits, so that the tail reaches 22.
  ABI_FUNCTION Float exponential() {
    return -log(to_float(to_signed(word() >> 1)) * 0x1p-31f + 0x1p-32f);
  }

  // Box and Muller's method: two words make two normals.
  ABI_FUNCTION Float normal() {
    has_spare_ = !has_spare_;
    if (!has_spare_) return spare_;
    const Float radius = square_root(2.0f * exponential());
    const Direction angle = direction(uniform());
    spare_ = radius * angle.sine;
    return radius * angle.cosine;
  }

 private:
  Key key_;
  Word row_low_, row_high_, item_;
  PhiloxBlock words_{};
  Float spare_{};
  unsigned used_ = 0;
  unsigned branches_ = 0;
  bool has_spare_ = false;
};

}  // namespace abi_fast::ABI_TARGET
