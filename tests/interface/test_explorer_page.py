import re
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pandas as pd
import psutil
import pytest
import xarray as xr

import softcommittee as sc
from softcommittee.interface import cli

pytest.importorskip("playwright", reason="needs the extra `dev`")
from browser import CHROMIUM, launch_browser, open_explorer, start_server

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")]


@pytest.fixture(scope="module")
def url():
    with start_server() as (_, url):
        yield url


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def explorer(browser, url):
    with open_explorer(browser, url) as explorer:
        yield explorer
        assert explorer.blocked_urls == []


def read_plateau_end(explorer):
    return int(re.search(r"plateau lasts from time \d+ to (\d+)", explorer.get_text())[1])


def test_slider_updates_the_prediction_and_the_downloads(explorer, tmp_path):
    assert "Exact theory" in explorer.get_text()
    initial_end = read_plateau_end(explorer)
    explorer.move_slider("R0", "ArrowLeft")
    assert read_plateau_end(explorer) > initial_end + 20

    explorer.click_element("button", "Simulate 10 networks")
    downloaded = sc.load(explorer.download_file("Result (netCDF)", tmp_path))
    assert set(pd.read_csv(explorer.download_file("Result (CSV)", tmp_path)).result) == set(downloaded)
    scenario_path = explorer.download_file("Scenario (TOML)", tmp_path)
    assert cli.run_command(["predict", str(scenario_path), "--out", str(tmp_path / "recomputed.nc")]) == 0
    recomputed = sc.load(tmp_path / "recomputed.nc")
    assert recomputed.R[0, 0, 0] == pytest.approx(1e-4)
    xr.testing.assert_allclose(downloaded["one-pass"].isel(time=slice(None, None, 2)), recomputed, atol=1e-6)
    assert downloaded["simulation_1000"].sizes["trial"] == 10


def test_badge_shows_the_approximation_until_dmft_is_computed(explorer):
    explorer.click_element("radio", "Overfitting")
    assert "Approximate theory" in explorer.get_text()
    explorer.click_element("button", "Add the exact theory")
    assert "Exact theory for a fixed set" in explorer.get_text()
    assert "lowest" in explorer.get_text()
    explorer.move_slider("noise", "ArrowLeft")
    assert "Approximate theory" in explorer.get_text()
    explorer.move_slider("noise", "ArrowRight")
    assert "Exact theory" in explorer.get_text()


def test_load_slider_changes_the_phase(explorer, tmp_path):
    explorer.click_element("tab", "Equilibrium")
    assert "the unspecialized" in explorer.get_text()
    explorer.move_slider("load", "End")
    assert "the specialized phase" in explorer.get_text()
    assert "transition" in sc.load(explorer.download_file("Result (netCDF)", tmp_path))["phases"]


def test_scenario_without_a_fast_theory_shows_an_error_and_can_be_simulated(browser):
    flags = ["--activation", "relu", "--time", "10", "--dimension", "100", "--trials", "3"]
    with start_server("fig1", *flags) as (_, url), open_explorer(browser, url) as explorer:
        assert "no instant curve" in explorer.get_text(".error-message")
        assert explorer.sidebar.locator("[data-field=R0]").count() == 0
        explorer.click_element("button", "Simulate 3 networks")
        assert "Simulation" in explorer.get_text()


def test_server_binds_loopback_requires_its_token_and_exits_silently_on_sigint(browser):
    with start_server() as (process, url), open_explorer(browser, url):
        sockets = psutil.Process(process.pid).net_connections()
        assert [entry.laddr.ip for entry in sockets if entry.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
        connection = HTTPConnection(urlsplit(url).netloc)
        connection.request("GET", "/")
        assert "/auth/login" in connection.getresponse().getheader("location")
        connection.close()
        process.send_signal(signal.SIGINT)
        process.wait(timeout=30)
        assert process.stdout.read().strip() == "Press Ctrl-C to stop it."
