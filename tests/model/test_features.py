"""Coverage is an allow-list: whatever no feature describes is refused."""

import pytest

import softcommittee as sc
from softcommittee.model.features import BASELINE, FEATURES, find_uncovered_feature


class ExtendedScenario(sc.Scenario):
    dropout: float = 0.0


def choose_alpha(method):
    return float("inf") if "fresh examples" in method.covers else 5.0


@pytest.mark.parametrize("method", sc.methods.METHODS.values())
def test_every_theory_refuses_a_new_field_unless_it_has_its_default(method):
    scenario = ExtendedScenario(alpha=choose_alpha(method))
    assert method().objection(scenario) is None
    with pytest.raises(sc.InputError, match=r"does not cover `dropout` = 0\.5"):
        sc.predict(scenario.replace(dropout=0.5), 1, method.name)


@pytest.mark.parametrize("call", [lambda s: sc.simulate(s, 1), sc.fixed_points, sc.largest_learning_rate])
def test_other_calls_refuse_a_new_field(call):
    with pytest.raises(sc.InputError, match=r"`dropout` = 0\.5"):
        call(ExtendedScenario(dropout=0.5))


@pytest.mark.parametrize(
    ("field", "value"),
    [("sampling", "by-loss"), ("labels", "counts"), ("inputs", "uniform"), ("activation", 3j)],
)
def test_a_new_value_of_an_existing_field_is_refused(field, value):
    # `model_copy` skips validation, as if the field had been extended to accept the value.
    scenario = sc.Scenario(alpha=2).model_copy(update={field: value})
    assert find_uncovered_feature(scenario, FEATURES) == f"`{field}` = {value!r}"


def test_every_field_is_described():
    described = set(BASELINE).union(*(feature.predicates for feature in FEATURES.values()))
    assert described == set(sc.Scenario.model_fields)
