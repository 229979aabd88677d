"""Five students learn two teachers, with the second layer fixed and with it trained."""

import numpy as np

import softcommittee as sc

# A start with no symmetry, so that the start and not chance decides which teacher each student takes.
J = np.random.default_rng(0).normal(size=(5, 12)) / 5
fixed = sc.Scenario(students=5, teachers=2, learning_rate=0.3, noise=0.2, Q0=J @ J.T, R0=J[:, :2])
trained = fixed.replace(output_learning_rate=0.3)

times = np.geomspace(0.3, 2000, 101)
results = {}
for name, scenario in {"first layer": fixed, "both layers": trained}.items():
    theory = results[f"{name}, theory"] = sc.predict(scenario, times)
    results[f"{name}, N = 2000"] = sc.simulate(scenario, times, dimension=2000, trials=8)
    print(f"{name}: final generalization error {theory.generalization_error[-1]:.4f}")

figure = sc.plot(results, panels=["generalization_error", "student_outputs"], labels=list(results))
figure.savefig("overparameterised.png", dpi=130)
