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
    page.on("response", lambda response: 403 != response.status >= 400 and problems.append(response.url))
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
        page.get_by_text("Saved tug").wait_for()
        page.locator("audio").click(position={"x": 22, "y": 27})
        eventually(lambda: page.evaluate("!document.querySelector('audio').paused"))
        page.keyboard.type("n Small \n")
        page.get_by_text("Saved small").wait_for()
        for name in ("History", "Scorecard", "Report", "Live"):
            page.get_by_role("link", name=name).click()
            page.wait_for_load_state()
            assert page.url.startswith(proxy.url)
    assert ([row["verdict"] for row in fleet.table("passages.csv")], problems) == (["small", "tug"], [])


@pytest.mark.parametrize(
    ("headers", "fields", "code"),
    [
        ({"Content-Type": "text/plain"}, {}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, {}, 403),
        ({"Host": "rebound.invalid"}, {}, 400),
        ({}, {"token": ""}, 403),
        ({}, {"verdict": "=cmd()"}, 400),
        ({}, {"verdict": "   "}, 400),
        ({}, {"verdict": "x" * 5000}, 413),
    ],
)
def test_a_write_needs_the_token_and_a_real_label(fleet, shore, headers, fields, code):
    publish(shore, passage("a", 1))
    fleet.settle(1)
    fleet.post("api/verdict", node="a", id="b1-1", verdict="tanker")
    with pytest.raises(urllib.error.HTTPError, match=str(code)):
        fleet.post("api/verdict", headers, **{"node": "a", "id": "b1-1", "verdict": "tug"} | fields)
    assert fleet.table("passages.csv")[0]["verdict"] == "tanker"


def test_a_review_over_a_slow_link_loses_no_verdict_and_has_an_end(fleet, shore, later):
    def verdicts():
        return {row["id"]: row["verdict"] for row in fleet.table("passages.csv")}

    def press(keys, then):
        page.keyboard.type(keys)
        page.get_by_text(then).wait_for()
        page.wait_for_load_state()

    publish(shore, *(passage("a", n, MIDNIGHT) for n in (1, 2, 3)))
    fleet.settle(3)
    later((proxy := Proxy(fleet)).close)
    with chromium() as page:
        page.goto(f"{proxy.url}history?verdict=not+given&token={fleet.token}")
        assert "token" not in page.url
        page.locator("tbody a").first.click()
        press("", "1 of 3")
        # The cookie goes with any form, but another site's page cannot know the key.
        assert page.request.post(page.url, form={"verdict": "tug"}).status == 403

        proxy.delay_s = 1
        key_down = "document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
        page.evaluate(f"[...'4j1'].forEach((key, i) => setTimeout(() => {key_down}, 100 * i))")
        page.get_by_text("2 of 3").wait_for()
        proxy.delay_s = 0
        assert verdicts() == {"b1-3": "tug", "b1-2": "", "b1-1": ""}
        page.go_back()
        press("", "Verdict: tug")
        press("j", "2 of 3")
        press("nsmall\n", "3 of 3")
        press("nfishing\n", "All have a verdict")
        press("1k", "Verdict: fishing")
        press("k", "Verdict: small")
        press("u", "Verdict: not given")
        press("7", "Saved fishing")
        proxy.is_failing = True
        press("1", "Bad Gateway")
    assert verdicts() == {"b1-3": "tug", "b1-2": "fishing", "b1-1": "fishing"}


def test_the_zone_node_and_dates_go_from_page_to_page_and_an_error_keeps_the_form(fleet, shore, later):
    publish(shore, health("Buoy 7", 1), passage("Buoy 7", 2, MIDNIGHT))
    fleet.settle(2)
    later((proxy := Proxy(fleet)).close)
    with chromium(timezone_id="Asia/Calcutta") as page:
        page.goto(f"{proxy.url}history?node=+buoy7")
        page.get_by_text("2026-03-01 05:30:00").wait_for()
        for label, text in {"From": "2026-03-09", "To": "2026-03-02"}.items():
            page.get_by_label(label, exact=True).fill(text)
        page.get_by_role("button", name="Show").click()
        page.get_by_text("From must come before to").wait_for()
        page.get_by_label("To", exact=True).fill("2026-03-10")
        page.get_by_role("button", name="Show").click()
        page.get_by_text("No passage fits").wait_for()
        for name, words in (("Report", "March 2026"), ("Live", "Passages at Buoy 7"), ("History", "No passage fits")):
            page.get_by_role("link", name=name).click()
            page.get_by_text(words).first.wait_for()
        with page.expect_download() as download:
            page.get_by_role("link", name="days").click()
        assert download.value.suggested_filename == "days-Buoy_7-2026-03-09-to-2026-03-10.csv"

        page.goto(proxy.url)
        page.get_by_text("all well").wait_for()
        proxy.is_failing = True
        page.get_by_text("has not answered since").wait_for()
        assert not {"all well", "Gateway"} & set(re.findall("all well|Gateway", page.inner_text("body")))


def test_history_is_filtered_paged_and_exported_as_shown_and_the_report_prints(fleet, shore):
    publish(shore, *(passage("a", n, MIDNIGHT + n * 1200, "tug" if n % 2 else "tanker") for n in range(1, 241)))
    publish(shore, passage("b", 1, MIDNIGHT + 9 * HOUR, "tug"), *record("a", MIDNIGHT, 40))
    fleet.settle(245)
    with chromium(viewport={"width": 375, "height": 700}) as page:
        problems = watched(page)
        page.goto(f"{fleet.url}history")
        for label, text in {"From": "2026-03-01", "To": "2026-03-02"}.items():
            page.get_by_label(label, exact=True).fill(text)
        for label, text in {"Time zone": "America/Vancouver", "Node": "a", "Type": "tug"}.items():
            page.get_by_label(label, exact=True).select_option(text)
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
        assert page.locator(".grid").first.bounding_box()["width"] < 375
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
        page.goto(f"{fleet.url}?token={fleet.token}")
        page.locator("#nodes").get_by_text("tug 0.90, passing").wait_for()
        assert "tanker" not in page.inner_text("#nodes")
        assert page.locator("#passages .flag").all_inner_texts() == ["under way", "end unknown", "cut short"]
        assert page.locator("#nodes .problem").first.locator("..").bounding_box()["width"] > 300

        (link := page.locator("#nodes").get_by_role("link", name="thin")).focus()
        publish(shore, health("thin", 9, alarms={"hot": "too hot."}))
        page.get_by_text("too hot.").wait_for()
        assert link.evaluate("link => link === document.activeElement")
        for words, name in (("connection lost", "dead"), ("windows stopped", "stale"), ("tug", "thin")):
            assert [node["name"] for node in fleet.overview(f"search={words.replace(' ', '+')}")["nodes"]] == [name]

        page.goto(f"{fleet.url}#node=ded")
        page.get_by_text('No node is called "ded"').wait_for()
        assert not page.locator("#nodes").is_visible()
        page.goto(f"{fleet.url}#node=dead")
        page.get_by_label("Hourly levels").wait_for()
        page.get_by_role("img", name="Supply").wait_for()
        page.get_by_role("button", name="Retire").click()
        page.get_by_role("button", name="Retire dead").dblclick()
        page.get_by_text("2 nodes").wait_for()
        assert 'node="dead"' not in fleet.get("metrics")

        fleet.kill()
        page.mouse.wheel(0, 9999)
        page.get_by_text("has not answered since").wait_for()
        eventually(lambda: page.evaluate("scrollY"))
        assert 0 <= page.locator("#warning").bounding_box()["y"] < 50
