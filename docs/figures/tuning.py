"""Draw tuning.png. Run `python docs/figures/tuning.py`."""

from pathlib import Path

import softcommittee as sc

scenario = sc.Scenario(activation="relu", alpha=4, noise=0.5)
best = sc.tune(scenario, {"weight_decay": (0, 0.5)}, time=20, accuracy=0.03)
sc.plot(best, sc.confirm(best)).savefig(Path(__file__).with_suffix(".png"), dpi=110)
