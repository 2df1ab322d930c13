import json
from pathlib import Path

import numpy as np
import pytest

import abi_fast as abi
from tests.formats.released import ANSWERS

FOLDERS = sorted(Path(__file__).parent.glob("format_*"))


@pytest.mark.parametrize("name", ANSWERS)
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_released_file_gives_its_answers(folder, name):
    expected = json.loads((folder / "answers.json").read_text())[name]
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(ANSWERS[name](abi.load(folder / name)), expected, atol=2e-3)
