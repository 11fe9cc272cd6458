"""The node's main loop: listen, send messages, look after the model, obey the shore, report health."""

import logging
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from edge_uatr.common import heap, systemd
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import locked, remove_partials
from edge_uatr.core import messages
from edge_uatr.core.messages.builder import Envelope, MessageBuilder, Sender
from edge_uatr.model.classifier import Classifier
from edge_uatr.node import commands, config_file
from edge_uatr.node.capture.audio_stream import AudioStream, Chunk
from edge_uatr.node.capture.open_source import open_source
from edge_uatr.node.capture.source import Source
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.disk_worker import DiskWorker
from edge_uatr.node.health.reporter import HealthReporter
from edge_uatr.node.link.interface import Link
from edge_uatr.node.link.printer import Printer
from edge_uatr.node.link.uplink import Uplink
from edge_uatr.node.models.swap import ModelSwapper
from edge_uatr.node.passages import PassageReporter
from edge_uatr.node.site_file import SiteFile
from edge_uatr.node.sound.keeper import SoundKeeper
from edge_uatr.node.summaries import SummaryReporter

PATIENCE_S = 10.0
"""At the end of a run, the link goes on delivering until the broker has been silent this long."""
CHORES_EVERY_S = 0.9
"""The work that does not follow from audio, such as commands and health, is done at most this often."""
WATCHDOG_EVERY_S = 5.0
"""The main loop tells systemd's watchdog this often that it is still turning."""
MODEL_FAULTS_IN_A_ROW = 3
"""A model that gives no answer for this many windows in a row is rolled back."""
COMMANDS_AT_ONCE = 10
"""One round of chores takes at most this many commands, so that a flood of them cannot hold up the audio."""

log = logging.getLogger(__name__)


class Daemon:
    """Connects the node's parts, on the main thread. `stopping` and `reloading` are for signal handlers to set."""

    def __init__(self, config: Config, clock: Clock, source: Source | None = None, path: Path | None = None) -> None:
        """`source`, if given, replaces the config's audio source. `path` is the config's file, for a reload."""
        self.stopping = self.reloading = self.restarting = self._restart_asked = False
        self._config, self._clock, self._sender = config, clock, Sender(config.node)
        self._resources, self._config_path = ExitStack(), path
        heap.share_among_threads()
        if config.mqtt:
            self._claim_state()
        self._disk = DiskWorker(may_wait=bool(config.audio.file))
        self._site = SiteFile(config, clock, self._disk.submit)
        self._swapper = ModelSwapper(config, clock)
        self._model = self._swapper.model
        scale, source = config.hydrophone.scale, source or open_source(config.audio)
        self._audio = AudioStream(source, config.overlap, self._model, clock, scale.response_db)
        self._resources.callback(self._audio.close)
        self._link: Link = (Uplink if config.mqtt else Printer)(config, self._sender, clock.real())

        stamp_at = self._audio.stamp_at
        self._builder = MessageBuilder(
            self._sender, self._model.id, stamp_at, scale, config.cpu_power_w, position=config.position
        )
        tracker = Classifier(self._model).tracker(config.passages, self._site.history)
        if self._site.had_a_ship:
            tracker.expect_a_counted_ship()
        self._sound = SoundKeeper(config, self._sender, self._link, self._disk, clock, stamp_at)
        self._passages = PassageReporter(tracker, self._builder, self._link, self._sound)
        self._summaries = SummaryReporter(config, self._sender, self._link, clock, tracker, stamp_at, self._model.id)
        self._health = HealthReporter(config, self._sender, self._link, clock, self._site.history)
        self._model_faults = 0
        self._chores_s = self._watchdog_s = 0.0

    def run(self) -> None:
        """Run the node until its audio file ends, or until it is stopped or told to restart."""
        log.info("Node %s is running %s.", self._config.node, self._model.id)
        systemd.notify("READY=1")
        with self._resources:
            try:
                while not (self.stopping or self.restarting or self._audio.ended):
                    self._process(self._audio.listen())
                    if self._clock.monotonic_s() - self._chores_s >= CHORES_EVERY_S:
                        self._do_chores()
                self._swapper.end_trial()
            finally:
                self._process(self._audio.flush())
                self._audio.close()
                self._site.mark_ship(self._passages.has_a_ship)
                self._passages.close()
                self._site.save()
                self._sound.end_file()
                self._disk.finish()
                self._count_lost_audio()
                self._summaries.close(self._health.deaf_spans_s)
                self._send_health()
                self._link.close(PATIENCE_S, is_hurried=lambda: self.stopping or self.restarting)

    def _process(self, chunk: Chunk) -> None:
        """Hand a chunk's audio and windows to every part that needs them, and roll back a model that keeps failing."""
        self._passages.push_audio(chunk)
        if self._audio.problem:
            self._sound.end_file()
        if chunk.windows:
            self._summaries.follow_the_clock()
        for timed in chunk.windows:
            self._link.send(message := self._builder.window(timed))
            # Health goes first, so that the site does not learn a minute in which the node is deaf.
            self._health.push(timed)
            self._passages.push(timed.window)
            self._summaries.recorder.push(timed.window, message.latency_ms, message.energy_uwh)
            self._summaries.send_if_due(self._health.deaf_spans_s)
            if timed.window.fault == "model":
                self._model_faults += 1
            elif not timed.window.fault:
                self._model_faults = 0
        if self._model_faults >= MODEL_FAULTS_IN_A_ROW:
            self._model_faults = 0
            self._swapper.roll_back_after_failure()
            self._follow_swapper()

    def _do_chores(self) -> None:
        self._chores_s = now_s = self._clock.monotonic_s()
        if self._audio.problem:
            self._passages.hear_nothing_until(self._audio.offset_s)
            self._count_lost_audio()
            self._summaries.send_if_due(self._health.deaf_spans_s)
        self._site.keep_up(self._audio.offset_s, self._passages.has_a_ship)
        if self.reloading:
            self._reload()
        self._follow_swapper()
        for answer in self._sound.fetcher.poll() if self._sound.fetcher else ():
            self._reply(answer.command.id, answer.command.expires, answer.ok, answer.detail)
        payloads = self._link.take_commands(COMMANDS_AT_ONCE)
        # A restart waits for the commands that came with it.
        is_busy = self._swapper.is_busy or (self._sound.fetcher and self._sound.fetcher.is_busy)
        self.restarting = self._restart_asked and not (payloads or is_busy)
        for payload in payloads:
            self._obey(payload)
        if self._health.is_due(self._alarms()):
            self._send_health()
        if not self._link.is_working:
            raise RuntimeError("the uplink has stopped working")
        if now_s - self._watchdog_s >= WATCHDOG_EVERY_S:
            self._watchdog_s = now_s
            systemd.notify("WATCHDOG=1")

    def _count_lost_audio(self) -> None:
        """While there is no audio, enter the time up to now in the summaries as lost."""
        self._summaries.follow_the_clock()
        if self._audio.problem:
            self._summaries.recorder.hear_nothing_until(self._audio.offset_s)

    def _reload(self) -> None:
        """Take the configured model again, and say which other changes to the config have yet to take effect."""
        self.reloading = False
        self._swapper.reload()
        try:
            new = config_file.load(self._config_path) if self._config_path else self._config
            keys = ", ".join(config_file.changed_keys(self._config, new))
            warning = keys and f"These keys have changed, and need a restart: {keys}."
        except UatrError as error:
            warning = f"The node would not start again with its config as it is now: {error}"
        if warning:
            log.warning("%s", warning)
        systemd.notify(f"STATUS={warning}")

    def _follow_swapper(self) -> None:
        """Switch to the swapper's model if that has changed, and send the swapper's replies and `model` messages."""
        news = self._swapper.poll(self._audio.sample_rate, self._sound.trial_audio.moments)
        if self._swapper.model is not self._model:
            self._model = self._swapper.model
            self._audio.change_model(self._model)
            self._passages.change_model(self._model)
            self._builder.model = self._model.id
            self._summaries.recorder.change_model(self._model.id)
        for item in news:
            if isinstance(item, commands.Answer):
                self._reply(item.command.id, item.command.expires, item.ok, item.detail)
            else:
                model = self._model.id
                self._link.send(messages.Model(**self._envelope(), event=item.event, model=model, reason=item.reason))

    def _obey(self, payload: bytes) -> None:
        """Check a command from the shore and carry it out, or reply with the reason why it is refused."""
        command_id, expires = commands.id_of(payload), None
        if not command_id:
            log.warning("Ignoring a command that has no id.")
            return
        if any(part and part.is_working_on(command_id) for part in (self._swapper, self._sound.fetcher)):
            return  # The command has come twice, and its first copy will be answered.
        try:
            command = commands.parse(payload)
            expires = command.expires
            commands.admit(command, self._config.state / "commands.json", self._clock)
            self._carry_out(command)
        except UatrError as error:
            self._reply(command_id, expires, False, str(error))

    def _carry_out(self, command: messages.Command) -> None:
        command_id, expires = command.id, command.expires
        match command.action:
            case "fetch":
                if not self._sound.fetcher:
                    raise UatrError("the node keeps no recording. Its config needs recording.quota_mb.")
                self._sound.fetcher.add(command)
            case "install":
                self._swapper.install(command)
            case "rollback":
                self._swapper.roll_back(command)
            case "health":
                self._send_health()
                sent = "health" in self._config.link.types
                self._reply(command_id, expires, sent, "health follows." if sent else "link.send leaves out health.")
            case "restart":
                self._restart_asked = True
                self._reply(command_id, expires, True, "restarting.")

    def _reply(self, command_id: str, expires: datetime | None, ok: bool, detail: str) -> None:
        log.info("Command %r: %s", command_id, detail)
        reply = messages.Reply(**self._envelope(), id=command_id, expires=expires, ok=ok, detail=detail)
        reply.model, reply.heard_s = self._model.id, self._health.heard_s(self._audio.status())
        reply.alarms = list(self._health.all_alarms(self._alarms()))
        if (per_day := self._config.link.bytes_per_day) and (outbox := self._link.status.outbox):
            reply.bytes_left = max(0, per_day - outbox.link_bytes)
        self._link.send(reply)

    def _alarms(self) -> dict[messages.Alarm, str]:
        """Return the alarms that the health reporter cannot see for itself, each with its reason."""
        possible: dict[messages.Alarm, str | None] = {
            "no_audio": self._audio.problem,
            "model": self._swapper.alarm or self._model.caveat,
            "disk": self._sound.disk_problem,
        }
        return {name: why for name, why in possible.items() if why}

    def _send_health(self) -> None:
        self._health.send(self._alarms(), self._model.id, self._audio.status())

    def _envelope(self) -> Envelope:
        return self._sender.envelope(self._clock.stamp())

    def _claim_state(self) -> None:
        """Lock the state folder: two daemons with one outbox would send each other's messages."""
        try:
            self._config.state.mkdir(parents=True, exist_ok=True)
            self._resources.enter_context(locked(self._config.state / "lock"))
            remove_partials(self._config.state)
        except BlockingIOError:
            raise UatrError(f"another node is using {self._config.state}. Stop it, or set another state_dir.") from None
        except OSError as error:
            log.warning("Cannot write to %s: %s.", self._config.state, error.strerror)
