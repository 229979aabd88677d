"""How ReLU and erf students specialize: theory over simulation, from the same start."""

import softcommittee as sc

committee = sc.Scenario(students=2, learning_rate=0.5, noise=0.05, R0=0.1)
results = {}
for name in "erf", "relu":
    scenario = committee.replace(activation=name)
    theory = results[f"{name}, theory"] = sc.predict(scenario, 300)
    results[f"{name}, N = 4000"] = sc.simulate(scenario, 300, dimension=4000, trials=16)
    preference = theory.R.isel(i=0, n=0) - theory.R.isel(i=0, n=1)
    print(f"{name}: R11 - R12 passes 0.8 by t = {theory.time[preference > 0.8][0]:g}")

figure = sc.plot(results, panels=["generalization_error", "R"], labels=list(results))
figure.axes[1].text(45, 0.88, "relu")
figure.axes[1].text(120, 0.7, "erf")
figure.savefig("relu_and_erf.png", dpi=130)
