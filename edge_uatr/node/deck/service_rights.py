"""What the node's systemd service may read and write.

`edge-uatr check` has to work this out, because it runs outside the service's sandbox, and usually as root.
"""

import os
import pwd
import subprocess
from pathlib import Path
from typing import NamedTuple, Self

from edge_uatr.common.errors import UatrError

UNIT = "edge-uatr.service"
HIDDEN_FOLDERS = "/home", "/root", "/run/user", "/tmp", "/var/tmp"
"""The service cannot see these folders, because its unit sets ProtectHome and PrivateTmp."""


class ServiceRights(NamedTuple):
    """The service's user and the folders that it may write to, as systemd reports them with any drop-ins applied."""

    user: str
    writable: list[Path]

    @classmethod
    def of(cls, config_path: Path) -> Self | None:
        """Ask systemd for the service's rights. Return None unless the service is installed and runs this config."""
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
        """Return why the service cannot write to the folder, with the remedy, or None if it can."""
        if not any(folder.resolve().is_relative_to(path.resolve()) for path in self.writable):
            allowed = ", ".join(map(str, self.writable))
            return (
                f"the service may write only below {allowed}. Move state_dir, or add it to the unit's ReadWritePaths."
            )
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not self._user_passes_test("-w", existing):
            return f"the service cannot write to {existing}. Run: install -d -o {self.user} -g {self.user} {folder}"
        return None

    def why_unreadable(self, file: Path) -> str | None:
        """Return why the service cannot read the file, with the remedy, or None if it can."""
        if hidden := next((path for path in HIDDEN_FOLDERS if file.resolve().is_relative_to(path)), None):
            return f"the service cannot see {hidden}. Move {file} to /etc/edge-uatr."
        return (
            None
            if self._user_passes_test("-r", file)
            else f"the service cannot read {file}. Let the user {self.user} read it."
        )

    def _user_passes_test(self, test: str, path: Path) -> bool:
        """Whether `test -r` or `test -w` succeeds on the path, when it is run as the service's user."""
        if os.geteuid():
            return True  # Only root can run the test as another user, so anyone else assumes the best.
        try:
            account = pwd.getpwnam(self.user)
        except KeyError:
            raise UatrError(f"the service's user {self.user} does not exist. Run the installer again.") from None
        groups = os.getgrouplist(self.user, account.pw_gid)
        asked = subprocess.run(["test", test, path], user=account.pw_uid, group=account.pw_gid, extra_groups=groups)
        return not asked.returncode
