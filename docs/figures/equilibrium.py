"""Draw the figures of equilibrium.md, and save them in this file's directory."""

from pathlib import Path

import numpy as np

import softcommittee as sc

noisy = sc.Ensemble(noise=0.2)
figures = {
    "phase-diagrams": sc.plot(
        sc.transitions(noisy, noise=np.linspace(0, 0.5, 201)),
        sc.transitions(noisy, temperature=np.linspace(0, 0.08, 201)),
    ),
    "equilibrium-branches": sc.plot(
        sc.equilibrium(noisy, np.geomspace(1, 50, 400), "all"),
        sc.transitions(noisy),
        sc.sample(noisy.replace(units=8), [3, 7, 10, 20, 40], dimension=50),
        panels=["generalization_error", "training_error"],
    ),
}
for name, figure in figures.items():
    figure.savefig(Path(__file__).with_name(f"{name}.png"), dpi=130)
