"""What the systemd service may read and write. `check` runs outside its sandbox, and mostly as root."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import NamedTuple, Self

UNIT = "edge-uatr.service"
HIDDEN = "/home", "/root", "/run/user", "/tmp", "/var/tmp"
"""By ProtectHome and PrivateTmp."""


class ServiceRights(NamedTuple):
    """As systemd has them, with any drop-ins."""

    user: str
    writable: list[Path]

    @classmethod
    def of(cls, config_path: Path) -> Self | None:
        """None unless the service is installed, and runs this config."""
        asked = "ExecStart,User,StateDirectory,ReadWritePaths"
        try:
            shown = subprocess.run(["systemctl", "show", UNIT, "-p", asked], capture_output=True, text=True).stdout
        except OSError:
            return None
        unit = dict(line.partition("=")[::2] for line in shown.splitlines())
        if f" {config_path.absolute()} " not in unit.get("ExecStart", ""):
            return None
        paths = [Path("/var/lib", name) for name in unit.get("StateDirectory", "").split()]
        paths += [Path(path.lstrip("-+")) for path in unit.get("ReadWritePaths", "").split()]
        return cls(unit.get("User") or "root", paths)

    def why_unwritable(self, folder: Path) -> str | None:
        if not any(folder.resolve().is_relative_to(path.resolve()) for path in self.writable):
            allowed = ", ".join(map(str, self.writable))
            return (
                f"the service may write only below {allowed}. Move state_dir, or add it to the unit's ReadWritePaths."
            )
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not self._may("-w", existing):
            return f"the service cannot write to {existing}. Run: install -d -o {self.user} -g {self.user} {folder}"
        return None

    def why_unreadable(self, file: Path) -> str | None:
        if hidden := next((path for path in HIDDEN if file.resolve().is_relative_to(path)), None):
            return f"the service cannot see {hidden}. Move {file} to /etc/edge-uatr."
        return None if self._may("-r", file) else f"the service cannot read {file}. Let the user {self.user} read it."

    def _may(self, test: str, path: Path) -> bool:
        if os.geteuid():
            return True  # Only root can ask in another user's name.
        account = pwd.getpwnam(self.user)
        asked = subprocess.run(["test", test, path], user=account.pw_uid, group=account.pw_gid, extra_groups=[])
        return not asked.returncode
