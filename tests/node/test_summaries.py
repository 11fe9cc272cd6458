"""The node's record goes out whole: through kills, outages, a thin budget and a clock that is set late."""

from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import soundfile
from support.clock import node_config
from support.processes import first
from support.sea import swell, windows_of
from support.signals import RATE, audio, wav

from edge_uatr.core.messages.builder import Sender
from edge_uatr.core.record.packing import unpack
from edge_uatr.core.record.rows import HEARD, Rows
from edge_uatr.node.link.budget import MESSAGE_BYTES, PACES
from edge_uatr.node.link.interface import LinkStatus
from edge_uatr.node.summaries import SummaryReporter


def rows_of(summaries):
    return Rows.joined([unpack(summary.rows, summary.time.timestamp()) for summary in summaries])


class Buoy:
    """A summary reporter on a clock that the test sets, with a link that keeps what it is given."""

    def __init__(self, classifier, clock, **link):
        self.sent, self.if_crashed, self._clock, self._began_s = [], None, clock, clock.now_s
        self.link = SimpleNamespace(status=LinkStatus(True, has_budget=bool(link)), send_numbered=self._take)
        self._tracker, self._classifier, self._offset_s = classifier.tracker(), classifier, 0
        self.reporter = SummaryReporter(
            node_config(link=link), Sender("a"), self.link, clock, self._tracker, self._stamp_at, "m"
        )

    def hear(self, minutes):
        for window in windows_of(self._classifier, self._offset_s, fading_db=3, tanker=swell(minutes, 30, 15)):
            self._offset_s = window.end_s
            self.reporter.follow_the_clock()
            self._tracker.push(window)
            self.reporter.recorder.push(window, 1, 1)
            self.reporter.send_if_due(())

    def _stamp_at(self, offset_s):
        return self._clock.stamp(self._began_s + offset_s)

    def _take(self, _, message, if_crashed):
        self.sent += [message] if message else []
        self.if_crashed = if_crashed


def test_what_is_sent_and_what_a_crash_would_send_leave_out_three_minutes_at_most(classifier, clock):
    buoy = Buoy(classifier, clock)
    for minutes in range(7, 71, 7):
        buoy.hear(7)
        summaries = [*buoy.sent, buoy.if_crashed] if buoy.if_crashed else buoy.sent
        assert 60 * (minutes - 3) <= rows_of(summaries).seconds[:, HEARD].sum() <= 60 * minutes
        assert [summary.id.rpartition("-")[2] for summary in summaries] == [str(n + 1) for n in range(len(summaries))]


@pytest.mark.parametrize(("per_day", "longest_row_s"), [(50_000, 3600), (166_000, 600), (2_000_000, 60)])
def test_a_budget_merges_minutes_and_drops_none(classifier, clock, per_day, longest_row_s):
    buoy = Buoy(classifier, clock, bytes_per_day=per_day)
    buoy.hear(480)
    cost = sum(len(msgspec.json.encode(summary)) + MESSAGE_BYTES for summary in buoy.sent)
    buoy.reporter.close(())
    assert cost <= PACES["summary"].share * per_day / 3
    assert rows_of(buoy.sent).seconds[:, HEARD].sum() == pytest.approx(8 * 3600)
    assert rows_of(buoy.sent).duration_s.max() <= longest_row_s


def test_under_a_budget_an_outage_leaves_a_small_backlog(classifier, clock):
    buoy = Buoy(classifier, clock, bytes_per_day=166_000)
    buoy.link.status = LinkStatus(False, has_budget=True, waiting={"summary": 1})
    buoy.hear(25 * 60)
    assert [round(summary.duration_s / 3600) for summary in buoy.sent] == [12, 12]
    assert max(len(msgspec.json.encode(summary)) for summary in buoy.sent) < 0.02 * 166_000


def test_minutes_that_wait_follow_a_clock_that_is_set(classifier, clock):
    true_s, clock.offset_s, clock.synced = clock.wall_s(), 1234.5, False
    buoy = Buoy(classifier, clock)
    buoy.hear(8)
    clock.offset_s, clock.synced = true_s - clock.now_s, True
    buoy.hear(8)
    buoy.reporter.close(())
    rows = rows_of(buoy.sent)
    assert (rows.start[0], rows.end[-1]) == pytest.approx((true_s, true_s + 16 * 60), abs=0.2)
    assert (rows.seconds[:, HEARD].sum(), buoy.sent[0].clock_synced) == (pytest.approx(960, abs=0.3), True)


def test_a_killed_node_sends_its_unsent_minutes_at_its_next_start(make_node, broker, shore, tmp_path):
    replay = {"file": wav(tmp_path / "sea.wav", ("background", 1200)), "speed": 60}
    node = make_node(audio=replay, mqtt={"url": broker.url}, link={"summary_every_s": 3600}).start()
    boot = first(shore, "window", lambda window: window["offset_s"] > 300)["boot"]
    node.kill()
    node.start()
    summary = first(shore, "summary")
    assert (summary["id"], summary["heard_s"] >= 180) == (f"{boot}-1", True)


def test_a_cut_cable_is_booked_from_the_minute_it_was_cut(make_node, tmp_path):
    soundfile.write(
        path := tmp_path / "sea.wav", audio(("background", 840)) * np.repeat([1, 0.01], 420 * RATE), RATE, "FLOAT"
    )
    node = make_node(audio={"file": path, "speed": 0}, link={"summary_every_s": 3600}).start().wait()
    (summary,) = node.of("summary")
    assert (summary["heard_s"], summary["fault_s"]) == pytest.approx((420, 420), abs=1)


def test_a_hydrophones_response_corrects_bands_and_broadband_alike(make_node, tmp_path):
    samples = audio(("background", 60)) / 100 + 0.1 * np.sin(2 * np.pi * 63 * np.arange(60 * RATE) / RATE)
    soundfile.write(tmp_path / "sea.wav", samples, RATE, "FLOAT")
    plain, corrected = (
        make_node(name, audio={"file": tmp_path / "sea.wav", "speed": 0}, hydrophone={"full_scale_db": 170, **more})
        .start()
        .wait()
        .of("summary")[0]
        for name, more in (("a", {}), ("b", {"response_db": {40: -6, 100: -6, 1000: 0}}))
    )
    before, after = (
        [s["levels"]["broadband"], *map(s["levels"]["bands"].get, ("63", "315", "2000"))] for s in (plain, corrected)
    )
    assert np.subtract(after, before) == pytest.approx([6, 6, 3, 0], abs=0.15)
    assert len(corrected["hydrophone"]["response_db"]) == 3
