import runpy
from pathlib import Path


def test_coverage_table_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "update_coverage.py"))
    page = script["PAGE"].read_text("utf-8")
    assert page == script["update_page"](page), "Run `python docs/update_coverage.py`."
