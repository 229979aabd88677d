import pytest

import softcommittee as sc
from softcommittee.storage.problem_files import PRESETS, read_problem_file

CLEAN = "alpha = 4\nlearning_rate = 1.5\nQ0 = 0.3\n[run]\ntime = 10\n"


def read_problem(source):
    return read_problem_file(str(source), sc.Scenario.model_fields, ["time", "dimension", "trials"])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.lower(),
        CLEAN.replace("_", "-"),
        "# A title\n\n" + CLEAN.replace("\n", " \t\n\n").rstrip(),
    ],
    ids=["byte-order mark", "CRLF", "upper case", "lower case", "hyphens", "blank rows"],
)
def test_common_variants_give_the_same_fields(text, tmp_path):
    (tmp_path / "problem.toml").write_bytes(text.encode())
    assert read_problem(tmp_path / "problem.toml") == (
        {"alpha": 4, "learning_rate": 1.5, "Q0": 0.3},
        {"time": 10},
        {},
        [tmp_path / "problem.toml"],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"noise = 0,3", "line 1.*point for decimals"),
        (b"activation = relu", "quotes around words"),
        (b"alhpa = 2", "alhpa.*alpha"),
        (b"time = 2", r"Move `time` under `\[run\]`"),
        (b"[run]\nalpha = 2", "Move `alpha` to the top"),
        (b"alpha = 2\nAlpha = 3", "given twice"),
        (b"run = 3", "must be tables"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_invalid_file_is_refused_with_its_cause(content, message, tmp_path):
    (tmp_path / "problem.toml").write_bytes(content)
    with pytest.raises(sc.InputError, match=message):
        read_problem(tmp_path / "problem.toml")


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_is_a_fixed_set_with_an_end_time(name):
    fields, run, *_ = read_problem(name)
    assert not sc.Scenario(**fields).fresh_examples
    assert run["time"] > 0
