"""Philox4x32-10 in Python integers."""

MASK = 0xFFFFFFFF


def philox(counter, key):
    first, second, third, fourth = counter
    low, high = key & MASK, key >> 32
    for _ in range(10):
        left, right = first * 0xD2511F53, third * 0xCD9E8D57
        first, third = (right >> 32) ^ second ^ low, (left >> 32) ^ fourth ^ high
        second, fourth = right & MASK, left & MASK
        low, high = (low + 0x9E3779B9) & MASK, (high + 0xBB67AE85) & MASK
    return first, second, third, fourth
