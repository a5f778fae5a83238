"""The Migration tab, in headless Chromium against one running Airflow, behind a path prefix and with rights by DAG.

With RDB2MONGO_SCREENSHOTS naming a folder, it leaves pictures there.
"""

import json
import os
import shutil
from pathlib import Path

import httpx
import pytest

from airflow_rdb2mongo.demo import school
from airflow_rdb2mongo.demo.airflow import airflow_home
from airflow_rdb2mongo.demo.mysql import mysql_server
from airflow_rdb2mongo.ledger.lease import DagRun, Holder
from airflow_rdb2mongo.mapping.reader import read_mapping
from airflow_rdb2mongo.targets.mongo.target import MongoTarget
from tests.dags import Ui, task_logs
from tests.world import ROOT, World, wait_for

pytestmark = pytest.mark.slow
QUIET = ("no-first-run", "disable-background-networking", "disable-component-update", "disable-sync", "disable-quic")


HEADLINE = "page.querySelector('.headline')?.textContent"
SHOP = '<collection table="numbers" max-rejects="50%"><field name="n"><check max="39"/></field></collection>'


@pytest.fixture(scope="module")
def source():
    with mysql_server() as server:
        server.run_script(school.DATA.read_bytes())
        yield server


@pytest.fixture(scope="module")
def shop(source, mongo, tmp_path_factory):
    with World(source, mongo, tmp_path_factory.mktemp("shop")) as world:
        world.numbers(40)
        world.sql("CREATE TABLE `<b>{{ 7 * 7 }}` (n INT) SELECT 1 AS n")
        yield world


@pytest.fixture(scope="module")
def airflow(source, mongo, shop):
    with airflow_home(source, mongo) as airflow:
        shutil.copy(ROOT / "tests" / "dag_rights.py", airflow.home)
        airflow.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(airflow.home), airflow.env.get("PYTHONPATH")]))
        airflow.env["AIRFLOW__CORE__AUTH_MANAGER"] = "dag_rights.RightsByDag"
        airflow.env["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS"] += ",guest:viewer"
        airflow.env["AIRFLOW__API__BASE_URL"] = f"{airflow.url}/team/airflow"
        airflow.env["AIRFLOW__CORE__EXECUTION_API_SERVER_URL"] = f"{airflow.url}/execution/"
        airflow.env["AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE"] = "False"
        (airflow.home / "passwords.json").write_text(json.dumps({"admin": airflow.password, "guest": "guest"}))
        shutil.copy(school.MAPPING, airflow.mappings)
        shop.path = airflow.mappings / "shop.xml"
        shop.map(f'{SHOP}<sync every="5h"/>')
        (airflow.mappings / "broken.xml").write_text(shop.path.read_text().replace("<field", "<omitt/><field"))
        with airflow.serving():
            api = Ui(airflow, "rdb2mongo_shop_cutover")
            wait_for(lambda: api.http.get(api.dag).is_success, 300)
            yield airflow
    with mongo.connect() as client:
        client.drop_database(read_mapping(school.MAPPING).target.name)


@pytest.fixture(scope="module")
def browser(airflow, tmp_path_factory):
    """Logged in. It downloads into Airflow's home."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # Chromium's own sandbox does not start for root.
    for flag in ("headless", "disable-gpu", "no-proxy-server", *QUIET, *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('profile')}")
    options.add_argument("--window-size=1500,1150")
    options.add_experimental_option("prefs", {"download.default_directory": str(airflow.home)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "localhost,127.0.0.1")
        with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
            driver.implicitly_wait(60)
            driver.get(f"{airflow.url}/")
            driver.find_element("name", "username").send_keys("admin")
            driver.find_element("name", "password").send_keys(airflow.password + "\n")
            driver.find_element("css selector", "a[href$='/dags']")
            yield driver


def shoot(browser, name):
    if folder := os.environ.get("RDB2MONGO_SCREENSHOTS"):
        browser.save_screenshot(Path(folder) / f"{name}.png")


def in_tab(browser, script):
    inner = "const page = document.querySelector('iframe')?.contentDocument;"
    inner += "if (page?.readyState !== 'complete' || !page.querySelector('main')) return;"
    return browser.execute_script(f"{inner} return {script}")


def open_tab(browser, airflow, dag_id):
    browser.get(f"{airflow.url}/dags/{dag_id}/plugin/migration")
    return wait_for(lambda: in_tab(browser, "page.body.innerText"))


def test_a_run_that_is_marked_failed_shows_as_stopped_and_the_next_goes_on_at_once(airflow, browser, shop):
    shop.cli("throttle", "--max-rows-per-second", 1)
    ui = Ui(airflow, "rdb2mongo_shop", "marked")
    ui.trigger(chunk_rows=10)
    wait_for(lambda: ui.http.get(f"{ui.run}/taskInstances/plan").json()["state"] == "success", 300)
    open_tab(browser, airflow, "rdb2mongo_shop")
    assert in_tab(browser, HEADLINE) == "running"
    ui.http.patch(ui.run, json={"state": "failed"}).raise_for_status()
    wait_for(lambda: in_tab(browser, HEADLINE).startswith("stopped"))
    shop.cli("throttle", "--max-rows-per-second", 0)
    shop.assert_matches_oracle(shop.run())

    # With no tab open and no task to stop, it is the next task that asks Airflow.
    browser.get("about:blank")
    MongoTarget(shop.db).ledger.leases.take(
        ["numbers"], Holder("left", "a run", False, dag_run=DagRun("", "rdb2mongo_shop", "marked"))
    )
    ui = Ui(airflow, "rdb2mongo_shop_sync")
    ui.trigger()
    assert ui.outcome() == {("sync", -1): ("success", 1)}, task_logs(airflow, "*_sync")


def test_rights_are_by_dag_on_the_page_and_on_its_download(airflow, shop):
    shop.run()
    with httpx.Client(base_url=f"{airflow.url}/rdb2mongo", trust_env=False, timeout=60) as http:
        for path in ("rdb2mongo_shop", "rdb2mongo_shop?download=true", "unknown"):
            assert http.get(f"/dags/{path}").status_code == 401
        assert http.get("/openapi.json").status_code == 404
        token = http.post(f"{airflow.url}/auth/token", json={"username": "guest", "password": "guest"}).json()
        http.headers["Authorization"] = f"Bearer {token['access_token']}"
        for query in ("", "?download=true"):
            assert http.get(f"/dags/rdb2mongo_school{query}").status_code == 403
            read, edited = (http.get(f"/dags/{dag}{query}").text for dag in ("rdb2mongo_shop", "rdb2mongo_shop_sync"))
            assert "Set-aside rows" in read and "<th>Row</th>" not in read and "<th>Row</th>" in edited


def ask(ui):
    """Gives the request's text."""
    ui.trigger(quiet_for="0s", accept_rejects=True, accept_unmapped=True, ask_approval=True)
    task = f"{ui.run}/taskInstances/approve"
    wait_for(lambda: ui.http.get(task).json()["state"] in ("awaiting_input", "failed", "upstream_failed"), 300)
    return ui.http.get(f"{task}/-1/hitlDetails").json().get("body") or task_logs(ui.airflow, "*_cutover")


def answer(ui, option):
    request = f"{ui.run}/taskInstances/approve/-1/hitlDetails"
    ui.http.patch(request, json={"chosen_options": [option]}).raise_for_status()


def test_an_approval_says_what_it_is_for_and_a_rejection_seals_nothing(airflow, browser, shop):
    """It seals the shop, so it is the last to use it."""
    shop.run()
    ui = Ui(airflow, "rdb2mongo_shop_cutover")
    assert ui.http.post(f"{ui.dag}/dagRuns", json={"logical_date": None, "conf": {"quiet_for": "soon"}}).is_client_error
    body = ask(ui)
    assert all(said in body for said in (shop.name, "documents       39", "checked at", "<b>{{ 7 * 7 }}")), body
    answer(ui, "Reject")
    assert ui.outcome()["cutover", -1][0] == "skipped"
    said = open_tab(browser, airflow, "rdb2mongo_shop_cutover")
    assert "admin rejected it" in said and "<b>{{ 7 * 7 }}" in said and "sealed" not in in_tab(browser, HEADLINE)

    in_tab(browser, "[page.querySelector('summary').focus(), page.defaultView.scrollTo(0, 9999)]")
    where = "[page.activeElement.id, page.defaultView.scrollY]"
    before, made = in_tab(browser, where), in_tab(browser, "page.querySelector('.end').textContent")
    wait_for(lambda: in_tab(browser, "page.querySelector('.end').textContent") != made)
    assert in_tab(browser, where) == before and before[0] == "s1-numbers" and before[1] > 0
    shoot(browser, "rejected")
    in_tab(browser, "page.getElementById('download').click()")
    saved = airflow.home / "rdb2mongo_shop_cutover.html"
    wait_for(lambda: saved.exists() and "admin rejected it" in saved.read_text())
    assert "<script" not in saved.read_text()

    ui = Ui(airflow, "rdb2mongo_shop_cutover", "approved")
    ask(ui)
    answer(ui, "Approve")
    assert ui.outcome()["cutover", -1][0] == "success"
    wait_for(lambda: in_tab(browser, HEADLINE).endswith("sealed"))


def test_a_broken_mapping_shows_its_mistakes_whole(airflow, browser):
    for dag_id in ("rdb2mongo_broken", "rdb2mongo_broken_sync"):
        assert "cannot hold <omitt>" in open_tab(browser, airflow, dag_id)
    browser.find_element("css selector", "[data-testid=markdown-button]").click()
    shown = browser.find_element("tag name", "body")
    try:
        wait_for(lambda: "This mapping has mistakes" in shown.text and "cannot hold <omitt>" in shown.text, 20)
    finally:
        shoot(browser, "broken")


def test_trigger_from_the_form_and_watch_the_tab_reach_verified(airflow, browser):
    api = Ui(airflow, "rdb2mongo_school")
    assert "lesson <- lesson: on lessonid" in api.http.get(f"{api.dag}/details").json()["doc_md"]
    browser.get(f"{airflow.url}/dags/rdb2mongo_school")
    browser.find_element("css selector", "a[href$='/plugin/migration']").click()
    wait_for(lambda: in_tab(browser, HEADLINE) == "not started")

    browser.find_element("xpath", "//button[normalize-space()='Trigger']").click()
    browser.find_element("xpath", "//*[contains(text(), 'What to do')]")
    shoot(browser, "form")
    browser.find_element("xpath", "//*[@role='dialog']//button[normalize-space()='Trigger']").click()
    wait_for(lambda: api.http.get(f"{api.dag}/dagRuns").json()["total_entries"])
    open_tab(browser, airflow, "rdb2mongo_school")
    wait_for(lambda: in_tab(browser, HEADLINE) == "done, 5 rows not migrated, verified", 600)
    wait_for(lambda: api.http.get(f"{api.dag}/dagRuns").json()["dag_runs"][0]["state"] == "success", 300)
    assert api.http.get("/api/v2/assets/events").json()["total_entries"] == 1

    for theme, colour in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(11, 17, 30)")):
        browser.execute_script(f"localStorage.setItem('theme', '{theme}')")
        browser.refresh()
        wait_for(lambda colour=colour: in_tab(browser, "getComputedStyle(page.body).backgroundColor") == colour)
        shoot(browser, theme)
    loaded = "page.defaultView.performance.getEntriesByType('resource').map(each => each.name)"
    assert set(wait_for(lambda: in_tab(browser, loaded))) == {f"{airflow.url}/rdb2mongo/dags/rdb2mongo_school"}
