"""The pages, in Chromium."""

import re
import time
import urllib.error
from datetime import UTC, datetime

import pytest
from support.browser import chromium
from support.fleet import health, passage, publish, record, status, window
from support.processes import SYNCED, eventually
from support.receivers import Proxy

MIDNIGHT = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
HOUR = 3600


def watched(page):
    problems = []
    page.on("pageerror", problems.append)
    page.on("response", lambda response: 401 != response.status >= 400 and problems.append(response.url))
    return problems


def test_a_passage_is_seen_heard_and_judged_by_keyboard_behind_a_proxy(
    idle_fleet, broker, make_node, ships, tmp_path, later
):
    (tmp_path / "password").write_text("open sesame\n")
    fleet = idle_fleet.start("--web-password-file", tmp_path / "password")
    later((proxy := Proxy(fleet)).close)
    clips = {"quota_mb": 9, "random_per_day": 0, "send_mb_per_day": 9}
    make_node(audio=ships(2), mqtt={"url": broker.url}, clips=clips).start(SYNCED).wait()
    newest = eventually(lambda: fleet.table("passages.csv")[1:])[0]
    eventually(lambda: "<audio" in fleet.get(f"passage?node=buoy&id={newest['id']}"))
    with chromium() as page:
        problems = watched(page)
        page.goto(proxy.url)
        page.locator("#passages tbody a").first.click()
        page.wait_for_load_state()
        assert page.locator("#picture .chart rect").count() > 100
        assert page.locator("#clip image").count() == 1
        eventually(lambda: page.evaluate("document.querySelector('audio').src.startsWith('blob')"))
        page.keyboard.press("p")
        eventually(lambda: page.evaluate("document.querySelector('audio').currentTime > 0"))
        assert page.evaluate("document.querySelector('audio').duration") == 20

        page.keyboard.press("4")
        for password, words in (("guess", "needs the password"), ("open sesame", "not the password")):
            page.get_by_text(words).wait_for()
            page.get_by_label("Password").fill(password)
            page.keyboard.press("Enter")
        page.get_by_text("Verdict: tug").wait_for()
        page.keyboard.press("j")
        page.get_by_text("Verdict: not given").wait_for()
        page.wait_for_load_state()
        page.keyboard.type("nSmall\n")
        page.get_by_text("Verdict: small").wait_for()
        for name in ("History", "Scorecard", "Report", "Live"):
            page.get_by_role("link", name=name).click()
            page.wait_for_load_state()
            assert page.url.startswith(proxy.url)
    assert ([row["verdict"] for row in fleet.table("passages.csv")], problems) == (["small", "tug"], [])


@pytest.mark.parametrize(
    ("headers", "verdict", "code"),
    [
        ({"Content-Type": "text/plain"}, "tug", 403),
        ({"Sec-Fetch-Site": "cross-site"}, "tug", 403),
        ({"Host": "rebound.invalid"}, "tug", 400),
        ({"X-Forwarded-For": "192.0.2.7"}, "tug", 403),
        ({}, "=cmd()", 400),
        ({}, "x" * 5000, 413),
    ],
)
def test_only_this_machines_own_page_may_write_without_a_password(fleet, shore, headers, verdict, code):
    publish(shore, passage("a", 1))
    fleet.settle(1)
    with pytest.raises(urllib.error.HTTPError, match=str(code)):
        fleet.post("api/verdict", headers, node="a", id="b1-1", verdict=verdict)
    assert fleet.table("passages.csv")[0]["verdict"] == ""


def test_history_is_filtered_paged_and_exported_as_shown_and_the_report_prints(fleet, shore):
    publish(shore, *(passage("a", n, MIDNIGHT + n * 1200, "tug" if n % 2 else "tanker") for n in range(1, 241)))
    publish(shore, passage("b", 1, MIDNIGHT + 9 * HOUR, "tug"), *record("a", MIDNIGHT, 40))
    fleet.settle(245)
    with chromium(viewport={"width": 375, "height": 700}) as page:
        problems = watched(page)
        page.goto(f"{fleet.url}history")
        for label, text in {
            "From": "2026-03-01",
            "To": "2026-03-02",
            "Time zone": "America/Vancouver",
            "Node": "a",
        }.items():
            page.get_by_label(label, exact=True).fill(text)
        page.locator("select[name=type]").select_option("tug")
        page.get_by_role("button", name="Show").click()
        page.get_by_text("72 passages").wait_for()
        assert "2026-03-02 23:40:00" in page.locator("tbody tr").first.inner_text()
        rows = fleet.table(page.get_by_role("link", name="passages").get_attribute("href"))
        assert (len(rows), rows[0]["time"]) == (72, "2026-03-01T00:20:00.000-08:00")
        days = fleet.table(page.get_by_role("link", name="days").get_attribute("href"))
        assert [(day["day"], day["passages"], day["hours_heard"]) for day in days] == [
            ("2026-03-01", "36", "24.0"),
            ("2026-03-02", "36", "8.0"),
        ]
        page.get_by_role("link", name="Older").click()
        page.get_by_role("link", name="Newer").wait_for()
        assert page.locator("tbody tr").count() == 22
        for path in ("history", "scorecard", "passage?node=a&id=b1-1", "report?month=2026-03"):
            page.goto(fleet.url + path)
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert "40.0 of 744.0" in page.inner_text("main")
        assert "02 Mar 16:00 to 01 Apr 00:00" in page.inner_text("main")
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 4
    assert problems == []


def test_the_live_page_says_only_what_is_still_true(fleet, shore):
    now = time.time()
    publish(shore, status("stale", health_every_s=0), window("stale", 2, now - 600, "tanker"))
    publish(
        shore, status("thin", health_every_s=3600), passage("thin", 1, now - 60, "tug", state="start", duration_s=18)
    )
    publish(shore, passage("dead", 1, now - 900, ending="crash"), passage("dead", 2, now - 99, state="start"))
    publish(shore, *record("dead", now - 3 * HOUR, 2), health("dead", 4, now - HOUR, 2 * HOUR))
    publish(shore, health("dead", 5, now, 3 * HOUR, levels=None, supply_v=11), status("dead", 6, state="offline"))
    publish(shore, health("dead", 0, now - 2 * HOUR, 1, supply_v=12.5))
    fleet.settle(11)
    with chromium(viewport={"width": 844, "height": 390}) as page:
        page.goto(fleet.url)
        page.locator("#nodes").get_by_text("tug 0.90, passing").wait_for()
        assert "tanker" not in page.inner_text("#nodes")
        assert page.locator("#passages .flag").all_inner_texts() == ["under way", "end unknown", "cut short"]
        assert page.locator("#nodes .problem").locator("..").bounding_box()["width"] > 300

        (link := page.locator("#nodes").get_by_role("link", name="thin")).focus()
        publish(shore, health("thin", 9, alarms={"hot": "too hot."}))
        page.get_by_text("too hot.").wait_for()
        assert link.evaluate("link => link === document.activeElement")
        for words, name in (("connection lost", "dead"), ("online", "stale"), ("tug", "thin")):
            assert [node["name"] for node in fleet.overview(f"search={words.replace(' ', '+')}")["nodes"]] == [name]

        page.goto(f"{fleet.url}#node=ded")
        page.get_by_text('No node is called "ded"').wait_for()
        assert not page.locator("#nodes").is_visible()
        page.goto(f"{fleet.url}#node=dead")
        page.get_by_label("Hourly levels").wait_for()
        page.get_by_role("img", name="Supply").wait_for()
        page.get_by_role("button", name="Retire").click()
        page.get_by_text("2 nodes").wait_for()
        assert 'node="dead"' not in fleet.get("metrics")

        fleet.kill()
        page.mouse.wheel(0, 9999)
        page.get_by_text("This page is out of date").wait_for()
        eventually(lambda: page.evaluate("scrollY"))
        assert 0 <= page.locator("#warning").bounding_box()["y"] < 50
