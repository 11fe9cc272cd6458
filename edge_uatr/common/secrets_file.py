"""Reading a password from a file. No error message quotes the file's content."""

from pathlib import Path

from edge_uatr.common.errors import UatrError


def read_password(path: str | Path) -> str:
    try:
        return Path(path).read_text("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UatrError(f"cannot read the password file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UatrError(f"the password file {path} is not UTF-8 text. Save it as UTF-8.") from None
