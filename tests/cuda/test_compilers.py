"""NVIDIA's compilers take the kernels, and find room for them. None of this needs a GPU."""

import shutil
import subprocess

import pytest

from abi_fast.backends import cuda_source


def test_nvrtc_compiles_every_kernel_with_few_spills():
    pytest.importorskip("cupy")
    from tests.cuda import nvrtc

    usages = nvrtc.usages()
    compiled = {(one.kernel, one.architecture) for one in usages}
    assert compiled == {(k, a) for k in cuda_source.families() for a in nvrtc.ARCHITECTURES}
    # Training always has small tiles.
    launched = [one for one in usages if one.tile_rows < 64 or "gradient" not in one.kernel]
    assert [one for one in launched if one.spilled_bytes > 512] == []


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_nvcc_compiles_the_maths(tmp_path):
    headers = sorted(cuda_source.HEADERS.glob("math/**/*.h"))
    (tmp_path / "maths.cu").write_text("".join(f'#include "{header}"\n' for header in headers))
    command = ["nvcc", "--ptx", "-Werror=all-warnings", *cuda_source.options_for(16), "maths.cu"]
    subprocess.run(command, cwd=tmp_path, check=True)
