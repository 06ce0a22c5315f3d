"""Runs every benchmark, or those named, each in a process of its own: python benchmarks [NAME...]"""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = {path.stem: path for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"No benchmark is named {min(unknown)}. There are: {', '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, BENCHMARKS[name]], check=True)
