import subprocess
from pathlib import Path

import pytest

import abi_fast as abi
from abi_fast import _native

BUILD = Path(__file__).parents[2] / "build/editable"


def test_the_override_is_shown(backend, capsys):
    abi.show_config()
    assert f"instruction set: {backend.instruction_set} " in capsys.readouterr().out


def test_an_instruction_set_that_cannot_run_is_refused(monkeypatch):
    monkeypatch.setenv("ABI_FAST_SIMD", "mmx")
    with pytest.raises(ValueError, match="does not run 'mmx'"):
        abi.Flow(1).sample()


@pytest.mark.skipif("baseline" not in _native.instruction_sets(), reason="one instruction set")
@pytest.mark.skipif(not BUILD.is_dir(), reason="needs the object files of `make setup`")
@pytest.mark.parametrize("target", ["avx2", "avx512", "avx512bf16"])
def test_no_code_leaks_out_of_its_instruction_sets_namespace(target):
    objects = list(BUILD.glob(f"**/*_{target}.dir/**/*.o"))
    assert objects
    listing = subprocess.check_output(
        ["nm", "--defined-only", "--extern-only", *objects], text=True
    )
    symbols = [line.split() for line in listing.splitlines()]
    code = [symbol[2] for symbol in symbols if len(symbol) == 3 and symbol[1] in "TW"]
    assert [name for name in code if f"8abi_fast{len(target)}{target}" not in name] == []
