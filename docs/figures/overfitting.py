"""Draws the README's figure."""

from pathlib import Path

import softcommittee as sc

s = sc.Scenario(alpha=2, learning_rate=1, noise=0.5)
results = sc.predict(s, 40), sc.predict(s, 40, method="local-gaussian"), sc.simulate(s, 40, dimension=2000)
figure = sc.plot(*results, panels=["generalization_error", "training_error"])
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130)
