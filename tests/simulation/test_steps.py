"""Whole trials against the definition of the model, step for step on the same examples."""

import math

import numpy as np
import plain_loop
import pytest
from scipy.special import erf, ndtr

import softcommittee as sc
from softcommittee.simulation.cpu import memory, trial
from softcommittee.simulation.cpu.student import Student


def evaluate_leaky_relu(x):
    return x if x > 0 else 0.1 * x


def evaluate_hinge_rule(x, v, output, label):
    return v * label if label * output < 1 else 0.0


def compute_normal_density(x):
    return np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)


def compute_mistake_sign(output, label):
    sign = 1 if label > 0 else -1
    return sign * (sign * output <= 0)


ACTIVATIONS = {
    "erf": lambda x: (erf(x / math.sqrt(2)), 2 * compute_normal_density(x)),
    "relu": lambda x: (np.maximum(x, 0), x > 0),
    "linear": lambda x: (x, 1),
    "tanh": lambda x: (np.tanh(x), np.cosh(x) ** -2),
    "gelu": lambda x: (x * ndtr(x), ndtr(x) + x * compute_normal_density(x)),
    "quadratic": lambda x: (x**2, 2 * x),
    evaluate_leaky_relu: lambda x: (np.maximum(x, 0.1 * x), np.where(x > 0, 1, 0.1)),
}
RULES = {
    "gradient-descent": lambda x, slope, v, output, label: v * slope * (label - output),
    "hebbian": lambda x, slope, v, output, label: v * label,
    "perceptron": lambda x, slope, v, output, label: v * compute_mistake_sign(output, label),
    "adatron": lambda x, slope, v, output, label: v * abs(x) * compute_mistake_sign(output, label),
    evaluate_hinge_rule: lambda x, slope, v, output, label: v * label * (label * output < 1),
}


class InstrumentedTrial:
    """One trial of `simulate`, with its initial weights and the examples that it presented."""

    def __init__(self, monkeypatch, scenario, times, dimension, **arguments):
        inputs, labels = [], []
        build_initial_networks, load_chunk = trial.build_initial_networks, Student.load_chunk

        def capture_networks(*arguments):
            self.networks = build_initial_networks(*arguments)
            return self.networks

        def capture_chunk(student, examples, order, first_index):
            self.examples, self.source = examples, examples.source
            inputs.append(examples.rows[order])
            labels.append(examples.labels[order])
            load_chunk(student, examples, order, first_index)

        monkeypatch.setattr(trial, "build_initial_networks", capture_networks)
        monkeypatch.setattr(Student, "load_chunk", capture_chunk)
        # Small chunks, whose boundaries fall inside batches.
        monkeypatch.setattr(memory, "_MAX_CHUNK_EXAMPLES", 100)
        self.run = sc.simulate(scenario, times, dimension, trials=1, **arguments).isel(trial=0)
        self.deviations = 1 if self.source.variances is None else np.sqrt(self.source.variances)
        self.J, self.B = (network.hidden_weights / self.deviations for network in self.networks)
        self.inputs, self.labels = self.decode_rows(np.vstack(inputs)), np.hstack(labels).astype(float)

    def decode_rows(self, rows):
        return rows[:, : self.source.coordinate_count].astype(float) * self.source.scale * self.deviations

    def compute_overlaps(self, left, right):
        return self.source.compute_overlaps(left * self.deviations, right * self.deviations)


def train_reference(scenario, J, inputs, labels, times, N):
    """Compute J and v at each of `times`, one example at a time in NumPy."""
    batch_size = (
        scenario.batch
        if scenario.batch_fraction is None
        else round(scenario.batch_fraction * scenario.alpha * N)
    )
    schedules = [
        scenario.schedule(name) for name in ("learning_rate", "weight_decay", "output_learning_rate")
    ]
    v, states = scenario.output_weights()[0], []
    for step in range(len(inputs) // batch_size + 1):
        states.append((J, v))
        rate, decay, output_rate = (schedule(step * batch_size / N) for schedule in schedules)
        new_J, new_v = J * (1 - batch_size * decay / N), v * (1 - batch_size * decay / N)
        for xi, label in zip(
            inputs[step * batch_size :][:batch_size], labels[step * batch_size :][:batch_size], strict=True
        ):
            x = J @ xi
            g, slope = ACTIVATIONS[scenario.activation](x)
            new_J += rate / N * np.outer(RULES[scenario.rule](x, slope, v, v @ g, label), xi)
            new_v += output_rate / N * (label - v @ g) * g
        J, v = new_J, new_v if scenario.trains_outputs else v
    return map(np.array, zip(*(states[int(time * N / batch_size + 1e-9)] for time in times), strict=True))


N = 70
TIMES = [0, 1 / N, 2 / N, 0.1, 0.5, 1.37, 4, 6]
MATRIX = np.random.default_rng(0).exponential(size=(300, N)) * np.linspace(0.2, 2, N)
OPTIONS = [
    {},
    {"students": 1},
    {"students": 3, "teachers": 5},
    {"students": 4},
    {"students": 9, "teachers": 2},
    {"students": 19, "learning_rate": 0.1},
    {"weight_decay": 3.0},
    {"weight_decay": float(N)},
    {"teacher_activation": "relu", "teacher_outputs": [1, -0.5], "student_outputs": [0.7, 2]},
    {"output_learning_rate": 0.8},
    {"output_learning_rate": [(0, 0), (2, 1)], "batch": 3, "students": 5},
    {"learning_rate": [(0, 1), (2, 0.5), (2, 0.1)], "weight_decay": [(1, 0), (5, 0.5)]},
    {"learning_rate": lambda t: 1 / (1 + t), "weight_decay": lambda t: 0.2 * (t > 3)},
    {"labels": "sign", "students": 1},
    {"sampling": "epochs"},
    *({"batch": batch} for batch in (2, 3, 4, 7, 150)),
    {"batch": 5, "weight_decay": 3.0},
    {"batch_fraction": 0.1},
    {"batch_fraction": 0.3, "sampling": "epochs"},
    {"batch_fraction": 1, "output_learning_rate": 0.1},
    {"inputs": "binary"},
    {"inputs": "binary", "alpha": math.inf, "batch": 3},
    {"inputs": {"spectrum": [5, 1, 0.2]}},
    {"activation": "relu"},
    *(
        pytest.param(option, marks=pytest.mark.slow)
        for option in [
            {"inputs": {"power_law": 1, "modes": 10}, "alpha": math.inf, "students": 6},
            {"inputs": MATRIX},
            {"inputs": MATRIX, "alpha": math.inf},
            *(
                {"activation": g, "learning_rate": 0.05}
                for g in ("linear", "tanh", "gelu", "quadratic", evaluate_leaky_relu)
            ),
            *(
                {"rule": rule, "labels": "sign"}
                for rule in ("hebbian", "perceptron", "adatron", evaluate_hinge_rule)
            ),
        ]
    ),
]


@pytest.mark.parametrize("option", OPTIONS, ids=lambda option: "-".join(option) or "default")
def test_each_option_follows_the_definition(monkeypatch, option):
    scenario = sc.Scenario(**{"alpha": 2, "noise": 0.3, "weight_decay": 0.05} | option)
    captured = InstrumentedTrial(monkeypatch, scenario, TIMES, N, record=["correlation", "fields"])
    J, v = train_reference(scenario, captured.J, captured.inputs, captured.labels, TIMES, N)
    tolerances = {"rtol": 1e-4, "atol": 2e-5}
    np.testing.assert_allclose(captured.run.Q, captured.compute_overlaps(J, J), **tolerances)
    np.testing.assert_allclose(captured.run.R, captured.compute_overlaps(J, captured.B), **tolerances)
    np.testing.assert_allclose(
        captured.run.correlation, captured.compute_overlaps(J[:, None], J[None]), **tolerances
    )
    if scenario.trains_outputs:
        np.testing.assert_allclose(captured.run.student_outputs, v, **tolerances)
    if not scenario.fresh_examples:
        inputs = captured.decode_rows(captured.examples.rows)
        x, y = inputs @ J.mT, inputs @ captured.B.T
        teacher = ACTIVATIONS[scenario.teacher_activation or scenario.activation]
        labels = teacher(y)[0] @ scenario.output_weights()[1] + captured.run.z.values
        labels = np.sign(labels) if scenario.labels == "sign" else labels
        outputs = np.vecdot(ACTIVATIONS[scenario.activation](x)[0], v[:, None])
        np.testing.assert_allclose(captured.examples.labels, labels, **tolerances)
        np.testing.assert_allclose(captured.run.x, x, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(captured.run.y, y, **tolerances)
        np.testing.assert_allclose(
            captured.run.training_error, np.mean((outputs - labels) ** 2, 1) / 2, **tolerances
        )


@pytest.mark.parametrize(("students", "dimension"), [(2, 1000), (5, 333)])
def test_kernel_follows_the_plain_loop(monkeypatch, students, dimension):
    scenario = sc.Scenario(students=students, alpha=3, learning_rate=1, noise=0.3, weight_decay=0.01)
    captured = InstrumentedTrial(monkeypatch, scenario, [5], dimension)
    J = captured.J.copy()
    plain_loop.train_on_examples(J, captured.inputs, captured.labels, np.arange(5 * dimension), 1.0, 0.01)
    np.testing.assert_allclose(captured.run.Q[0], J @ J.T, atol=1e-5)
    np.testing.assert_allclose(captured.run.R[0], J @ captured.B.T, atol=1e-5)
