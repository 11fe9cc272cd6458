"""The steps of `edge-uatr check`, which tests everything that a node needs and gives a remedy for each failure."""

import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages import topic
from edge_uatr.model import modelfile
from edge_uatr.model.classifier import Classifier
from edge_uatr.mqtt.session import Acknowledged, Session
from edge_uatr.node import config_file
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.deck.findings import Finding, Results, Verdict
from edge_uatr.node.deck.listening import Listener
from edge_uatr.node.deck.service_rights import ServiceRights
from edge_uatr.node.health import board
from edge_uatr.node.health.board_monitor import LOW_DISK_MB
from edge_uatr.node.link.budget import Budget
from edge_uatr.node.models.store import ModelStore
from edge_uatr.node.models.trial import try_model

CLIP_BYTES_PER_S = 18_000
"""Each second of a clip costs about this many bytes on the link."""


def check(path: Path, tone_db: float | None, has_terminal: bool) -> Iterator[Finding]:
    """Test the node whose config is at `path`, and yield each finding as it is made.

    `tone_db` is the sound level of a pistonphone, if one is fitted to the hydrophone. If `has_terminal` is true, the
    engineer is asked to tap the hydrophone.
    """
    try:
        config = config_file.load(path)
    except UatrError as error:
        yield Finding("FAIL", "config", str(error))
        return
    checker = _Checker(config)
    with closing(Listener(config, tone_db)) as listener:
        yield from _findings(
            config=checker.config,
            model=checker.model,
            device=listener.device,
            tap=lambda: listener.tap(has_terminal),
        )
    yield from _findings(
        mixer=listener.mixer,
        signal=lambda: listener.signal(checker.classifier),
        disk=checker.disk,
        unit=lambda: checker.service(ServiceRights.of(path)),
        supply=checker.supply,
        clock=checker.clock,
        broker=checker.broker,
    )


def _findings(**steps: Callable[[], Results]) -> Iterator[Finding]:
    """Run the steps in order. Each keyword is its step's subject in the report, and a `UatrError` is a failure."""
    for subject, step in steps.items():
        try:
            for verdict, text in step():
                yield Finding(verdict, subject, text)
        except UatrError as error:
            yield Finding("FAIL", subject, str(error))


class _Checker:
    """The steps that need no audio. Each method is one step, and yields its verdicts."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.classifier: Classifier | None = None
        """The classifier of the node's model, once the `model` step has found the model usable."""

    def config(self) -> Results:
        config = self._config
        yield "ok", f"node {config.node}."
        if not config.position:
            yield "warn", "the node has no position, so the fleet cannot match its passages by AIS. Set `position`."
        if not config.hydrophone.full_scale_db:
            yield (
                "warn",
                "the node has no calibration, so levels are in dBFS. Set hydrophone.full_scale_db, or see --tone-db.",
            )
        if not (config.mqtt and config.clips and (wanted_mb := config.clips.send_mb_per_day)):
            return
        room_mb = max(0, Budget(config, Clock()).room_for("clip")) / 1e6
        if min(room_mb, wanted_mb) < (clip_mb := config.clips.length_s * CLIP_BYTES_PER_S / 1e6):
            key = "link.bytes_per_day" if room_mb < clip_mb else "clips.send_mb_per_day"
            yield (
                "warn",
                f"clips will never be sent: one takes about {clip_mb:.2f} MB, and {key} leaves no room for it.",
            )
        elif room_mb < wanted_mb:
            yield "warn", f"link.bytes_per_day leaves {room_mb:.1f} MB a day for clips, so the rest will never be sent."

    def model(self) -> Results:
        """Try the model that the node would run.

        If that model is not the configured one, load the configured one too.
        """
        path = ModelStore(self._config).wanted().path
        self.classifier = Classifier(try_model(modelfile.read_bytes(path), str(path), self._config.overlap))
        yield "ok", f"{self.classifier.model.id} passes its own test, and is fast enough."
        if caveat := self.classifier.model.caveat:
            yield "warn", caveat
        if path != (configured := modelfile.locate(self._config.model)):
            try:
                modelfile.load(configured)
            except UatrError as error:
                yield (
                    "warn",
                    f"an installed model is in use, and a reload would find the configured one broken: {error}",
                )

    def disk(self) -> Results:
        config = self._config
        # The state folder is not created here: if root owned it, the node's own user could not write to it.
        folder = next(path for path in (config.state, *config.state.absolute().parents) if path.exists())
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                file.write(bytes(4096))
                file.flush()
        except OSError as error:
            raise UatrError(f"cannot write to {folder}: {error.strerror}. Mend that, or set state_dir.") from error
        free_mb = shutil.disk_usage(folder).free / 1e6
        needed_mb = config.link.outbox_mb + sum(each.quota_mb for each in (config.clips, config.recording) if each)
        text = f"{free_mb:.0f} MB free for {config.state}, which may grow to {needed_mb:.0f} MB."
        used_mb = sum(path.stat().st_size for path in config.state.rglob("*") if path.is_file()) / 1e6
        if free_mb >= max(0, needed_mb - used_mb) + LOW_DISK_MB:
            yield "ok", text
        else:
            verdict: Verdict = "FAIL" if free_mb < LOW_DISK_MB else "warn"
            yield verdict, f"{text} Make room, or lower link.outbox_mb or a quota_mb."

    def service(self, rights: ServiceRights | None) -> Results:
        """Check that the systemd service can read the files that the config names, and write to `state_dir`."""
        if not rights:
            return
        config, broker = self._config, self._config.mqtt
        named = [config.audio.file, config.model if modelfile.locate(config.model) == Path(config.model) else None]
        named += [broker.ca_file, broker.cert_file, broker.key_file, broker.password_file] if broker else []
        # Files in `credentials` are left out, because systemd reads them itself and hands them to the service.
        files = [Path(name) for name in named if name and Path(name).parent.name != "credentials"]
        problems = [rights.why_unreadable(file) for file in files]
        problems.append(rights.why_unwritable(config.state) if config.state_dir else None)
        yield from (("FAIL", problem) for problem in problems if problem)
        if not any(problems):
            yield (
                ("warn", "only root can check the service's rights.")
                if os.geteuid()
                else ("ok", "the service can reach its files.")
            )

    def supply(self) -> Results:
        volts, limit_v = board.supply().volts, self._config.battery.alarm_below_v or 0
        if volts is not None:
            yield (
                ("FAIL", f"{volts:g} V, below the alarm's {limit_v:g} V.")
                if volts < limit_v
                else ("ok", f"{volts:g} V.")
            )
        elif limit_v:
            yield "FAIL", "no sensor gives the voltage. Load its driver, or leave out battery.alarm_below_v."

    def clock(self) -> Results:
        now, synced = Clock().stamp()
        text = f"{now:%Y-%m-%d %H:%M:%S} UTC"
        if synced:
            yield "ok", f"{text}, synchronised."
        else:
            yield "warn", f"{text}, not synchronised. Give the node NTP or GPS; `timedatectl` shows its state."

    def broker(self) -> Results:
        """Connect to the broker, and publish an empty message to see whether the node's messages are accepted."""
        if not (broker := self._config.mqtt):
            yield "warn", "the config has no mqtt section, so messages are only printed."
            return
        name = topic(self._config.node, "check")
        # The check connects as the node does: with a retained will, and with the node's client id if the config sets
        # one, because the broker may tie rights to that id.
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
                    "the broker retains nothing, so a fleet learns this node's position only when the node connects.",
                )
            if not session.is_v5:
                yield "warn", "MQTT 3.1.1 cannot say when an ACL drops a message. Check that messages reach the shore."
