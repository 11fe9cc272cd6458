"""The link thread, which owns the outbox and the connection."""

import logging
import math

from edge_uatr.core.messages import Alarm, OutboxHealth, Resend, decoded, topic
from edge_uatr.core.messages.builder import Sender
from edge_uatr.core.messages.table import EVIDENCE, NUMBERED
from edge_uatr.mqtt.session import Acknowledged, LinkError, Received, daily_ping_bytes
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.budget import MESSAGE_BYTES, Budget
from edge_uatr.node.link.clip_parts import PART_COST_BYTES
from edge_uatr.node.link.connection import Connection
from edge_uatr.node.link.interface import LinkStatus
from edge_uatr.node.link.items import Close, Item, NumberedUpdate, Outgoing
from edge_uatr.node.link.mailbox import Mailbox
from edge_uatr.node.link.reconnect import Reconnector
from edge_uatr.node.link.sending.delivery import Delivery
from edge_uatr.node.link.status_topic import StatusTopic
from edge_uatr.node.link.storage.crash_message import CrashMessage
from edge_uatr.node.link.storage.outbox import Outbox
from edge_uatr.node.link.storage.sent_messages import SentMessages

ACK_TIMEOUT_S = 45.0
"""A connection counts as dead once the broker has owed an answer and been silent for this long."""
SLOWEST_BYTES_PER_S = 200
"""While a clip is under way, the timeout grows by the time that the clip would take at this speed."""
IDLE_S = 15.0
"""With nothing to do, the thread still wakes this often, so that its status shows it to be alive."""
ALARM_HOLD_S = 3600.0
"""The alarm about shed or refused messages stays up this long after the last of them."""
RESEND_EVERY_S = 10.0
"""The shore's requests to send messages again are obeyed at most this often."""
RESEND_CEILING = 0.92
"""Messages are sent again only while less than this share of the budget is spent, to leave room for new ones."""
OUTBOX_SHARE_FOR_CLIPS = 0.5
"""The room for clips that the link reports is at most this share of the outbox."""

log = logging.getLogger(__name__)


class LinkWorker:
    """Takes items from the mailbox, and delivers them. Other threads may read `status`, and nothing else."""

    def __init__(self, config: Config, sender: Sender, clock: Clock, mailbox: Mailbox) -> None:
        self._config, self._clock, self._mailbox = config, clock, mailbox
        self._outbox = Outbox(config.state / "outbox.db", round(config.link.outbox_mb * 1e6), clock)
        self._if_crashed = {kind: CrashMessage(kind, self._outbox, config.state) for kind in NUMBERED}
        self._sent = {kind: SentMessages(kind, self._outbox) for kind in NUMBERED}
        self._status_topic = StatusTopic(config, sender, clock, self._sent)
        self._budget = Budget(config, clock)
        self._delivery = Delivery(config.node, self._outbox, self._budget, clock)
        self._reconnector = Reconnector(config, self._budget, self._status_topic, clock, wake=mailbox.wake_link_thread)
        self._protocol_note = f"speaks 5: {config.mqtt}"
        self._connection: Connection | None = None
        self._connections, self._has_backlog = 0, False
        self._answered_s = self._closing_s = clock.monotonic_s()
        self._resent_s = -math.inf
        self._close: Close | None = None
        self.status = self._status()

    def run(self) -> None:
        while not self._has_given_up():
            self._take_over_notes()
            for item in self._mailbox.take_items():
                self._take(item)
            self._budget.save(self._outbox)
            wait_s = min(self._outbox.save_if_due(), 0.1 if self._close else IDLE_S)
            for crash_message in self._if_crashed.values():
                crash_message.remove_marker_if_saved()
            if not (connection := self._connection):
                self._connect(wait_s)
                continue
            try:
                if self._exchange(connection, wait_s):
                    break
            except LinkError as error:
                self._on_connection_lost(connection, error)
        self._shut_down()

    def _status(self) -> LinkStatus:
        waiting, delivery, budget = self._outbox.waiting(), self._delivery, self._budget
        evidence = sum(waiting[kind] for kind in EVIDENCE)
        room_for_clips = min(budget.room_for("clip"), OUTBOX_SHARE_FOR_CLIPS * self._config.link.outbox_mb * 1e6)
        return LinkStatus(
            is_connected=self._connection is not None,
            as_of_s=self._clock.monotonic_s(),
            connections=self._connections,
            has_budget=bool(budget.per_day),
            waiting=waiting,
            alarms=self._alarms(),
            room_for_clips=room_for_clips - waiting["clip"] * PART_COST_BYTES,
            outbox=OutboxHealth(
                waiting=waiting.total() - evidence,
                delivered=delivery.delivered,
                shed=dict(self._outbox.shed),
                refused=dict(delivery.refused),
                link_bytes=budget.spent("own") + budget.spent("shore"),
                shore_bytes=budget.spent("shore"),
                evidence_waiting=evidence,
                evidence_problem=" ".join(why for _, why in delivery.given_up.values()) or None,
                passages_sent=self._sent["passage"].counts,
                summaries_sent=self._sent["summary"].counts,
            ),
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
            case NumberedUpdate(kind, message, if_crashed):
                if message:
                    self._delivery.put(message)
                self._if_crashed[kind].replace(if_crashed)
            case Close():
                if not self._close:
                    self._closing_s = self._clock.monotonic_s()
                self._close = item
                self._delivery.redating.stop_waiting()

    def _take_over_notes(self) -> None:
        """Once the outbox has opened, take up what an earlier run left in it."""
        if (notes := self._outbox.take_found_notes()) is not None:
            self._budget.restore(notes)
            for kind in NUMBERED:
                self._if_crashed[kind].recover(notes)
                self._sent[kind].restore()
            self._reconnector.has_spoken_5 |= self._protocol_note in notes
            self._delivery.rewind()
            self._has_backlog = bool(self._outbox.waiting())

    def _silence_s(self) -> float:
        return self._clock.monotonic_s() - self._answered_s

    def _has_given_up(self) -> bool:
        """Whether the link is closing and has run out of time to deliver."""
        if not self._close:
            return False
        patient_until_s = max(self._closing_s, self._answered_s) + self._close.patience_s
        return self._clock.monotonic_s() > min(patient_until_s, self._close.latest_s)

    def _connect(self, wait_s: float) -> None:
        """Take up a new connection if one is ready. Otherwise begin an attempt if one is due, and wait."""
        if not (session := self._reconnector.take_session()):
            due_s = self._reconnector.connect_if_due(hurry=bool(self._close), waiting=self._outbox.waiting())
            self.status = self._status()
            self._mailbox.wait(min(wait_s, due_s))
            return
        self._outbox.note(self._protocol_note, b"yes" if session.is_v5 else b"", at_once=True)
        self._delivery.redating.connected(self._has_backlog or self._reconnector.has_been_cut_off)
        self._connection = Connection(session, self._config, self._status_topic, self._budget, self._clock)
        self._connections += 1
        self._delivery.rewind()

    def _exchange(self, connection: Connection, wait_s: float) -> bool:
        """Send and receive once on a live connection. Return True if the link is closing and has nothing more to do."""
        delivery, session, per_day = self._delivery, connection.session, self._budget.per_day
        if not connection.is_greeting:
            if not delivery.in_flight:
                self._answered_s = self._clock.monotonic_s()
            delivery.send(session)
        expects_answer = connection.is_greeting or bool(delivery.in_flight)
        is_done = not expects_answer and delivery.pause_s == math.inf
        if is_done and self._close:
            return True
        if is_done and per_day and daily_ping_bytes(session.keepalive_s) > per_day / 2:
            connection.close()
            self._connection = None
            self._reconnector.call_later(
                f"{self._config.mqtt} imposes a keepalive that the budget cannot pay for: the node calls at intervals."
            )
            return False
        # A half-open connection takes writes for ever, and the next keepalive may be twenty minutes away. So the
        # broker's silence is timed here.
        self._answered_s = max(self._answered_s, session.heard_s)
        clip_bytes = sum(len(entry.payload) for entry in delivery.in_flight.values() if entry.type == "clip")
        if expects_answer and self._silence_s() > ACK_TIMEOUT_S + clip_bytes / SLOWEST_BYTES_PER_S:
            raise LinkError("it stopped answering")
        self.status = self._status()
        for event in connection.poll(min(wait_s, delivery.pause_s), self._mailbox):
            if isinstance(event, Acknowledged):
                self._on_acknowledged(event)
            elif event.retained or self._accept_from_shore(event):
                session.acknowledge(event)
        return False

    def _on_acknowledged(self, answer: Acknowledged) -> None:
        self._answered_s = self._clock.monotonic_s()
        if entry := self._delivery.acknowledged(answer):
            self._reconnector.worked()
            if entry.type in NUMBERED and self._sent[entry.type].add(entry):
                self._if_crashed[entry.type].successor_delivered()

    def _accept_from_shore(self, message: Received) -> bool:
        """Take a command or a request to resend, and return whether to acknowledge it.

        A command that is not acknowledged comes again at the next connection.
        """
        if message.topic == topic(self._config.node, "command") and self._config.commands:
            return not self._close and self._mailbox.put_command(message.payload)
        if message.topic == topic(self._config.node, "resend") and (request := decoded(message.payload, Resend)):
            self._resend(request)
        return True

    def _resend(self, request: Resend) -> None:
        """Put the passages and summaries that the shore asks for back in the outbox.

        A type is skipped while other messages of that type are waiting, and some of the budget is left for new
        messages.
        """
        now_s, cost, waiting = self._clock.monotonic_s(), 0, self._outbox.waiting()
        if now_s - self._resent_s < RESEND_EVERY_S:
            return
        self._resent_s = now_s
        for kind, ids in (("passage", request.ids), ("summary", request.summaries)):
            for message in () if kind in waiting else self._sent[kind].find(ids):
                if self._budget.allows(cost := cost + len(message.payload) + MESSAGE_BYTES, kind, RESEND_CEILING):
                    self._outbox.put(message)

    def _on_connection_lost(self, connection: Connection, error: LinkError) -> None:
        if not connection.is_greeting and self._silence_s() < ACK_TIMEOUT_S:
            self._delivery.cut_off(error)
        connection.abandon()
        self._connection = None
        self._reconnector.lost(f"lost {self._config.mqtt}: {error}.")

    def _shut_down(self) -> None:
        for event in self._connection.say_goodbye() if self._connection else ():
            if isinstance(event, Acknowledged):
                self._on_acknowledged(event)
        self._budget.save(self._outbox)
        self._outbox.close()
        self.status = self._status()
        lost = self._outbox.unsaved()
        if kept := self._outbox.waiting().total() - lost:
            log.warning("%d messages were not delivered, and wait in the outbox for the next start.", kept)
        if lost:
            log.warning("%d messages were neither delivered nor saved, and are lost.", lost)
