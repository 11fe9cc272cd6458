"""Printing the demo's MQTT messages, one to a line."""

import click

from edge_uatr.core.messages import Clip, Health, Message, Passage, Picture, Status, Window, decoded
from edge_uatr.core.messages.table import AnyMessage
from edge_uatr.mqtt.session import Received, Session


def show_arrivals(session: Session) -> list[Message]:
    """Wait up to 0.3 s for messages, print those that arrive, and return them."""
    messages = []
    for event in session.poll(0.3):
        if isinstance(event, Received):
            message: Message | None = decoded(event.payload, AnyMessage)
            click.echo(f"{event.topic:<18} {_in_brief(message) or event.payload.decode(errors='replace')}")
            if message:
                messages.append(message)
    return messages


def _in_brief(m: Message | None) -> str | None:
    match m:
        case Window():
            return f"{_time_and_label(m)}  {m.latency_ms:5.2f} ms  {m.energy_uwh:5.2f} uWh"
        case Passage():
            why = f" ({m.ending})" if m.ending else ""
            return click.style(f"{_time_and_label(m)}  {m.state}{why}, after {m.duration_s:.0f} s", bold=True)
        case Health():
            return f"heard {m.audio.heard_s:.0f} s, {m.memory_mb:.0f} MB, alarms: {', '.join(m.alarms) or 'none'}"
        case Picture():
            return f"{len(m.rows)} bands by {len(m.rows[0])} moments"
        case Clip():
            return f"{m.name}, part {m.part} of {m.parts}"
        case Status():
            return m.state
    return None


def _time_and_label(message: Window | Passage) -> str:
    return f"{message.offset_s:6.0f} s  {message.label:<11} {message.confidence:.2f}"
