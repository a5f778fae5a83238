"""The Migration tab, in headless Chromium against a running Airflow.

With RDB2MONGO_SCREENSHOTS naming a folder, it leaves pictures there.
"""

import json
import os
import shutil
from pathlib import Path

import httpx
import pytest

from airflow_rdb2mongo.sandbox import school
from airflow_rdb2mongo.sandbox.airflow import airflow_home
from airflow_rdb2mongo.sandbox.mongo import mongo_server
from airflow_rdb2mongo.sandbox.mysql import mysql_server
from tests.dags import Ui
from tests.world import wait_for

pytestmark = pytest.mark.slow
QUIET = ("no-first-run", "disable-background-networking", "disable-component-update", "disable-sync", "disable-quic")


@pytest.fixture
def browser(tmp_path, monkeypatch):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # Chromium's own sandbox does not start for root.
    for flag in ("headless", "disable-gpu", "no-proxy-server", *QUIET, *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={tmp_path}/profile")
    options.add_argument("--window-size=1500,1150")
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.implicitly_wait(60)
        yield driver


def shoot(browser, name):
    if folder := os.environ.get("RDB2MONGO_SCREENSHOTS"):
        browser.save_screenshot(Path(folder) / f"{name}.png")


def in_tab(browser, script):
    inner = "const page = document.querySelector('iframe')?.contentDocument; if (!page?.querySelector('main')) return;"
    return browser.execute_script(f"{inner} return {script}")


def test_log_in_trigger_from_the_form_and_watch_the_tab_reach_verified(browser):
    with mysql_server() as source, mongo_server() as target, airflow_home(source, target) as airflow:
        airflow.env["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS"] += ",guest:viewer"
        (airflow.home / "passwords.json").write_text(json.dumps({"admin": airflow.password, "guest": "guest"}))
        source.run_script(school.DATA.read_bytes())
        shutil.copy(school.MAPPING, airflow.mappings)
        with airflow.serving():
            api = Ui(airflow, "rdb2mongo_school")
            wait_for(lambda: api.http.get(api.dag).is_success, 300)
            assert "lesson <- lesson: on lessonid" in api.http.get(f"{api.dag}/details").json()["doc_md"]

            browser.get(airflow.url)
            browser.find_element("name", "username").send_keys("admin")
            browser.find_element("name", "password").send_keys(airflow.password + "\n")
            browser.find_element("css selector", "a[href$='/dags']")
            browser.get(f"{airflow.url}/dags/rdb2mongo_school")
            browser.find_element("css selector", "a[href$='/plugin/migration']").click()
            headline = "page.querySelector('.headline')?.textContent"
            wait_for(lambda: in_tab(browser, headline) == "not started")

            browser.find_element("xpath", "//button[normalize-space()='Trigger']").click()
            browser.find_element("xpath", "//*[contains(text(), 'What to do')]")
            shoot(browser, "form")
            browser.find_element("xpath", "//*[@role='dialog']//button[normalize-space()='Trigger']").click()
            wait_for(lambda: api.http.get(f"{api.dag}/dagRuns").json()["total_entries"])
            browser.get(f"{airflow.url}/dags/rdb2mongo_school/plugin/migration")
            wait_for(lambda: in_tab(browser, headline) == "done, 5 rows not migrated, verified", 600)
            wait_for(lambda: api.http.get(f"{api.dag}/dagRuns").json()["dag_runs"][0]["state"] == "success", 300)
            assert api.http.get("/api/v2/assets/events").json()["total_entries"] == 1

            for theme, colour in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(11, 17, 30)")):
                browser.execute_script(f"localStorage.setItem('theme', '{theme}')")
                browser.refresh()
                wait_for(lambda colour=colour: in_tab(browser, "getComputedStyle(page.body).backgroundColor") == colour)
                shoot(browser, theme)
            loaded = "page.defaultView.performance.getEntriesByType('resource').map(each => each.name)"
            address = f"{airflow.url}/rdb2mongo/dags/rdb2mongo_school"
            assert set(wait_for(lambda: in_tab(browser, loaded))) == {address}

            with httpx.Client(base_url=airflow.url, trust_env=False, timeout=60) as stranger:
                for path in ("rdb2mongo_school", "unknown"):
                    assert stranger.get(f"/rdb2mongo/dags/{path}").status_code == 401
                assert stranger.get("/rdb2mongo/openapi.json").status_code == 404
                token = stranger.post("/auth/token", json={"username": "guest", "password": "guest"}).json()
                seen = stranger.get(address, headers={"Authorization": f"Bearer {token['access_token']}"}).text
            assert (
                "Set-aside rows" in seen and "<th>Row</th>" not in seen and "<th>Row</th>" in api.http.get(address).text
            )
