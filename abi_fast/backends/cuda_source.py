"""The text and options from which NVRTC compiles a family of kernels."""

import functools
import hashlib
import re
from pathlib import Path

from abi_fast import _native

HEADERS = Path(_native.__file__).with_name("include")
"""The copy of ``csrc/`` that is installed with the extension, in an editable install too."""

BLOCK_THREADS = 256


@functools.cache
def families() -> dict[str, str]:
    """The header in ``kernels/`` that lists each kernel. One that uses ``cpu/`` is left out."""
    texts = {header.stem: header.read_text("utf-8") for header in HEADERS.glob("kernels/*.h")}
    return {
        kernel: family
        for family, text in texts.items()
        if '#include "cpu/' not in text
        for kernel in re.findall(r"\bKERNEL\((\w+),", text)
    }


def source_of(family: str) -> str:
    """It holds a hash of the headers, because the key of CuPy's cache leaves them out."""
    digest = hashlib.sha256()
    for header in sorted(HEADERS.rglob("*.h")):
        digest.update(header.read_bytes())
    return f'// {digest.hexdigest()}\n#include "kernels/{family}.h"\n#include "cuda/entry.h"\n'


def options_for(tile_rows: int) -> tuple[str, ...]:
    return (
        "-std=c++17",
        f"-I{HEADERS}",
        "-DABI_CUDA",
        "-DABI_TARGET=gpu",
        f"-DABI_BLOCK_THREADS={BLOCK_THREADS}",
        f"-DABI_TILE_ROWS={tile_rows}",
    )
