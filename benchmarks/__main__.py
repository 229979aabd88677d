"""Every speed benchmark: `python benchmarks [--simulator PATH] [--integrator PATH]`.

The paths are those of nn2pp's binaries; see peers.py. Each script here also runs alone.
"""

import subprocess
import sys
from pathlib import Path

SCRIPTS = "features", "simulation", "one_pass", "dmft", "closures", "equilibrium", "studies"

for script, *arguments in [[name] for name in SCRIPTS] + [["peers", *sys.argv[1:]]] * bool(sys.argv[1:]):
    print(f"\n# {script}\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{script}.py"), *arguments], check=True)
