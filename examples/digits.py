"""Theory against simulation on real inputs: scikit-learn's 8×8 digits, labelled by a teacher.

The theory sees only the covariance of the images, and assumes N → ∞. Gaussian inputs with the same spectrum,
at N = 64 and at twenty times that, show which of these two assumptions causes the mismatch.
"""

import numpy as np
from sklearn.datasets import load_digits

import softcommittee as sc

digits = sc.Scenario(inputs=load_digits().data, learning_rate=0.2, noise=0.1, R0=0.3)
gaussian = digits.replace(inputs={"spectrum": digits.inputs.eigenvalues()})

times = np.geomspace(0.25, 128, 10)
theory = sc.predict(digits, times)
runs = {
    "digits": sc.simulate(digits, times, trials=200),
    "Gaussian, N = 64": sc.simulate(gaussian, times, dimension=64, trials=200),
    "Gaussian, N = 1280": sc.simulate(gaussian, times, dimension=1280, trials=8),
}
ratios = {
    name: run.generalization_error.mean("trial") / theory.generalization_error for name, run in runs.items()
}
for name, ratio in ratios.items():
    print(f"{name}: simulation / theory lies between {ratio.min():.2f} and {ratio.max():.2f}")

figure = sc.plot(theory, runs, panels=["generalization_error", "R"], labels=["theory", *runs])
figure.savefig("digits.png", dpi=130)
