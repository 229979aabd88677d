"""Double descent: trained for long enough, a noisy linear unit gets worse as alpha rises towards 1."""

import numpy as np
import xarray as xr
from matplotlib import pyplot

import softcommittee as sc

unit = sc.Scenario(students=1, activation="linear", learning_rate=1.0, noise=0.5, Q0=0)
alphas = [0.2, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 3.0]
epochs = np.array([2, 30])

points = []
for alpha in alphas:
    scenario, times = unit.replace(alpha=alpha), alpha * epochs
    theory = sc.predict(scenario, times, accuracy=0.03)
    runs = sc.simulate(scenario, times, dimension=1000, trials=10)
    points.append(sc.compare(theory, runs).generalization_error.drop_vars("time").rename(time="epochs"))
errors = xr.concat(points, "alpha").assign_coords(alpha=alphas, epochs=epochs)
print(errors.sel(epochs=30).to_pandas().round(3).to_string())

figure, axes = pyplot.subplots(figsize=(4.5, 3), layout="constrained")
for count in epochs:
    curve = errors.sel(epochs=count).to_dataset("statistic")
    (line,) = axes.plot(alphas, curve.theory, label=f"{count} epochs")
    axes.errorbar(alphas, curve.simulation, curve.simulation_sem, fmt="o", mfc="white", c=line.get_color())
axes.set(xlabel=r"$\alpha$", ylabel="generalization error")
axes.legend(frameon=False)
figure.savefig("double_descent.png", dpi=130)
