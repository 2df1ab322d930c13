"""Speed and accuracy measurements, each beside its peers."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RESULTS = Path(os.environ.get("ABI_BENCHMARK_RESULTS", ROOT / "benchmarks" / "results"))
