import pytest

from softcommittee.studies.reproduction.claims import (
    Claim,
    build_claims_table,
    evaluate_numeric_claim,
    format_estimate,
    format_markdown,
)


@pytest.mark.parametrize(
    ("value", "sems", "agrees"),
    [
        (1.04, {}, True),
        (1.06, {}, False),
        (0.94, {}, False),
        (1.14, {"sem": 0.03, "paper_sem": 0.04}, True),
        (1.16, {"sem": 0.03, "paper_sem": 0.04}, False),
        (float("nan"), {}, False),
    ],
)
def test_a_number_agrees_within_five_percent_and_two_standard_errors(value, sems, agrees):
    assert evaluate_numeric_claim("", 1.0, value, **sems).agrees is agrees


@pytest.mark.parametrize(
    ("value", "sem", "expected"),
    [
        (21.5727, 0, "21.57"),
        (0.029137, 0.0012, "0.029 ± 0.001"),
        (1.2345, 0.096, "1.2 ± 0.1"),
        (151.34, 42, "150 ± 40"),
        (2.0, 1e-9, "2"),
        (float("nan"), 0.1, "too noisy to fit"),
    ],
)
def test_an_estimate_is_rounded_to_the_first_digit_of_its_standard_error(value, sem, expected):
    assert format_estimate(value, sem) == expected


def test_the_markdown_and_dataset_tables_contain_each_claim():
    claims = [Claim("first", "1", "1.0", True), Claim("second", "2", "3", False, "a misprint")]
    assert format_markdown(claims).splitlines()[-1] == "| second | 2 | 3 | **no** | a misprint |"
    table = build_claims_table({"a": claims, "b": claims[:1]})
    assert table.figure.values.tolist() == ["a", "a", "b"]
    assert table.agrees.values.tolist() == [True, False, True]
