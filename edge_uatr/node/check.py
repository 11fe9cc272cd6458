"""The test on deck: everything that a node needs, each with its remedy."""

import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from copy import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples, quality
from edge_uatr.core.levels import Scale, level_meter, mains_hum
from edge_uatr.core.messages import topic
from edge_uatr.model import modelfile
from edge_uatr.model.classifier import Classifier
from edge_uatr.mqtt.session import Acknowledged, Session
from edge_uatr.node import config_file
from edge_uatr.node.capture.open_source import open_source
from edge_uatr.node.capture.sound_card import SoundCard
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.health import board
from edge_uatr.node.health.board_monitor import LOW_DISK_MB
from edge_uatr.node.health.signal_monitor import FAULTS, HUM_DB
from edge_uatr.node.models.store import ModelStore
from edge_uatr.node.models.trial import try_model
from edge_uatr.node.service_rights import ServiceRights

LISTEN_S = 6
FAINTEST_DBFS = -90.0

Verdict = Literal["ok", "warn", "FAIL"]


class Finding(NamedTuple):
    """One line of the report."""

    verdict: Verdict
    subject: str
    text: str


def check(path: Path) -> Iterator[Finding]:
    try:
        config = config_file.load(path)
    except UatrError as error:
        yield Finding("FAIL", "config", str(error))
        return
    yield Finding("ok", "config", f"node {config.node}.")
    checker = _Checker(config)
    steps: dict[str, Callable[[], Iterator[tuple[Verdict, str]]]] = {
        "model": checker.model,
        "device": checker.device,
        "signal": checker.signal,
        "disk": checker.disk,
        "unit": lambda: checker.service(ServiceRights.of(path)),
        "supply": checker.supply,
        "clock": checker.clock,
        "broker": checker.broker,
    }
    for subject, step in steps.items():
        try:
            for verdict, text in step():
                yield Finding(verdict, subject, text)
        except UatrError as error:
            yield Finding("FAIL", subject, str(error))


class _Checker:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._classifier: Classifier | None = None
        self._heard: tuple[Samples, int] | None = None

    def model(self) -> Iterator[tuple[Verdict, str]]:
        path = ModelStore(self._config).wanted().path
        self._classifier = Classifier(try_model(modelfile.read_bytes(path), str(path), self._config.overlap))
        yield "ok", f"{self._classifier.model.id} passes its own test, and is fast enough."
        if caveat := self._classifier.model.caveat:
            yield "warn", caveat
        if path != (configured := modelfile.locate(self._config.model)):
            try:
                modelfile.load(configured)
            except UatrError as error:
                yield "warn", f"that is an installed model, and a reload would find the configured one broken: {error}"

    def device(self) -> Iterator[tuple[Verdict, str]]:
        blocks: list[Samples] = []
        rate = 0
        with closing(open_source(replace(self._config.audio, speed=0))) as source:
            try:
                with suppress(EOFError):
                    while not rate or sum(map(len, blocks)) < LISTEN_S * rate:
                        if block := source.read():
                            blocks.append(block.samples)
                            rate = block.sample_rate
                self._heard = (np.concatenate(blocks), rate) if blocks else None
                yield "ok", f'"{source.name}" at {rate} Hz, channel {self._config.audio.channel}.'
            except UatrError as error:
                yield "FAIL", str(error)
            if isinstance(source, SoundCard) and source.inputs:
                yield "ok", "the inputs are " + ", ".join(f'"{name}"' for name in source.inputs) + "."

    def signal(self) -> Iterator[tuple[Verdict, str]]:
        if not self._heard or len(self._heard[0]) < self._heard[1]:
            raise UatrError("there is no audio to judge.")
        samples, rate = self._heard
        fault, clipped = quality.inspect(samples)
        if fault:
            raise UatrError(
                f"{FAULTS[fault]}. Check the hydrophone's cable and power, and that the input is not muted."
            )
        seconds = level_meter(rate).measure(samples[: len(samples) // rate * rate])
        broadband = np.mean([second.powers[:1] for second in seconds], axis=0)
        (dbfs,), scale = Scale()(broadband), Scale(self._config.hydrophone.full_scale_db)
        level = f"{dbfs} dBFS" + (f" ({scale(broadband)[0]} {scale.unit})" if scale.full_scale_db else "")
        if dbfs < FAINTEST_DBFS:
            yield "FAIL", f"the level is {level}, no more than a converter's own noise. Check the cable and the gain."
        else:
            yield "ok", f"the level is {level}, with peaks at {20 * np.log10(np.abs(samples).max()):.1f} dBFS."
        yield ("FAIL", "it is clipping. Lower the gain.") if clipped else ("ok", "no clipping.")
        mains_hz, clear_db = mains_hum(np.mean([second.low_spectrum for second in seconds], axis=0))
        if clear_db >= HUM_DB:
            yield "FAIL", f"{mains_hz} Hz mains hum, {clear_db:.0f} dB above the noise. Check shield, earth and supply."
        else:
            yield "ok", "no mains hum."
        if self._classifier and (windows := self._classifier.classify(samples, rate)):
            yield "ok", f"the model hears: {', '.join(window.label for window in windows)}."

    def disk(self) -> Iterator[tuple[Verdict, str]]:
        config = self._config
        # Nothing is made here: a folder made by root would shut out the node's own user.
        folder = next(path for path in (config.state, *config.state.absolute().parents) if path.exists())
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                file.write(bytes(4096))
                file.flush()
        except OSError as error:
            raise UatrError(f"cannot write to {folder}: {error.strerror}. Mend that, or set state_dir.") from error
        free_mb = shutil.disk_usage(folder).free / 1e6
        needed_mb = config.link.outbox_mb + (config.clips.quota_mb if config.clips else 0)
        text = f"{free_mb:.0f} MB free for {config.state}, which may grow to {needed_mb:.0f} MB."
        if free_mb >= needed_mb + LOW_DISK_MB:
            yield "ok", text
        else:
            verdict: Verdict = "FAIL" if free_mb < LOW_DISK_MB else "warn"
            yield verdict, f"{text} Make room, or lower link.outbox_mb or clips.quota_mb."

    def service(self, rights: ServiceRights | None) -> Iterator[tuple[Verdict, str]]:
        if not rights:
            return
        config, broker = self._config, self._config.mqtt
        named = [config.audio.file, config.model if modelfile.locate(config.model) == Path(config.model) else None]
        named += [broker.ca_file, broker.cert_file, broker.key_file, broker.password_file] if broker else []
        # systemd itself reads the credentials, and hands them over.
        files = [Path(name) for name in named if name and Path(name).parent.name != "credentials"]
        problems = [rights.why_unreadable(file) for file in files]
        problems.append(rights.why_unwritable(config.state) if config.state_dir else None)
        yield from (("FAIL", problem) for problem in problems if problem)
        if not any(problems):
            yield (
                ("warn", "only root can check the service's rights.")
                if os.geteuid()
                else ("ok", "it can reach its files.")
            )

    def supply(self) -> Iterator[tuple[Verdict, str]]:
        volts, limit_v = board.supply().volts, self._config.battery.alarm_below_v or 0
        if volts is not None:
            yield (
                ("FAIL", f"{volts:g} V, below the alarm's {limit_v:g} V.")
                if volts < limit_v
                else ("ok", f"{volts:g} V.")
            )
        elif limit_v:
            yield "FAIL", "no sensor gives the voltage. Load its driver, or leave out battery.alarm_below_v."

    def clock(self) -> Iterator[tuple[Verdict, str]]:
        now, synced = Clock().stamp()
        text = f"{now:%Y-%m-%d %H:%M:%S} UTC"
        if synced:
            yield "ok", f"{text}, synchronised."
        else:
            yield "warn", f"{text}, not synchronised. Give the node NTP or GPS; `timedatectl` shows its state."

    def broker(self) -> Iterator[tuple[Verdict, str]]:
        if not (broker := self._config.mqtt):
            yield "warn", "the config has no mqtt section, so messages are only printed."
            return
        name = topic(self._config.node, "check")
        # As the node connects: with a retained will and, where the broker ties rights to it, under its own id.
        own_id = broker.client_id or f"uatrcheck{secrets.token_hex(6)}"
        keeps_commands = bool(broker.client_id) and self._config.commands
        with Session.open(broker, own_id, will=(name, b""), persistent=keeps_commands) as session:
            session.publish(name, b"", retain=True)
            deadline_s, answers = time.monotonic() + 10, list[Acknowledged]()
            while not answers and time.monotonic() < deadline_s:
                answers = [event for event in session.poll(1) if isinstance(event, Acknowledged)]
            if not answers or answers[0].refusal:
                raise UatrError(f"{broker} does not accept a message on {name}. Check its ACL, and the node's name.")
            yield "ok", f"{broker} accepts this node's messages, with MQTT {session.version}."
            if not session.may_retain:
                yield (
                    "warn",
                    "it retains nothing, so a fleet learns of this node's position only when the node connects.",
                )
            if not session.is_v5:
                yield "warn", "MQTT 3.1.1 cannot say when an ACL drops a message. See that they arrive."
