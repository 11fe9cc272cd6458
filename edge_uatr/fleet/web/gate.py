"""Who may write: whoever has the password or, if there is none, the token that the fleet prints when it starts.

Where a request comes from proves nothing, because a proxy makes every request come from this machine.
"""

import hmac
import secrets
import threading
import time

from starlette.requests import Request
from starlette.responses import Response

WRONG_PASSWORD_S = 1.0
"""A wrong password or token is answered only after this long, which slows down guessing."""


class Gate:
    """The check that a request may write, where the secret is the password or the token.

    A browser that has shown the secret gets a key in a cookie, and the pages put that key into their forms. A form is
    admitted by the key in its fields and never by the cookie, which another site's form would send too.
    """

    def __init__(self, password: str | None, port: int) -> None:
        self.token = None if password else secrets.token_hex(16)
        self._secret, self._key = password or self.token or "", secrets.token_hex(16)
        self._cookie = f"uatr-{port}"
        self._guessing = threading.Lock()

    def key_of(self, request: Request) -> str:
        """Return the key if the request's cookie holds it, or else a blank."""
        return self._key if _is_same(request.cookies.get(self._cookie, ""), self._key) else ""

    def admits(self, key: str, secret: str) -> bool:
        """Whether the key or the secret is right. A wrong secret delays the caller, and whoever tries a secret next."""
        if _is_same(key, self._key):
            return True
        if not secret:
            return False
        with self._guessing:
            if not (is_right := _is_same(secret, self._secret)):
                time.sleep(WRONG_PASSWORD_S)
            return is_right

    def give_key(self, response: Response) -> Response:
        # Without a path, the cookie is for the folder that the browser sees, which a proxy may have chosen.
        response.set_cookie(self._cookie, self._key, path=None, httponly=True, samesite="lax")
        return response


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
