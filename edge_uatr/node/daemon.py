"""The node's main loop: listen, tell, look after the model, obey the shore, report health."""

import logging
import time
from contextlib import ExitStack
from typing import Literal

from edge_uatr import __version__, heap
from edge_uatr.config import Config
from edge_uatr.core import messages
from edge_uatr.core.levels import Scale
from edge_uatr.core.manifest import FAULT
from edge_uatr.errors import UatrError
from edge_uatr.files import locked, remove_partials
from edge_uatr.node import clock, commands
from edge_uatr.node.ear import Ear, Heard
from edge_uatr.node.hearing import Hearing
from edge_uatr.node.notify import notify
from edge_uatr.node.printer import Printer
from edge_uatr.node.reporter import Reporter
from edge_uatr.node.swap import Outcome, Swapper
from edge_uatr.node.uplink import Uplink
from edge_uatr.stream import Envelope, Narrator, Sender, Timed

PATIENCE_S = 10.0
CHORES_EVERY_S = 1.0
WATCHDOG_EVERY_S = 5.0
TESTAMENT_EVERY_S = 30.0
MODEL_FAULTS = 3
COMMANDS_AT_ONCE = 10

log = logging.getLogger(__name__)


class Daemon:
    """`stopping` and `reloading` are for signal handlers to set."""

    def __init__(self, config: Config) -> None:
        self.stopping = self.reloading = self.restarting = self._restart_asked = False
        self._config, self._sender = config, Sender(config.node)
        self._resources = ExitStack()
        heap.share_among_threads()
        if config.mqtt:
            self._claim_state()
        self._swapper = Swapper(config)
        self._model = self._swapper.model
        self._ear = Ear(config, self._model)
        self._resources.callback(self._ear.close)
        scale = Scale(config.hydrophone.full_scale_db)
        self._narrator = Narrator(
            self._sender, self._model, self._ear.stamp_at, config.passages, scale, config.cpu_power_w
        )
        history = config.state / "hearing.json" if config.audio.device else None
        self._hearing = Hearing(history, f"{config.audio.device} {config.audio.channel} {config.hydrophone}")
        self._clips = None
        if config.clips:
            from edge_uatr.node.clips import ClipKeeper  # Only now, because it loads libsndfile.

            self._clips = ClipKeeper(config, self._ear.stamp_at)
        self._link = (Uplink if config.mqtt else Printer)(config, self._status)
        self._reporter = Reporter(config, self._sender, self._ear, self._link)

        self._label, self._model_faults, self._testament_s = FAULT, 0, 0.0
        self._chores_s = self._fed_s = 0.0

    def run(self) -> None:
        """Until the file ends, or the node is stopped or told to restart."""
        log.info("Node %s is running %s.", self._config.node, self._model.id)
        notify("READY=1")
        with self._resources:
            try:
                while not (self.stopping or self.restarting or self._ear.ended):
                    self._tell(self._ear.listen())
                    if time.monotonic() - self._chores_s >= CHORES_EVERY_S:
                        self._do_chores()
                self._swapper.end_trial()
            finally:
                self._tell(self._ear.flush())
                self._ear.close()
                self._send_passages(self._narrator.passages(self._narrator.tracker.close("stop")))
                self._reporter.send_summary(self._model.id)
                self._send_health()
                self._link.close(PATIENCE_S, hurried=lambda: self.stopping or self.restarting)

    def _do_chores(self) -> None:
        self._chores_s = now_s = time.monotonic()
        if self._ear.problem:
            self._send_passages(self._narrator.passages(self._narrator.tracker.wait_until(self._ear.offset_s, "gap")))
        self._mind_model()
        # A restart waits for the commands that came with it.
        self.restarting = self._restart_asked and not (self._link.commands or self._swapper.is_busy)
        for _ in range(min(len(self._link.commands), COMMANDS_AT_ONCE)):
            self._obey(self._link.commands.popleft())
        if self._reporter.health_is_due(self._alarms()):
            self._send_health()
        if not self._link.is_working:
            raise RuntimeError("the uplink has stopped working")
        if now_s - self._fed_s >= WATCHDOG_EVERY_S:
            self._fed_s = now_s
            notify("WATCHDOG=1")

    # Windows and passages.

    def _tell(self, heard: Heard) -> None:
        tracker = self._narrator.tracker
        if self._clips:
            if heard.restart_s is not None and self._ear.sample_rate:
                self._clips.restart(heard.restart_s, self._ear.sample_rate, tracker.loudest_offset_s)
            for block in heard.blocks:
                self._clips.hear(block, tracker.loudest_offset_s, self._label)
        for timed in heard.windows:
            self._tell_window(timed)
        if self._model_faults >= MODEL_FAULTS:
            self._model_faults = 0
            self._swapper.failed()
            self._mind_model()

    def _tell_window(self, timed: Timed) -> None:
        window = timed.window
        message, passages = self._narrator.tell(timed)
        self._link.send(message)
        self._send_passages(passages)
        if window.offset_s - self._testament_s >= TESTAMENT_EVERY_S and (end := self._testament()):
            self._link.update_open_passage(end)

        self._label = window.label
        if window.fault in (None, "model"):
            self._model_faults = (self._model_faults + 1) * bool(window.fault)
        self._hearing.push(window)
        self._ear.tally.count(window, self._hearing.is_deaf)
        self._reporter.push(timed, message)

    def _send_passages(self, passages: list[messages.Passage]) -> None:
        for passage in passages:
            if passage.state == "end" and self._clips and passage.loudest_offset_s is not None:
                passage.clip = self._clips.passage_ended(passage.id, passage.loudest_offset_s, passage.label)
            self._link.send(passage, None if passage.state == "end" else self._testament())

    def _testament(self) -> messages.Passage | None:
        """The `end` that the next start sends for the open passage, if this one crashes."""
        self._testament_s = self._ear.offset_s
        return next(iter(self._narrator.passages(self._narrator.tracker.report("end", "crash"))), None)

    # The model, and the shore.

    def _mind_model(self) -> None:
        self._swapper.sample_rate = self._ear.sample_rate
        if self.reloading:
            self.reloading = False
            self._swapper.reload()
        outcomes = self._swapper.poll()
        if self._swapper.model is not self._model:
            self._model = self._swapper.model
            self._ear.change_model(self._model)
            self._send_passages(self._narrator.change_model(self._model))
        for event, reason in outcomes:
            self._link.send(messages.Model(**self._envelope(), event=event, model=self._model.id, reason=reason))

    def _obey(self, payload: bytes) -> None:
        command_id, expires = commands.id_of(payload), None
        if not command_id:
            log.warning("Ignoring a command that has no id.")
            return

        def reply(ok: bool, detail: str) -> None:
            log.info("Command %r: %s", command_id, detail)
            self._link.send(messages.Reply(**self._envelope(), id=command_id, expires=expires, ok=ok, detail=detail))

        def answer(outcome: Outcome) -> None:
            reply(outcome.event != "refused", outcome.reason)

        try:
            command = commands.parse(payload)
            expires = command.expires
            commands.admit(command, self._config.state / "commands.json")
        except UatrError as error:
            reply(False, str(error))
            return
        match command.action:
            case "install":
                self._swapper.install(command.model or b"", answer)
            case "rollback":
                self._swapper.roll_back(answer)
            case "health":
                self._send_health()
                sent = "health" in self._config.link.types
                reply(sent, "health follows." if sent else "link.send leaves out health.")
            case "restart":
                self._restart_asked = True
                reply(True, "restarting.")

    # Health.

    def _alarms(self) -> dict[messages.Alarm, str]:
        own: dict[messages.Alarm, str | None] = {
            "no_audio": self._ear.problem,
            "model": self._swapper.alarm or self._model.caveat,
            "disk": self._clips.problem if self._clips else None,
        }
        return {name: why for name, why in own.items() if why} | self._hearing.alarms | self._link.alarms()

    def _send_health(self) -> None:
        self._reporter.send_health(self._alarms(), self._model.id)

    def _status(self, state: Literal["online", "stopped", "offline"]) -> messages.Status:
        config = self._config
        hydrophone = None if config.hydrophone == messages.Hydrophone() else config.hydrophone
        return messages.Status(
            **self._envelope(), state=state, version=__version__, position=config.position, hydrophone=hydrophone
        )

    def _envelope(self) -> Envelope:
        return self._sender.envelope(clock.stamp())

    def _claim_state(self) -> None:
        """Two daemons with one outbox would send each other's messages."""
        try:
            self._config.state.mkdir(parents=True, exist_ok=True)
            self._resources.enter_context(locked(self._config.state / "lock"))
            remove_partials(self._config.state)
        except BlockingIOError:
            raise UatrError(f"another node is using {self._config.state}. Stop it, or set another state_dir.") from None
        except OSError as error:
            log.warning("Cannot write to %s: %s.", self._config.state, error.strerror)
