"""Install a wheel, an sdist or a git URL in a clean environment, and run the README's example.

Usage: python3.13 tests/installation.py dist/abi_fast-0.1.0.tar.gz
"""

import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

README = Path(__file__).parents[1] / "README.md"

CHECKS = """
import sys
from pathlib import Path

package = Path(abi.__file__).parent
assert package.is_relative_to(sys.prefix), package
for name in "py.typed", "_native.pyi", "include/cuda/entry.h", "include/kernels/flow.h":
    assert (package / name).is_file(), name
assert abs(draws["p"].mean() - 2 / 3) < 0.02
abi.show_config()
"""


def main(source):
    example = re.search(r"```python\n(.*?)```", README.read_text("utf-8"), re.DOTALL)[1]
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "environment"), with_pip=True)
        python = [Path(folder, "environment/bin/python"), "-I"]
        install = ["-m", "pip", "install", "--quiet", "--no-compile", source]
        subprocess.run([*python, *install], check=True)
        Path(folder, "example.py").write_text(example + CHECKS, "utf-8")
        subprocess.run([*python, "example.py"], cwd=folder, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
