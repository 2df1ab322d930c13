import numpy as np
import pytest

from tests.reference.philox import MASK, philox


def test_the_reference_gives_the_published_answers():
    assert philox((0, 0, 0, 0), 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox((MASK,) * 4, 2**64 - 1) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


@pytest.mark.parametrize(("rows", "items"), [(1, 1), (37, 1), (5, 19)])
def test_words_match_the_reference_across_the_32_bit_row_boundary(backend, rows, items):
    key, first_row = 0xFEDCBA9876543210, 2**32 - 3
    expected = [
        [philox((0, 7 + item, row & MASK, row >> 32), key)[0] for item in range(items)]
        for row in range(first_row, first_row + rows)
    ]
    words = backend.random_words(key, rows, items, first_row, first_item=7)
    np.testing.assert_array_equal(backend.to_host(words), expected)
