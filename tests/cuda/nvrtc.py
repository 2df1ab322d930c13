"""Compiles every family of kernels as CuPy would, without a GPU.

``python -m tests.cuda.nvrtc`` prints each kernel's registers and spills.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from cupy.cuda import nvrtc

from abi_fast.backends import cuda_source
from abi_fast.backends.cuda import LARGE_TILE, SMALL_TILE

ARCHITECTURES = "75", "90"
ADDED_BY_CUPY = "-ftz=true", "--device-as-default-execution-space"


class Usage(NamedTuple):
    kernel: str
    architecture: str
    tile_rows: int
    registers: int
    stack_bytes: int
    spilled_bytes: int
    """The most in the kernel or any function that it calls."""


def report_of(family, architecture, tile_rows):
    program = nvrtc.createProgram(cuda_source.source_of(family), f"{family}.cu", (), ())
    try:
        options = (*cuda_source.options_for(tile_rows), *ADDED_BY_CUPY, f"-arch=sm_{architecture}")
        # NVRTC's own cache would leave out the report.
        nvrtc.compileProgram(program, (*options, "--ptxas-options=-v", "--no-cache"))
        return nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        error.add_note(nvrtc.getProgramLog(program))
        raise
    finally:
        nvrtc.destroyProgram(program)


def usage_of(family, architecture, tile_rows):
    report = report_of(family, architecture, tile_rows)
    assert "warning" not in report, report
    for part in report.split("Compiling entry function '")[1:]:
        if part.startswith("abi_"):
            figures = (
                r"Used (\d+) registers",
                r"(\d+) bytes (?:cumulative )?stack",
                r"(\d+) bytes spill stores",
            )
            most = (max(map(int, re.findall(figure, part))) for figure in figures)
            yield Usage(part[4 : part.index("'")], architecture, tile_rows, *most)


def usages():
    """The sizes of tile differ only in constants, so each architecture takes one of them."""
    builds = [
        (family, architecture, SMALL_TILE if architecture == "75" else LARGE_TILE)
        for family in sorted(set(cuda_source.families().values()))
        for architecture in ARCHITECTURES
    ]
    with ThreadPoolExecutor() as pool:
        return [one for found in pool.map(lambda b: list(usage_of(*b)), builds) for one in found]


if __name__ == "__main__":
    for row in [Usage._fields, *sorted(usages())]:
        print(f"{row[0]:28}", *(f"{cell:>14}" for cell in row[1:]))
