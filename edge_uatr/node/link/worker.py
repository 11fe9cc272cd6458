"""The link thread, which owns the outbox and the connection."""

import logging
from contextlib import suppress

import msgspec

from edge_uatr.core.messages import Alarm, OutboxHealth, decoded, topic
from edge_uatr.core.messages.builder import Sender
from edge_uatr.mqtt.session import Acknowledged, LinkError, Received, Session, daily_ping_bytes
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.budget import Budget
from edge_uatr.node.link.delivery import Delivery
from edge_uatr.node.link.interface import LinkStatus
from edge_uatr.node.link.items import Close, Item, Outgoing, PassageUpdate
from edge_uatr.node.link.mailbox import Mailbox
from edge_uatr.node.link.outbox import Outbox
from edge_uatr.node.link.reconnect import Reconnector
from edge_uatr.node.link.status_topic import StatusTopic

ACK_TIMEOUT_S = 45.0
IDLE_S = 15.0
ALARM_HOLD_S = 3600.0
CRASH_END_NOTE = "open passage"

log = logging.getLogger(__name__)


class LinkWorker:
    """Takes items from the mailbox, and delivers them. Other threads may read `status`, and nothing else."""

    def __init__(self, config: Config, sender: Sender, clock: Clock, mailbox: Mailbox) -> None:
        self._config, self._clock, self._mailbox = config, clock, mailbox
        self._status_topic = StatusTopic(config, sender, clock)
        self._outbox = Outbox(config.state / "outbox.db", round(config.link.outbox_mb * 1e6), clock)
        self._budget = Budget(config, clock)
        self._delivery = Delivery(config.node, self._outbox, self._budget, clock)
        self._reconnector = Reconnector(config, self._budget, self._status_topic, clock, wake=mailbox.ring)
        self._session: Session | None = None
        self._connections = self._counted_bytes = 0
        self._answered_s = self._closing_s = clock.monotonic_s()
        self._close: Close | None = None
        self.status = self._status()

    def run(self) -> None:
        while not self._has_given_up():
            self._take_over_notes()
            for item in self._mailbox.take_items():
                self._take(item)
            wait_s = min(self._outbox.save_if_due(), 0.1 if self._close else IDLE_S)
            try:
                if not self._session:
                    self._connect(wait_s)
                elif self._exchange(self._session, wait_s):
                    break
            except LinkError as error:
                if self._status_topic.unanswered is None and self._silence_s() < ACK_TIMEOUT_S:
                    self._delivery.cut_off()
                self._hang_up()
                self._reconnector.failed(f"lost {self._config.mqtt}: {error}.")
        self._leave()

    def _status(self) -> LinkStatus:
        waiting, delivery = self._outbox.waiting(), self._delivery
        shed, refused = dict(self._outbox.shed), dict(delivery.refused)
        return LinkStatus(
            is_connected=self._session is not None,
            as_of_s=self._clock.monotonic_s(),
            connections=self._connections,
            has_budget=bool(self._budget.per_day),
            waiting=waiting,
            alarms=self._alarms(),
            outbox=OutboxHealth(waiting.total(), delivery.delivered, shed, refused, self._budget.spent()),
        )

    def _alarms(self) -> dict[Alarm, str]:
        alarms: dict[Alarm, str] = {}
        since_s = self._clock.monotonic_s() - ALARM_HOLD_S
        if self._outbox.set_aside:
            alarms["outbox"] = f"the outbox was corrupt, and is kept as {self._outbox.set_aside.name}."
        if self._outbox.shed_s > since_s:
            alarms["outbox"] = "the outbox filled up, and shed messages."
        if problem := self._outbox.problem:
            alarms["disk"] = problem
        if (refusal := self._delivery.refusal) and refusal[0] > since_s:
            alarms["refused"] = refusal[1]
        if clash := self._status_topic.alarm:
            alarms["name_clash"] = clash
        return alarms

    def _take(self, item: Item) -> None:
        match item:
            case Outgoing():
                self._delivery.put(item)
            case PassageUpdate(message, crash_end):
                if message:
                    self._delivery.put(message)
                self._outbox.note(CRASH_END_NOTE, msgspec.msgpack.encode(crash_end[1:]) if crash_end else b"")
            case Close():
                if not self._close:
                    self._closing_s = self._clock.monotonic_s()
                self._close = item

    def _take_over_notes(self) -> None:
        """Once the outbox has opened: restore the budget's count, and end the passage that a crash left open."""
        if (notes := self._outbox.take_found_notes()) is None:
            return
        # SQLite does not notice a flipped bit in a value, so a damaged note must not stop the node.
        self._budget.restore(decoded(notes.get("budget", b""), dict[int, int]) or {})
        if crashed := notes.get(CRASH_END_NOTE):
            try:
                fields = msgspec.msgpack.decode(crashed, type=tuple[bytes, str | None, float | None])
                self._outbox.put(Outgoing("passage", *fields))
            except ValueError:
                log.error("The end of the passage that was open at the crash is damaged, and is lost.")
                self._outbox.shed["passage"] += 1
            if self._outbox.notes[CRASH_END_NOTE] == crashed:
                self._outbox.note(CRASH_END_NOTE, b"")
        self._delivery.rewind()

    def _silence_s(self) -> float:
        return self._clock.monotonic_s() - self._answered_s

    def _has_given_up(self) -> bool:
        if not self._close:
            return False
        patient_until_s = max(self._closing_s, self._answered_s) + self._close.patience_s
        return self._clock.monotonic_s() > min(patient_until_s, self._close.latest_s)

    def _connect(self, wait_s: float) -> None:
        if not (session := self._reconnector.take_session()):
            wait_s = min(wait_s, self._reconnector.connect_if_due(hurry=bool(self._close)))
            self.status = self._status()
            self._mailbox.wait(wait_s)
            return
        self._session, self._counted_bytes = session, 0
        self._connections += 1
        self._delivery.rewind()
        self._status_topic.announce(session, "online")
        session.subscribe(self._status_topic.topic, retained=False)
        if self._config.commands:
            session.subscribe(topic(self._config.node, "command"), retained=False)

    def _exchange(self, session: Session, wait_s: float) -> bool:
        """One turn on a live connection; return True once it is closing and has nothing more to do."""
        if self._status_topic.unanswered is None:
            if not self._delivery.in_flight:
                self._answered_s = self._clock.monotonic_s()
            self._delivery.send(session)
        busy = self._status_topic.unanswered is not None or bool(self._delivery.in_flight)
        if self._close and not busy:
            return True
        if not busy and self._budget.per_day and daily_ping_bytes(session.keepalive_s) > self._budget.per_day / 2:
            session.close()
            self._hang_up()
            self._reconnector.call_later(
                f"{self._config.mqtt} imposes a keepalive that the budget cannot pay for: the node calls at intervals."
            )
            return False
        # A half-open link takes writes for ever, and a keepalive may be twenty minutes away.
        self._answered_s = max(self._answered_s, session.heard_s)
        if busy and self._silence_s() > ACK_TIMEOUT_S:
            raise LinkError("it stopped answering")
        self.status = self._status()
        for event in session.poll(wait_s, self._mailbox.bell):
            if isinstance(event, Acknowledged):
                self._on_acknowledged(event)
            else:
                self._on_received(session, event)
        self._count_bytes(session)
        return False

    def _on_acknowledged(self, answer: Acknowledged) -> None:
        self._answered_s = self._clock.monotonic_s()
        if answer.refusal and answer.mid not in self._delivery.in_flight:
            log.error("The broker denies this node its status or command topic: %s. Check its ACL.", answer.refusal)
        if answer.mid == self._status_topic.unanswered:
            self._status_topic.unanswered = None
        elif self._delivery.acknowledged(answer):
            self._reconnector.worked()

    def _on_received(self, session: Session, message: Received) -> None:
        if message.topic == topic(self._config.node, "command") and self._config.commands and not message.retained:
            # A command that is not acknowledged comes again at the next connection.
            if not self._close and self._mailbox.put_command(message.payload):
                session.acknowledge(message)
            return
        session.acknowledge(message)
        contradicted = not message.retained and self._status_topic.is_contradicted(message.payload)
        if contradicted and self._budget.allows(self._budget.connect_bytes):
            self._status_topic.announce(session, "online")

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
            self._status_topic.announce(session, "stopped")
            deadline_s = self._clock.monotonic_s() + 2
            with suppress(LinkError):
                while self._status_topic.unanswered is not None and self._clock.monotonic_s() < deadline_s:
                    for event in session.poll(0.1):
                        if isinstance(event, Acknowledged):
                            self._on_acknowledged(event)
            session.close()
            self._count_bytes(session)
        self._outbox.close()
        self.status = self._status()
        if left := self._outbox.waiting().total():
            fate = "are lost" if self._outbox.problem else "wait in the outbox for the next start"
            log.warning("%d messages were not delivered, and %s.", left, fate)
