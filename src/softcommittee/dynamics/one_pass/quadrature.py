"""The averages for any loss, rule, labels and activations, by quadrature over the fields.

The fields are h = L z for standard normals z, and Stein's lemma gives E[∂G/∂h] L = E[G zᵀ]. That needs no
derivative of G, so it also holds where G jumps. Each class here is an `Averager`.
"""

import math

import numpy as np

from ...model.activations import ACTIVATIONS, Activation
from ...model.averages import compute_pair_averages
from ...model.components import Components
from ...model.cubature import (
    build_legendre_rule,
    build_polar_rule,
    build_radial_rule,
    compute_polar_order,
    draw_sobol_normals,
)
from ...model.expansions import MIN_VARIANCE
from ...model.moments import compute_matrix_power, split_student_fields
from ...runtime.arrays import Array
from .equations import Averages
from .point_sums import MIN_ANGLE_RADIANS, LabelledPoints, PolarFactors, compile_pair_sums, compile_point_sums

SCRAMBLING_COUNT = 4
"""The number of independent scramblings of the Sobol points, whose scatter gives the standard error."""


def _is_hebbian(components: Components) -> bool:
    """Return whether G_i = v_i label."""
    return components.rule.name == "hebbian"


def _has_linear_delta(components: Components) -> bool:
    """Return whether δ = label - output, or neither the rule nor the output weights depend on δ."""
    rule_ignores_delta = components.rule.uses_only_signs or _is_hebbian(components)
    return components.loss.is_squared or (rule_ignores_delta and not components.optimizer.trains_outputs)


def _has_two_label_average(components: Components) -> bool:
    """Return whether two labels at each point give the exact average over the label noise.

    They do if the label or the rule has only two outcomes, or if G and δ are linear in the label, so that
    only its mean and variance matter.
    """
    rule = components.rule
    has_simple_rule = rule.is_linear_in_label or rule.uses_only_signs
    return components.labels.is_binary or (has_simple_rule and _has_linear_delta(components))


def _label_points(
    components: Components, z: Array, weights: Array, y: Array, standard_noise: Array | None = None
) -> LabelledPoints:
    """Attach labels to the points z, (dimensions, points), at which the teacher's fields are y, (M, points).

    With `standard_noise`, (points,), the noise is sampled in antithetic pairs. Without it, two labels
    represent the noise, which requires `_has_two_label_average`.
    """
    model = components.labels
    targets = model.compute_targets(y)
    if not model.noise:
        labels = model.compute_labels(targets)[None]
        return LabelledPoints(z, labels, weights[None], labels)
    signs = np.outer([1.0, -1.0], np.ones(len(targets)))
    if standard_noise is None and (model.is_binary or components.rule.uses_only_signs):
        sign_weights = weights * (1 + signs * model.compute_mean_signs(targets)) / 2
        return LabelledPoints(z, signs, sign_weights, signs if model.is_binary else np.tile(targets, (2, 1)))
    labels = targets + signs * model.noise * (1.0 if standard_noise is None else standard_noise)
    return LabelledPoints(z, labels, np.tile(weights / 2, (2, 1)), labels)


def _has_sign_change_off_origin(g: Activation) -> bool:
    """Return whether g takes both signs on the positive or on the negative half-line."""
    values = g(np.outer([1.0, -1.0], np.geomspace(1e-3, 30, 500)))
    return bool(np.any((values.min(axis=1) < -1e-9) & (values.max(axis=1) > 1e-9)))


class SingleUnitAverager:
    """One student and one teacher, with a polar rule of 2^level points that converges exponentially."""

    @staticmethod
    def is_applicable(components: Components) -> bool:
        """Return whether there are two fields, and the integrands are smooth except where one is 0."""
        rule, activations = components.rule, components.activations
        if not (components.scenario.K == components.scenario.M == 1 and rule.is_builtin):
            return False
        if not (rule.is_linear_in_label or rule.uses_only_signs) or not _has_linear_delta(components):
            return False
        depends_on_signs = components.labels.is_binary or rule.uses_only_signs
        if depends_on_signs and any(not g.is_builtin or _has_sign_change_off_origin(g) for g in activations):
            return False
        return all(g.is_regular for g in activations)

    def __init__(self, components: Components, level: int) -> None:
        self._components, self._level = components, level
        self._sum_over_points = compile_point_sums(
            components.activation.code, components.loss.code, components.rule.code
        )

    def __call__(self, C: Array, w: Array, pairs: Array) -> Averages:
        x_std, y_std = np.sqrt(np.maximum(C.diagonal(), MIN_VARIANCE))
        angle = np.arccos((C[0, 1] / (x_std * y_std)).clip(-1, 1))
        cosine = np.cos(angle.clip(MIN_ANGLE_RADIANS, math.pi - MIN_ANGLE_RADIANS))
        sine = np.sqrt(1 - cosine**2)
        z1, z2, weights = build_polar_rule(cosine, self._level)
        points = _label_points(self._components, np.array([z1, z2]), weights, y_std * z1[None])
        moments = self._sum_over_points(points, x_std * np.array([[cosine, sine]]), -w[:1])
        z1_moment, z2_moment = moments.cross_moments[0]
        scaled_x_drift = z2_moment / sine
        drift = np.array([[scaled_x_drift / x_std, (z1_moment - cosine * scaled_x_drift) / y_std]])
        return Averages(drift, moments.second_moments[0], moments.output_drift)


class HebbianAverager:
    """G_i = v_i label with real labels, for which every average involves only two fields."""

    @staticmethod
    def is_applicable(components: Components) -> bool:
        """Return whether the rule is Hebbian on real labels, and any output weights train on the residual."""
        return _is_hebbian(components) and not components.labels.is_binary and _has_linear_delta(components)

    def __init__(self, components: Components) -> None:
        self._components = components
        teacher, T, K = components.labels, components.initial_moments.T, components.scenario.K
        g, u, t = teacher.activation, teacher.output_weights, T.diagonal()
        self._label_mean_square = u @ compute_pair_averages(g, g, t, t, T) @ u + teacher.noise**2
        # By Stein's lemma, E[g'(y)] = E[y g(y)] / E[y²].
        field_moments = compute_pair_averages(ACTIVATIONS["linear"], g, t, t, T).diagonal()
        self._label_slopes = np.concatenate([np.zeros(K), u * field_moments / np.maximum(t, MIN_VARIANCE)])

    def __call__(self, C: Array, w: Array, pairs: Array) -> Averages:
        K, (student, teacher) = self._components.scenario.K, self._components.activations
        output_drift, variances = np.zeros(K), C.diagonal()
        if self._components.optimizer.trains_outputs:
            for g, units in (student, slice(K)), (teacher, slice(K, None)):
                products = compute_pair_averages(student, g, variances[:K], variances[units], C[:K, units])
                output_drift += products @ w[units]
        diffusion = w[pairs].prod(axis=1) * self._label_mean_square
        return Averages(np.outer(-w[:K], self._label_slopes), diffusion, output_drift)


class SobolAverager:
    """Any problem, with the scrambling `seed` of 2^level Sobol points."""

    def __init__(self, components: Components, level: int, seed: int) -> None:
        self._K, self._M = K, M = components.scenario.K, components.scenario.M
        # The rows are the teacher's directions, the students' residual directions, and the label noise.
        z = draw_sobol_normals(M + K + 1, level - 1, seed)
        # Reflecting the residual directions keeps the drift finite as their variances vanish.
        z = np.hstack([z, z * np.repeat([1, -1, 1], [M, K, 1])[:, None]])
        weights = np.full(2**level, 2.0**-level)
        z = compute_matrix_power(z * weights @ z.T, -0.5) @ z
        factors = components.initial_moments.factorize()
        standard_noise = None if _has_two_label_average(components) else z[-1]
        self._points = _label_points(
            components, z[:-1], weights, factors.teacher_root @ z[:M], standard_noise
        )
        self._whitening = factors.whitening
        self._sum_over_points = compile_point_sums(
            components.activation.code, components.loss.code, components.rule.code
        )

    def __call__(self, C: Array, w: Array, pairs: Array) -> Averages:
        K, M = self._K, self._M
        loadings, residual = split_student_fields(C[:K, :K], C[:K, K:], self._whitening)
        # A trial step can overflow, and the solver then shortens it.
        variances, axes = np.linalg.eigh(np.where(np.isfinite(residual), residual, 0.0))
        stds = np.sqrt(np.maximum(variances, MIN_ANGLE_RADIANS**2 * abs(C[:K, :K].trace()) + MIN_VARIANCE))
        moments = self._sum_over_points(self._points, np.hstack([loadings, axes * stds @ axes.T]), -w[:K])
        x_drift = moments.cross_moments[:, M:] @ (axes / stds @ axes.T)
        y_drift = (moments.cross_moments[:, :M] - x_drift @ loadings) @ self._whitening
        diffusion = moments.second_moments[pairs[:, 0], pairs[:, 1]]
        return Averages(np.hstack([x_drift, y_drift]), diffusion, moments.output_drift)


class SobolDiffusionAverager(SobolAverager):
    """Least squares, whose drift is a sum over pairs of fields, so that only E[G Gᵀ] is sampled.

    The drift determines the length of a plateau, and sampling error in it would break the symmetry.
    """

    @staticmethod
    def is_applicable(components: Components) -> bool:
        """Return whether the problem is least squares, with activations that suit the polar rule."""
        return components.is_least_squares and all(g.is_regular for g in components.activations)

    def __init__(self, components: Components, level: int, seed: int) -> None:
        super().__init__(components, level, seed)
        # Each scrambling has its own order, so that their scatter includes the polar rule's error.
        order = compute_polar_order(level / 2 + 4) + 2 * (seed % SCRAMBLING_COUNT)
        self._polar = PolarFactors(*build_radial_rule(order), *build_legendre_rule(order))
        self._sum_over_pairs = compile_pair_sums(*(g.code for g in components.activations))

    def __call__(self, C: Array, w: Array, pairs: Array) -> Averages:
        drift, output_drift = self._sum_over_pairs(C, w, self._K, np.unique(pairs), self._polar)
        return Averages(drift, super().__call__(C, w, pairs).diffusion, output_drift)
