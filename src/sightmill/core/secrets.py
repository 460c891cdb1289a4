"""Take passwords and tokens out of text that is shown, logged or committed."""

import re

_PASSWORD = re.compile(r"(://[^/\s:@]*):[^/\s]*@")
_ADDRESS = re.compile(r"(\w+://)(?:[^/\s]*@)?([^/\s?#'\"]+)[^\s'\"]*")
# The options of DVC's remotes that hold one, such as secret_access_key and sas_token.
_CREDENTIAL = re.compile(
    r"^[ \t]*(?!ask_)\w*(password|passphrase|secret|token|_key|connection_string)[ \t]*=.*\n?",
    re.MULTILINE | re.IGNORECASE,
)


def without_passwords(text: str) -> str:
    """Those of the addresses in it."""
    return _PASSWORD.sub(r"\1@", text)


def hosts_only(text: str) -> str:
    """A webhook's whole address is its secret."""
    return _ADDRESS.sub(r"\1\2", text)


def without_credentials(config: str) -> str:
    """For a DVC config file."""
    return without_passwords(_CREDENTIAL.sub("", config))
