"""The thread that owns the outbox and the connection, so that neither disk nor network can hold up the audio."""

import logging
import queue
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from edge_uatr.config import Config
from edge_uatr.core.messages import Alarm, Message, OutboxHealth, Passage, decoded, topic
from edge_uatr.mqtt import Acknowledged, LinkError, Received, Session, daily_ping_bytes
from edge_uatr.node import clock
from edge_uatr.node.budget import Budget
from edge_uatr.node.delivery import Delivery
from edge_uatr.node.dialler import Dialler
from edge_uatr.node.outbox import Outbox
from edge_uatr.node.presence import MakeStatus, Presence

ACK_TIMEOUT_S = 45.0
IDLE_S = 15.0
STUCK_S = 60.0
ALARM_HOLD_S = 3600.0
MOST_COMMAND_BYTES = 20_000_000
OPEN_PASSAGE = "open passage"

log = logging.getLogger(__name__)

_Testament = tuple[bytes, str | None, float | None]
"""The arguments with which the next start puts an `end` in the outbox."""


class Uplink:
    """The public methods are for the daemon's main thread."""

    def __init__(self, config: Config, make_status: MakeStatus) -> None:
        assert config.mqtt
        config.mqtt.check_files()
        self.commands: deque[bytes] = deque()
        self.connections = 0
        self._config, self._broker = config, config.mqtt
        self._presence = Presence(config.node, make_status)
        self._outbox = Outbox(config.state / "outbox.db", round(config.link.outbox_mb * 1e6))
        self._budget = Budget(config)
        self._delivery = Delivery(config.node, self._outbox, self._budget)
        self._tasks: queue.Queue[Callable[[], None]] = queue.Queue(1000)
        self._bell, self._ringer = socket.socketpair()
        self._bell.setblocking(False)
        self._dropped: Counter[str] = Counter()
        self.waiting: Counter[str] = Counter()

        self._session: Session | None = None
        self._dialler = Dialler(config, self._budget, self._presence, wake=self._ring)
        self._counted_bytes = 0
        self._answered_s = self._turned_s = time.monotonic()
        self._give_up_s: Callable[[], float] | None = None

        self._thread = threading.Thread(target=self._run, name="uplink", daemon=True)
        self._thread.start()

    @property
    def is_connected(self) -> bool:
        return self._session is not None

    @property
    def is_working(self) -> bool:
        return self._thread.is_alive() and time.monotonic() - self._turned_s < STUCK_S

    def send(self, message: Message, if_crashed: Passage | None = None) -> None:
        """Queue a message. A passage that is still open comes with the `end` to send after a crash."""
        if message.type not in self._config.link.types:
            return
        put = partial(self._delivery.put, message.type, msgspec.json.encode(message), _skew_s(message))

        def task() -> None:
            put()
            if isinstance(message, Passage):
                self._outbox.note(OPEN_PASSAGE, _testament(if_crashed))

        if not self._submit(task):
            self._dropped[message.type] += 1

    def update_open_passage(self, if_crashed: Passage) -> None:
        if "passage" in self._config.link.types:
            self._submit(partial(self._outbox.note, OPEN_PASSAGE, _testament(if_crashed)))

    def health(self) -> OutboxHealth:
        shed, refused = dict(self._outbox.shed + self._dropped), dict(self._delivery.refused)
        return OutboxHealth(self.waiting.total(), self._delivery.delivered, shed, refused, self._budget.spent())

    def alarms(self) -> dict[Alarm, str]:
        alarms: dict[Alarm, str] = {}
        since_s = time.monotonic() - ALARM_HOLD_S
        if self._outbox.set_aside:
            alarms["outbox"] = f"the outbox was corrupt, and is kept as {self._outbox.set_aside.name}."
        if self._outbox.shed_s > since_s:
            alarms["outbox"] = "the outbox filled up, and shed messages."
        if problem := self._outbox.problem:
            alarms["disk"] = problem
        if (refusal := self._delivery.refusal) and refusal[0] > since_s:
            alarms["refused"] = refusal[1]
        if clash := self._presence.alarm:
            alarms["name_clash"] = clash
        return alarms

    def close(self, patience_s: float, hurried: Callable[[], bool]) -> None:
        """Deliver what waits, until the broker has been silent for `patience_s` or we are `hurried`."""
        closing_s, hurried_s = time.monotonic(), float("inf")

        def begin() -> None:
            self._give_up_s = lambda: min(max(closing_s, self._answered_s) + patience_s, hurried_s)

        self._submit(begin)
        while self.is_working:
            if hurried():
                hurried_s = min(hurried_s, time.monotonic() + 2)
            self._thread.join(0.1)

    def _submit(self, task: Callable[[], None]) -> bool:
        try:
            self._tasks.put(task, self.is_working, STUCK_S)
        except queue.Full:
            return False
        self._ring()
        return True

    def _ring(self) -> None:
        with suppress(BlockingIOError):
            self._ringer.send(b"!", socket.MSG_DONTWAIT)

    # From here on, the uplink's own thread.

    def _run(self) -> None:
        while True:
            self._turned_s = time.monotonic()
            self._inherit()
            with suppress(BlockingIOError):
                self._bell.recv(65_536)
            for _ in range(self._tasks.qsize()):
                self._tasks.get()()
            wait_s = min(self._outbox.save_if_due(), 0.1 if self._give_up_s else IDLE_S)
            try:
                if not self._session:
                    self._connect(wait_s)
                elif self._converse(self._session, wait_s):
                    break
            except LinkError as error:
                if self._presence.unanswered is None and time.monotonic() - self._answered_s < ACK_TIMEOUT_S:
                    self._delivery.cut_off()
                self._hang_up()
                self._dialler.failed(f"lost {self._broker}: {error}.")
            if self._give_up_s and time.monotonic() > self._give_up_s():
                break
        self._leave()

    def _inherit(self) -> None:
        if (notes := self._outbox.inherit()) is None:
            return
        # SQLite does not notice a flipped bit in a value, and no note is worth failing at every start for.
        self._budget.restore(decoded(notes.get("budget", b""), dict[int, int]) or {})
        if crashed := notes.get(OPEN_PASSAGE):
            try:
                self._outbox.put("passage", *msgspec.msgpack.decode(crashed, type=_Testament))
            except ValueError:
                log.error("The end of the passage that was open at the crash is damaged, and is lost.")
                self._dropped["passage"] += 1
            if self._outbox.notes[OPEN_PASSAGE] == crashed:
                self._outbox.note(OPEN_PASSAGE, b"")
        self._delivery.rewind()

    def _connect(self, wait_s: float) -> None:
        self.waiting = self._outbox.waiting()
        if session := self._dialler.answer():
            self._greet(session)
            return
        wait_s = min(wait_s, self._dialler.dial(hurry=bool(self._give_up_s)))
        self._bell.settimeout(wait_s)
        with suppress(TimeoutError, BlockingIOError):
            self._bell.recv(1)
        self._bell.setblocking(False)

    def _greet(self, session: Session) -> None:
        self._session, self._counted_bytes = session, 0
        self.connections += 1
        self._delivery.rewind()
        self._presence.announce(session, "online")
        session.subscribe(self._presence.topic, retained=False)
        if self._config.commands:
            session.subscribe(topic(self._config.node, "command"), retained=False)

    def _converse(self, session: Session, wait_s: float) -> bool:
        """One turn on a live connection; return True once it is closing and has nothing more to do."""
        if self._presence.unanswered is None:
            if not self._delivery.in_flight:
                self._answered_s = time.monotonic()
            self._delivery.send(session)
        busy = self._presence.unanswered is not None or bool(self._delivery.in_flight)
        if self._give_up_s and not busy:
            return True
        if not busy and self._budget.per_day and daily_ping_bytes(session.keepalive_s) > self._budget.per_day / 2:
            session.close()
            self._hang_up()
            self._dialler.call_later(
                f"{self._broker} imposes a keepalive that the budget cannot pay for: the node calls at intervals."
            )
            return False
        # A half-open link takes writes for ever, and a keepalive may be twenty minutes away.
        self._answered_s = max(self._answered_s, session.heard_s)
        if busy and time.monotonic() - self._answered_s > ACK_TIMEOUT_S:
            raise LinkError("it stopped answering")
        self.waiting = self._outbox.waiting()
        for event in session.poll(wait_s, self._bell):
            if isinstance(event, Acknowledged):
                self._on_acknowledged(event)
            else:
                self._on_received(session, event)
        self._count_bytes(session)
        return False

    def _on_acknowledged(self, answer: Acknowledged) -> None:
        self._answered_s = time.monotonic()
        if answer.refusal and answer.mid not in self._delivery.in_flight:
            log.error("The broker denies this node its status or command topic: %s. Check its ACL.", answer.refusal)
        if answer.mid == self._presence.unanswered:
            self._presence.unanswered = None
        elif self._delivery.acknowledged(answer):
            self._dialler.worked()

    def _on_received(self, session: Session, message: Received) -> None:
        if message.topic == topic(self._config.node, "command") and self._config.commands and not message.retained:
            # One that is not acknowledged comes again at the next connection.
            if not self._give_up_s and sum(map(len, self.commands.copy())) < MOST_COMMAND_BYTES:
                self.commands.append(message.payload or b" ")
                session.acknowledge(message)
            return
        session.acknowledge(message)
        contradicted = not message.retained and self._presence.is_contradicted(message.payload)
        if contradicted and self._budget.allows("status", self._budget.connect_bytes):
            self._presence.announce(session, "online")

    def _count_bytes(self, session: Session) -> None:
        total = session.wire_bytes()
        self._budget.spend(total - self._counted_bytes)
        self._counted_bytes = total
        if self._budget.per_day:
            self._outbox.note("budget", self._budget.saved())

    def _hang_up(self) -> None:
        if self._session:
            self._session.abandon()
            self._count_bytes(self._session)
            self._session = None

    def _leave(self) -> None:
        if session := self._session:
            self._presence.announce(session, "stopped")
            deadline_s = time.monotonic() + 2
            with suppress(LinkError):
                while self._presence.unanswered is not None and time.monotonic() < deadline_s:
                    for event in session.poll(0.1):
                        if isinstance(event, Acknowledged):
                            self._on_acknowledged(event)
            session.close()
            self._count_bytes(session)
        self._outbox.close()
        if left := self._outbox.waiting().total():
            fate = "are lost" if self._outbox.problem else "wait in the outbox for the next start"
            log.warning("%d messages were not delivered, and %s.", left, fate)


def _skew_s(message: Message) -> float | None:
    return None if message.clock_synced else clock.skew_s()


def _testament(end: Passage | None) -> bytes:
    if not end:
        return b""
    kernel_boot = None if end.clock_synced else clock.kernel_boot()
    return msgspec.msgpack.encode((msgspec.json.encode(end), kernel_boot, _skew_s(end)))
