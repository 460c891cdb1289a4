"""Whether the server needs a token, and which. It is never an argument, since every account can read those."""

import os
import re
import shlex
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from sightmill.core import InputError, private
from sightmill.core.errors import is_read_only
from sightmill.core.login import Login

VARIABLE = "SIGHTMILL_TOKEN"
_HINT = "Ask whoever started the server for its token. A program sends it as the header Authorization: Bearer TOKEN."
_MAKE = f"export {VARIABLE}=$(openssl rand -hex 20)"


@dataclass(frozen=True)
class Token:
    login: Login
    # Where the user finds it, and how a shell does.
    place: str
    in_shell: str

    @property
    def curl_option(self) -> str:
        """The shell's own echo keeps it out of curl's arguments too."""
        return f'-H @<(echo "Authorization: Bearer {self.in_shell}")'


def token_for(address: str, kept: Path | None) -> Token | None:
    """The user's own on any address. Otherwise, beyond loopback, one that is kept in that file."""
    if (given := os.environ.get(VARIABLE)) is not None:
        if not re.fullmatch(r"[!-~]{16,}", given := given.strip()):
            raise InputError(f"{VARIABLE} must be 16 or more ASCII characters, with no space. To make one: {_MAKE}")
        return Token(Login(given, _HINT), VARIABLE, f"${VARIABLE}")
    if ip_address(address).is_loopback:
        return None
    try:
        if kept:
            return Token(Login(private.lasting_secret(kept), _HINT), str(kept), f"$(cat {shlex.quote(str(kept))})")
    except OSError as error:
        if not is_read_only(error):
            raise
    raise InputError(
        f"Serving on {address} needs a token, and there is no workspace that one can be kept in. Set one with "
        f"`{_MAKE}`, or add --no-token to answer anyone."
    )
