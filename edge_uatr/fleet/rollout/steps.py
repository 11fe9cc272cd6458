"""Changing the model on nodes at sea: one node first, and no further than the first failure."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from edge_uatr.common.errors import UatrError
from edge_uatr.common.spreadsheet import printable
from edge_uatr.core.messages import MAX_PUSHED_MODEL_BYTES, check_node_name
from edge_uatr.fleet.rollout.channel import Channel
from edge_uatr.model.modelfile import Model
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import LinkError, Session

WIRE_SHARE = 1.45
"""Base64, TLS and TCP/IP."""
PROOF_S = 9.0
"""So much audio must the first node classify."""
FIRST_LOOK_S, LONGEST_LOOK_S, LEAST_PATIENCE_S = 2.0, 30.0, 45.0
NEXT_NODE_AFTER_S, ASK_BUDGET_S = 60.0, 15.0
FATAL_ALARMS = {"no_audio", "bad_signal", "model"}

Result = Literal["ok", "FAILED", "no answer yet", "not tried"]


class Outcome(NamedTuple):
    """What became of one node."""

    node: str
    result: Result
    detail: str


class Candidate(NamedTuple):
    """A model to install. With `force`, neither budgets nor lost passages stand in its way."""

    model: Model
    content: bytes
    force: bool


class _Pulse(NamedTuple):
    model: str
    heard_s: float
    alarms: set[str]


def roll_out(broker: Broker, nodes: Sequence[str], candidate: Candidate | None, wait_s: float) -> Iterator[Outcome]:
    """Install the candidate or, without one, roll back: that goes to all nodes at once."""
    if not broker.is_trusted:
        raise UatrError("commands need an mqtts:// URL, and a password or a client certificate.")
    if candidate and len(candidate.content) > MAX_PUSHED_MODEL_BYTES:
        raise UatrError(f"the model is over the limit of {MAX_PUSHED_MODEL_BYTES // 10**6} MB for a message.")
    try:
        for node in (nodes := list(dict.fromkeys(nodes))):
            check_node_name(node)
    except ValueError as error:
        raise UatrError(f"{error}.") from error
    with Session.open(broker, broker.client_id or f"uatrpush{secrets.token_hex(6)}") as session:
        rollout = _Rollout(Channel(session, nodes, wait_s), wait_s)
        untold = dict.fromkeys(nodes)
        try:
            for outcome in rollout.install(nodes, candidate) if candidate else rollout.roll_back(nodes):
                del untold[outcome.node]
                yield outcome
        except LinkError as error:
            if not rollout.sent_to:
                raise
            for node in untold:
                yield Outcome(
                    node, "no answer yet" if node in rollout.sent_to else "not tried", f"lost {broker}: {error}."
                )


class _Rollout:
    def __init__(self, channel: Channel, wait_s: float) -> None:
        self._channel, self._wait_s = channel, wait_s
        self.sent_to: set[str] = set()
        self._asked: dict[str, str] = {}
        """The nodes that have yet to answer, by their commands' ids."""

    def roll_back(self, nodes: Sequence[str]) -> Iterator[Outcome]:
        self._asked, self.sent_to = {self._channel.send(node, "rollback"): node for node in nodes}, set(nodes)
        yield from self._last_answers(time.monotonic() + self._wait_s)

    def install(self, nodes: Sequence[str], candidate: Candidate) -> Iterator[Outcome]:
        if not candidate.force and (reasons := list(self._objections(nodes, candidate))):
            raise UatrError(" ".join([*reasons, "Nothing was sent. To send it anyway, give --force."]))
        stopped_by, deadline_s = None, 0.0
        for node in nodes:
            if stopped_by:
                yield Outcome(node, "not tried", f"the roll-out stopped at {stopped_by}.")
                continue
            is_first, before = node == nodes[0], self._channel.healths.get(node)
            self.sent_to.add(node)
            self._asked[command := self._channel.send(node, "install", candidate.content, candidate.force)] = node
            deadline_s = time.monotonic() + self._wait_s
            # A later node that is away gets its command when it returns, and holds up no other.
            self._channel.wait_for(
                self._has_news_of(command), self._wait_s if is_first else min(self._wait_s, NEXT_NODE_AFTER_S)
            )
            stopped_by = node if is_first and command not in self._channel.replies else None
            for outcome in self._answers():
                if is_first and outcome.result == "ok" and len(nodes) > 1:
                    outcome = self._proven(
                        outcome,
                        candidate.model,
                        {*(before.alarms if before else ()), *self._channel.replies[command].alarms},
                    )
                stopped_by = stopped_by or (None if outcome.result == "ok" else outcome.node)
                yield outcome
        yield from self._last_answers(deadline_s)

    def _has_news_of(self, command: str) -> Callable[[], bool]:
        replies = self._channel.replies
        return lambda: command in replies or any(not replies[id_].ok for id_ in self._asked.keys() & replies.keys())

    def _objections(self, nodes: Sequence[str], candidate: Candidate) -> Iterator[str]:
        channel, cost = self._channel, WIRE_SHARE * len(candidate.content)
        # Where the broker retains nothing, the node itself is asked.
        asked = {node: channel.send(node, "health") for node in nodes if node not in channel.statuses}
        channel.wait_for(lambda: set(asked.values()) <= channel.replies.keys(), min(self._wait_s, ASK_BUDGET_S))
        for node in nodes:
            status, health, reply = (
                channel.statuses.get(node),
                channel.healths.get(node),
                channel.replies.get(asked.get(node, "")),
            )
            left = reply.bytes_left if reply else None
            if status and status.bytes_per_day:
                left = max(0, status.bytes_per_day - (health.outbox.link_bytes if health and health.outbox else 0))
            if left is not None and cost > left:
                yield f"the model takes {cost / 1000:.0f} kB, and {node} has {left / 1000:.0f} kB of its budget left."
            # A later release compares the models itself.
            makes_passages = status and status.version == "0.1.0" and not (health and "model" in health.alarms)
            if makes_passages and candidate.model.manifest.background is None:
                yield f"{candidate.model.id} cannot make passages, and the model on {node} can."

    def _proven(self, outcome: Outcome, model: Model, alarms_before: set[str]) -> Outcome:
        """The same outcome once the node is seen to classify with the model, and to be healthy."""
        node, first, wait_s = outcome.node, None, FIRST_LOOK_S
        deadline_s = time.monotonic() + max(self._wait_s, LEAST_PATIENCE_S)
        while (left_s := deadline_s - time.monotonic()) > 0 and (pulse := self._pulse(node, left_s)):
            expected = {"model"} if model.caveat else set()
            if pulse.model != model.id:
                return Outcome(node, "FAILED", f"it took {model.id}, and went back to {printable(pulse.model)}.")
            if alarms := sorted((pulse.alarms - alarms_before | pulse.alarms & FATAL_ALARMS) - expected):
                return Outcome(
                    node, "FAILED", f"it runs {model.id}, but is not healthy: {printable(', '.join(alarms))}."
                )
            first = first or pulse
            if pulse.heard_s - first.heard_s >= PROOF_S:
                return outcome._replace(detail=f"{outcome.detail} It is classifying, and healthy.")
            self._channel.wait_for(lambda: False, wait_s)
            wait_s = min(2 * wait_s, LONGEST_LOOK_S)
        return Outcome(node, "no answer yet", f"it took {model.id}, but has not shown that it is classifying.")

    def _pulse(self, node: str, wait_s: float) -> _Pulse | None:
        """A node of release 0.1.0 says it only in its health."""
        channel = self._channel
        channel.healths.pop(node, None)
        command = channel.send(node, "health")
        if not channel.wait_for(lambda: command in channel.replies, wait_s):
            return None
        if (reply := channel.replies[command]).model:
            return _Pulse(reply.model, reply.heard_s or 0, set(reply.alarms))
        if reply.ok and channel.wait_for(lambda: node in channel.healths, wait_s):
            return _Pulse((health := channel.healths[node]).model, health.audio.heard_s, set(health.alarms))
        return None

    def _answers(self) -> Iterator[Outcome]:
        for command in [command for command in self._asked if command in self._channel.replies]:
            reply = self._channel.replies[command]
            yield Outcome(self._asked.pop(command), "ok" if reply.ok else "FAILED", printable(reply.detail))

    def _last_answers(self, deadline_s: float) -> Iterator[Outcome]:
        replies = self._channel.replies
        while self._asked and self._channel.wait_for(
            lambda: self._asked.keys() & replies.keys(), deadline_s - time.monotonic()
        ):
            yield from self._answers()
        advice = "If it got the command in time, it may still obey. Is it online, with `commands: true` in its config?"
        for node in self._asked.values():
            yield Outcome(node, "no answer yet", f"{self._wait_s:g} s have passed. {advice}")
