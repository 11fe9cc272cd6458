"""Mosquitto, a subscriber that shares no code with the node, and a link that can fail."""

import getpass
import json
import os
import shutil
import subprocess
from contextlib import suppress

import paho.mqtt.client as paho

from support.processes import ROOT, eventually, free_port, is_listening

DEPLOY = ROOT / "deploy"
PASSWORD = "correct horse #1"


class Mosquitto:
    def __init__(self, folder, more=""):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.process = folder, free_port(), None
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.settings = f"listener {self.port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n{more}\n"

    def as_deployed(self, certificates=False):
        """With deploy/mosquitto.conf and its ACL, a CA of its own, and the users buoy, other, fleet and operator."""
        (certs := self.folder / "certs").mkdir()
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
        for name, more in (("ca", "-addext keyUsage=keyCertSign"), ("broker", signed), ("buoy", signed)):
            files = f"-subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
            subprocess.run(f"{make} {files}".split(), cwd=certs, check=True, capture_output=True)
        (passwords := self.folder / "passwords").touch()
        for user in ("buoy", "other", "fleet", "operator"):
            subprocess.run(["mosquitto_passwd", "-b", passwords, user, PASSWORD], check=True, capture_output=True)
        (self.folder / "password").write_text(PASSWORD + "\n")
        shutil.copy(DEPLOY / "mosquitto.acl", self.folder / "acl")
        settings = (DEPLOY / "mosquitto.conf").read_text().replace("/etc/mosquitto", str(self.folder))
        for name in ("cafile", "require_certificate", "use_identity") * certificates:
            settings = settings.replace(f"# {name}", name)
        self.settings = settings.replace("listener 8883", f"listener {self.port} 127.0.0.1")
        self.url, self.ca_file = f"mqtts://127.0.0.1:{self.port}", certs / "ca.crt"
        return self

    def login(self, user):
        return {"url": self.url, "ca_file": self.ca_file, "username": user, "password_file": self.folder / "password"}

    def start(self, persistence="true"):
        common = (
            f"user {getpass.getuser()}\npersistence {persistence}\npersistence_location {self.folder}/\nlog_dest none\n"
        )
        (config := self.folder / "mosquitto.conf").write_text(common + self.settings)
        program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        self.process = subprocess.Popen([program, "-c", config])
        eventually(lambda: is_listening(self.port), "Mosquitto")
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()


class Listener:
    """Its session outlasts a restart of the broker."""

    def __init__(self, broker, user=None, name="listener", topic="uatr/#"):
        self.messages, self.retained, subscribed = [], [], []
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, clean_session=False)
        if user:
            self.client.username_pw_set(user, PASSWORD)
            certs = broker.folder / "certs"
            self.client.tls_set(broker.ca_file, certs / "buoy.crt", certs / "buoy.key")
        self.client.reconnect_delay_set(1, 1)
        self.client.on_message = self._on_message
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.connect("127.0.0.1", broker.port)
        self.client.subscribe(topic, qos=1)
        self.client.loop_start()
        eventually(lambda: subscribed, "the subscription")

    def _on_message(self, _client, _, message):
        with suppress(ValueError, RecursionError):
            (self.retained if message.retain else self.messages).append(json.loads(message.payload))

    def of(self, kind):
        """In the order of their first arrival, without duplicates."""
        messages = [m for m in list(self.messages) if isinstance(m, dict) and m.get("type") == kind]
        return list({(m.get("boot"), m.get("seq")): m for m in messages}.values())

    def publish(self, topic, payload, retain=False):
        payload = payload if isinstance(payload, bytes) else json.dumps(payload)
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(30)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
