"""Changing the model on nodes at sea. An install is tried on one node first, and stops at the first failure."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from edge_uatr.common.errors import UatrError
from edge_uatr.common.spreadsheet import printable
from edge_uatr.core.messages import MAX_PUSHED_MODEL_BYTES, Action, Reply
from edge_uatr.fleet.commands.channel import NO_ANSWER_ADVICE, Channel, opened
from edge_uatr.model.modelfile import Model
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import LinkError

WIRE_SHARE = 1.45
"""Base64, TLS and TCP/IP make a model this many times as large on the link."""
PROOF_S = 9.0
"""The first node must classify this much audio with the new model before the model is sent to the others."""
FIRST_LOOK_S, LONGEST_LOOK_S, LEAST_PATIENCE_S = 2.0, 30.0, 45.0
"""The wait between health requests to the first node doubles from the first value up to the second.

The node has at least `LEAST_PATIENCE_S` to show that it is classifying, however short `wait_s` is.
"""
NEXT_NODE_AFTER_S = 60.0
"""If a node other than the first has not answered within this long, the roll-out moves on to the next."""
ASK_BUDGET_S = 15.0
"""Nodes that are asked how much of their data budget is left have up to this long to answer."""
FATAL_ALARMS = {"no_audio", "bad_signal", "model"}
"""These alarms on the first node stop the roll-out, even if the node had them before the install.

The exception is the `model` alarm of a model that comes with a caveat.
"""

Result = Literal["ok", "left alone", "FAILED", "no answer yet", "not tried"]


class Outcome(NamedTuple):
    """The result of an install or a rollback on one node."""

    node: str
    result: Result
    detail: str


class Candidate(NamedTuple):
    """A model to install. With `force`, it is installed even if it exceeds a data budget or would miss passages."""

    model: Model
    content: bytes
    force: bool


def install(broker: Broker, nodes: Sequence[str], candidate: Candidate, wait_s: float) -> Iterator[Outcome]:
    """Install the candidate on one node after another."""
    if len(candidate.content) > MAX_PUSHED_MODEL_BYTES:
        raise UatrError(f"the model is over the limit of {MAX_PUSHED_MODEL_BYTES // 10**6} MB for a message.")
    return _outcomes(broker, nodes, wait_s, lambda rollout: rollout.install(nodes, candidate))


def roll_back(broker: Broker, nodes: Sequence[str], undo: str | None, wait_s: float) -> Iterator[Outcome]:
    """Roll all the nodes back at once. If `undo` gives a model's id, a node that runs another is left alone."""
    return _outcomes(broker, nodes, wait_s, lambda rollout: rollout.roll_back(nodes, undo))


def _outcomes(
    broker: Broker, nodes: Sequence[str], wait_s: float, work: Callable[[_Rollout], Iterator[Outcome]]
) -> Iterator[Outcome]:
    """Yield one outcome for each node, even if the broker is lost midway."""
    with opened(broker, nodes, ["reply", "status", "health"], wait_s) as channel:
        rollout, untold = _Rollout(channel, wait_s), dict.fromkeys(nodes)
        try:
            for outcome in work(rollout):
                del untold[outcome.node]
                yield outcome
        except LinkError as error:
            if not rollout.sent_to:
                raise
            for node in untold:
                result: Result = "no answer yet" if node in rollout.sent_to else "not tried"
                yield Outcome(node, result, f"lost {broker}: {error}.")


class _Rollout:
    def __init__(self, channel: Channel, wait_s: float) -> None:
        self._channel, self._wait_s = channel, wait_s
        self.sent_to: set[str] = set()
        self._asked: dict[str, str] = {}
        """This maps the id of each unanswered command to the node that it was sent to."""

    def roll_back(self, nodes: Sequence[str], undo: str | None) -> Iterator[Outcome]:
        channel, deadline_s = self._channel, time.monotonic() + self._wait_s
        if not undo:
            for node in nodes:
                self._ask(node, "rollback")
        # Each node is first asked what it runs, because a node of release 0.2.0 does not know `undo`.
        questions = {channel.send(node, "health"): node for node in nodes if undo}
        while questions and channel.wait_for(
            lambda: questions.keys() & channel.replies.keys(), deadline_s - time.monotonic()
        ):
            for question in [question for question in questions if question in channel.replies]:
                node, reply = questions.pop(question), channel.replies[question]
                if reply.model == undo:
                    self._ask(node, "rollback", undo=undo)
                elif reply.model:
                    yield Outcome(node, "left alone", f"it runs {printable(reply.model)}, and not {undo}.")
                else:
                    yield Outcome(node, "FAILED", f"it does not say which model it runs: {printable(reply.detail)}")
        for node in questions.values():
            yield Outcome(node, "no answer yet", f"{self._wait_s:g} s have passed, and it was not told to roll back.")
        yield from self._last_answers(time.monotonic() + self._wait_s)

    def _ask(self, node: str, action: Action, **fields: Any) -> str:
        """Send a command that changes the node, and return its id."""
        self.sent_to.add(node)
        self._asked[command := self._channel.send(node, action, **fields)] = node
        return command

    def install(self, nodes: Sequence[str], candidate: Candidate) -> Iterator[Outcome]:
        if not candidate.force and (reasons := list(self._objections(nodes, candidate))):
            raise UatrError(" ".join([*reasons, "Nothing was sent. To send it anyway, give --force."]))
        stopped_by, deadline_s = None, 0.0
        for node in nodes:
            if stopped_by:
                yield Outcome(node, "not tried", f"the roll-out stopped at {stopped_by}.")
                continue
            is_first, before = node == nodes[0], self._channel.healths.get(node)
            command = self._ask(node, "install", model=candidate.content, force=candidate.force)
            deadline_s = time.monotonic() + self._wait_s
            # A later node that is away gets its command when it returns, and does not hold up the others.
            self._channel.wait_for(
                self._has_news_of(command), self._wait_s if is_first else min(self._wait_s, NEXT_NODE_AFTER_S)
            )
            stopped_by = node if is_first and command not in self._channel.replies else None
            for outcome in self._answers():
                if is_first and outcome.result == "ok" and len(nodes) > 1:
                    outcome = self._watch_first_node(
                        outcome,
                        candidate.model,
                        {*(before.alarms if before else ()), *self._channel.replies[command].alarms},
                    )
                stopped_by = stopped_by or (None if outcome.result == "ok" else outcome.node)
                yield outcome
        yield from self._last_answers(deadline_s)

    def _has_news_of(self, command: str) -> Callable[[], bool]:
        """Return a test of whether this command has been answered, or any pending command has failed."""
        replies = self._channel.replies
        return lambda: command in replies or any(not replies[id_].ok for id_ in self._asked.keys() & replies.keys())

    def _objections(self, nodes: Sequence[str], candidate: Candidate) -> Iterator[str]:
        """Yield a sentence for each node whose remaining data budget is too small for the model."""
        channel, cost = self._channel, WIRE_SHARE * len(candidate.content)
        # If the broker has retained no status of a node, the node itself is asked for its budget.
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

    def _watch_first_node(self, outcome: Outcome, model: Model, alarms_before: set[str]) -> Outcome:
        """Watch the first node after its install. Return "ok" only once it classifies with the model and is healthy."""
        node, first, wait_s = outcome.node, None, FIRST_LOOK_S
        deadline_s = time.monotonic() + max(self._wait_s, LEAST_PATIENCE_S)
        while (left_s := deadline_s - time.monotonic()) > 0 and (report := self._report_of(node, left_s)):
            expected = {"model"} if model.caveat else set()
            if report.model != model.id:
                return Outcome(node, "FAILED", f"it took {model.id}, and went back to {printable(report.model or '')}.")
            if alarms := sorted({*report.alarms} - (alarms_before - FATAL_ALARMS) - expected):
                return Outcome(
                    node, "FAILED", f"it runs {model.id}, but is not healthy: {printable(', '.join(alarms))}."
                )
            first = first or report
            if (report.heard_s or 0) - (first.heard_s or 0) >= PROOF_S:
                return outcome._replace(detail=f"{outcome.detail} It is classifying, and healthy.")
            self._channel.wait_for(lambda: False, wait_s)
            wait_s = min(2 * wait_s, LONGEST_LOOK_S)
        return Outcome(node, "no answer yet", f"it took {model.id}, but has not shown that it is classifying.")

    def _report_of(self, node: str, wait_s: float) -> Reply | None:
        """Ask the node what it runs, how much it has heard, and which alarms it has."""
        channel = self._channel
        command = channel.send(node, "health")
        has_answered = channel.wait_for(lambda: command in channel.replies, wait_s)
        return channel.replies[command] if has_answered and channel.replies[command].model else None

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
        for node in self._asked.values():
            yield Outcome(node, "no answer yet", f"{self._wait_s:g} s have passed. {NO_ANSWER_ADVICE}")
