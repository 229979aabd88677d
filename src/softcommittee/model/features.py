"""Coverage as an allow-list: which values of a scenario's fields a theory or a back end handles.

A value is accepted only if it is in `BASELINE`, or if `FEATURES` recognize it and are all covered. A field
that is named in neither must keep its default. So a new field, or a new value of a field, is refused
everywhere until a feature describes it and a method declares that feature.
"""

import reprlib
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from .inputs import DataMatrix, GaussianInputs
from .scenario import Scenario
from .schedules import RATE_FIELDS
from .user_code import Omitted

type Predicate = Callable[[Scenario], bool]


class Feature(NamedTuple):
    """A capability that a method may declare in `covers`."""

    description: str
    """A noun phrase that names the fields, for error messages and the manual."""
    predicates: Mapping[str, Predicate]
    """For each field that it concerns, whether a scenario's value of that field needs this feature."""

    def is_used_by(self, scenario: Scenario) -> bool:
        """Return whether any field of `scenario` needs this feature."""
        return any(predicate(scenario) for predicate in self.predicates.values())


def _match_values(field: str, *values: object) -> dict[str, Predicate]:
    """Build the predicate that `field` equals one of `values`."""
    return {field: lambda scenario: getattr(scenario, field) in values}


def _match_types(
    fields: Collection[str], *types: type, excluded: tuple[object, ...] = ()
) -> dict[str, Predicate]:
    """Build, for each of `fields`, the predicate that its value has one of `types` and is not `excluded`."""

    def build_predicate(field: str) -> Predicate:
        return lambda scenario: isinstance(value := getattr(scenario, field), types) and value not in excluded

    return {field: build_predicate(field) for field in fields}


def _is_order_irrelevant(scenario: Scenario) -> bool:
    """Return whether `sampling` has no effect, as for fresh examples and for full batches."""
    return scenario.fresh_examples or scenario.batch_fraction == 1


# The types of a user's function, before and after saving.
_FUNCTION: tuple[type, ...] = (Callable, Omitted)  # type: ignore[assignment]

# What every method handles, besides the default of each field.
BASELINE: dict[str, Predicate] = {
    **_match_types(("students", "teachers"), int),
    **_match_types(("noise", *RATE_FIELDS), float),
    # Other values than 1 are a feature too.
    **_match_types(("Q0", "R0", "T", "student_outputs", "teacher_outputs"), float, tuple),
    **_match_values("teacher_activation", "erf"),
    "sampling": _is_order_irrelevant,
}

FEATURES: dict[str, Feature] = {
    "fresh examples": Feature("fresh examples (`alpha` = inf)", {"alpha": lambda s: s.fresh_examples}),
    "fixed set": Feature("a fixed training set (finite `alpha`)", {"alpha": lambda s: not s.fresh_examples}),
    "activations": Feature(
        "an `activation` or `teacher_activation` other than erf",
        _match_types(("activation", "teacher_activation"), str, *_FUNCTION, excluded=("erf",)),
    ),
    "output weights": Feature(
        "`student_outputs` or `teacher_outputs` other than 1",
        {
            "student_outputs": lambda s: bool((s.output_weights()[0] != 1).any()),
            "teacher_outputs": lambda s: bool((s.output_weights()[1] != 1).any()),
        },
    ),
    "trained outputs": Feature(
        "trained output weights (`output_learning_rate`)",
        {"output_learning_rate": lambda s: s.trains_outputs},
    ),
    "schedules": Feature(
        "a schedule for `learning_rate` or `weight_decay`", _match_types(RATE_FIELDS, tuple, *_FUNCTION)
    ),
    "losses": Feature("a `loss` other than squared", _match_types(["loss"], str, excluded=("squared",))),
    "rules": Feature(
        "a `rule` other than gradient descent",
        _match_types(["rule"], str, *_FUNCTION, excluded=("gradient-descent",)),
    ),
    "sign labels": Feature("sign `labels`", _match_values("labels", "sign")),
    "epochs": Feature(
        "`sampling` in epochs", {"sampling": lambda s: s.sampling == "epochs" and not _is_order_irrelevant(s)}
    ),
    "batches": Feature("a `batch` of several examples", _match_types(["batch"], int, excluded=(1,))),
    "batch fraction": Feature("a `batch_fraction` of the set", _match_types(["batch_fraction"], float)),
    "binary inputs": Feature("binary `inputs`", _match_values("inputs", "binary")),
    "structured inputs": Feature(
        "`inputs` with a covariance or from a data matrix",
        _match_types(["inputs"], GaussianInputs, DataMatrix, Omitted),
    ),
}


def find_uncovered_feature(scenario: Scenario, covers: Collection[str]) -> str | None:
    """Describe the first part of `scenario` that the features named in `covers` do not handle, if any."""
    recognized = {field for field, predicate in BASELINE.items() if predicate(scenario)}
    for name, feature in FEATURES.items():
        fields = {field for field, predicate in feature.predicates.items() if predicate(scenario)}
        if fields and name not in covers:
            return feature.description
        recognized |= fields
    for field, declaration in type(scenario).model_fields.items():
        value = getattr(scenario, field)
        if field not in recognized and value != declaration.default:
            return f"`{field}` = {reprlib.repr(value)}"
    return None
