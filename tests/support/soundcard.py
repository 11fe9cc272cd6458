"""A real-time, bit-exact PortAudio input: ALSA's PulseAudio plugin on a private sound server's null sink."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.processes import eventually


class SoundCard:
    NAME = "hydro"

    def __init__(self):
        # Not under pytest's folder, whose path is too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="uatr"))
        self.env = {
            "HOME": str(self.folder),
            "XDG_RUNTIME_DIR": str(self.folder),
            "PULSE_SERVER": f"unix:{self.folder}/socket",
        }
        self.server = self.player = None

    def plug_in(self, rate=48_000, channels=1, sample_format="float32le"):
        device = "type pulse; device hydro.monitor"
        (self.folder / ".asoundrc").write_text(f'pcm.{self.NAME} {{ {device}; hint.description "test" }}\n')
        modules = [
            f"--load=module-native-protocol-unix socket={self.folder}/socket auth-anonymous=1",
            f"--load=module-null-sink sink_name=hydro norewinds=1 "
            f"format={sample_format} rate={rate} channels={channels}",
        ]
        options = "-n --daemonize=no --exit-idle-time=-1 --use-pid-file=no --disable-shm --realtime=no"
        self.server = subprocess.Popen(
            ["pulseaudio", *options.split(), *modules], env=os.environ | self.env, stderr=subprocess.DEVNULL
        )
        eventually(lambda: b"hydro" in self._run("pactl", "list", "short", "sinks").stdout, "PulseAudio")
        return self

    def play(self, path):
        self._end(self.player)
        self.player = subprocess.Popen(
            ["paplay", "--device=hydro", path], env=os.environ | self.env, stderr=subprocess.DEVNULL
        )
        return self.player

    def unplug(self):
        self._end(self.player)
        self._end(self.server)

    def close(self):
        self.unplug()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _run(self, *arguments):
        return subprocess.run(arguments, env=os.environ | self.env, capture_output=True)

    @staticmethod
    def _end(process):
        if process:
            process.kill()
            process.wait()
