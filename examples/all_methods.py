"""Every theory of a fixed training set over simulation, for a small set and for a large one."""

import softcommittee as sc

small = sc.Scenario(alpha=2, R0=[[0.001, 0], [0, 0]])
large = sc.Scenario(alpha=20, learning_rate=1, noise=0.3, R0=0.1)
methods = ["dmft", "local-gaussian", "replica-gaussian", "mixture", "large-alpha", "replica"]

for scenario, time, trials in (small, 50, 100), (large, 300, 24):
    theories = [sc.predict(scenario, time, method) for method in methods]
    runs = sc.simulate(scenario, time, dimension=2000, trials=trials)
    figure = sc.plot(*theories, runs, panels=["generalization_error", "training_error"])
    if scenario is large:
        for axes, limits in zip(figure.axes, [(0.025, 0.065), (0.05, 0.105)], strict=True):
            axes.set(yscale="linear", ylim=limits)
    figure.savefig(f"all_methods_{scenario.alpha:g}.png", dpi=130)
