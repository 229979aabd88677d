"""The tables of docs/equilibrium.md: equilibrium's theories beside real networks."""

import harness
import numpy as np

import softcommittee as sc
from softcommittee.model.committee import compute_labels, compute_outputs
from softcommittee.model.statistics import compute_mean_and_sem
from softcommittee.statics.large_k.theory import SIGN_NOISE

VARIABLE_NAMES = ("specialization", "generalization_error", "training_error", "classification_error")
HEADINGS = ("K", "load", "source", "Δ", "ε_g", "ε_t", "ε_c")


def format_with_sem(value, sem):
    """Format `value`, with its standard error in units of the last digit."""
    if not sem:
        return f"{value:.4g}"
    digits = -int(np.floor(np.log10(float(f"{sem:.0e}"))))
    return f"{value:.{digits}f}({sem * 10**digits:.0f})"


def print_prediction(ensemble, load):
    result = sc.equilibrium(ensemble, load, "specialized")
    cells = (
        format_with_sem(float(result[name]), float(result.get(f"{name}_sem", 0))) for name in VARIABLE_NAMES
    )
    harness.print_table_row("∞" if ensemble.infinite else ensemble.K, load, "theory", *cells)


def print_measurement(ensemble, load, dimension, trials):
    runs = sc.sample(ensemble, load, dimension, trials)
    # The variance of the noise that was drawn explains most of the training error's scatter.
    runs["training_error"] -= (runs.noise_variance - ensemble.noise**2) / 2
    cells = (format_with_sem(*compute_mean_and_sem(runs[name])) for name in VARIABLE_NAMES)
    harness.print_table_row(ensemble.K, load, f"{trials} trials, N = {dimension}", *cells)


def estimate_curvature_at_teacher(units, example_count=200_000, tilt=0.05):
    """Estimate the curvature of a classifier's test error as its units tilt by ±`tilt` along Σ B_n/√K."""
    ensemble = sc.Ensemble(units=units, task="classification")
    y = np.random.default_rng(0).standard_normal((units, example_count))
    labels, tilt_signs = compute_labels(ensemble, y, 0), np.resize([1.0, -1.0], (units, 1))

    def compute_loss(e):
        fields = (y + e * y.sum(axis=0) / units**0.5) / np.sqrt(1 + 2 * e / units**0.5 + e**2)
        return (compute_outputs(ensemble, fields) - labels) ** 2 / 2

    second_difference = (
        compute_loss(tilt * tilt_signs) + compute_loss(-tilt * tilt_signs) - 2 * compute_loss(0.0)
    ) / tilt**2
    return format_with_sem(*compute_mean_and_sem(second_difference))


def main():
    large_K = sc.Ensemble(noise=0.2)
    harness.print_table_header("Noise 0.2, zero temperature", *HEADINGS)
    for units in (2, 3, 5):
        print_prediction(large_K.replace(units=units), 10)
        print_measurement(large_K.replace(units=units), 10, 150, 30)
    print_prediction(large_K, 10)

    large_K = sc.Ensemble(noise=0.1, temperature=0.1)
    harness.print_table_header("Noise 0.1, temperature 0.1", *HEADINGS)
    for units, trials in ((2, 40), (4, 20), (8, 10), (16, 6)):
        print_measurement(large_K.replace(units=units), 12, 60, trials)
    print_prediction(large_K, 12)

    large_K = sc.Ensemble(task="classification")
    harness.print_table_header("Classification", *HEADINGS)
    for units in (3, 5):
        print_prediction(large_K.replace(units=units), 100)
        print_measurement(large_K.replace(units=units), 100, 50, 10)
    for units, load in ((16, 100), (16, 400)):
        print_measurement(large_K.replace(units=units), load, 32, 4)
    for load in (100, 400):
        print_prediction(large_K, load)

    harness.print_table_header("Curvature of the test error at the teacher", "K", "curvature")
    for units in (8, 32, 128):
        harness.print_table_row(units, estimate_curvature_at_teacher(units))

    large_K = sc.Ensemble(noise=SIGN_NOISE)
    harness.print_table_header("Regression at the noise that stands for classification", *HEADINGS)
    print_measurement(large_K.replace(units=8), 400, 32, 10)
    print_prediction(large_K, 400)


if __name__ == "__main__":
    main()
