"""Restricts the sources that the pages and the API accept. Commands accept any source."""

import ipaddress
import re
import socket
from pathlib import Path
from urllib.parse import unquote, urlsplit

from django.conf import settings

from lean.errors import InputError
from runs.sources.address import EXAMPLE, SHORTHAND_PATTERN, Source, parse_source

REJECTION_MESSAGE = (
    "A web request must specify owner/name, a public https URL or `example`. "
    "The operator can allow other URLs and directories with THEOREMSMITH_ALLOWED_SOURCES."
)
HOST_PATTERN = re.compile(r"(?P<name>[a-z0-9-]+(\.[a-z0-9-]+)+)(:\d{1,5})?", re.IGNORECASE)
PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home.arpa")


def parse_web_source(text: str) -> Source:
    """Parse `text`, or raise InputError if signed-in users may not make this server fetch that source."""
    # Checked before parsing too, so that the error does not reveal whether a directory exists.
    if (text := text.strip()).startswith("/") and not _is_allowlisted(text):
        raise InputError(REJECTION_MESSAGE)
    source = parse_source(text, directories=False)
    is_shorthand = SHORTHAND_PATTERN.fullmatch(source.address.removeprefix(f"{settings.GIT_HOST}/"))
    if source.address == EXAMPLE or is_shorthand or _is_allowlisted(source.address) or _is_public_url(source.address):
        return source
    raise InputError(REJECTION_MESSAGE)


def _is_allowlisted(address: str) -> bool:
    if ".." in unquote(address).split("/") or "\0" in address:
        return False
    entries = (str(Path(entry).resolve()) if entry.startswith("/") else entry for entry in settings.ALLOWED_SOURCES)
    return any(f"{address}/".startswith(f"{entry.rstrip('/')}/") for entry in (*entries, *settings.ALLOWED_SOURCES))


def _is_public_url(address: str) -> bool:
    url = urlsplit(address)
    host = HOST_PATTERN.fullmatch(url.netloc)
    if url.scheme != "https" or not host or host["name"].lower().endswith(PRIVATE_SUFFIXES):
        return False
    try:
        address_infos = socket.getaddrinfo(host["name"], 443, type=socket.SOCK_STREAM)
    except UnicodeError:
        return False
    except OSError:  # behind a proxy no public name resolves; without one, git reports the DNS failure
        return True
    return all(ipaddress.ip_address(entry[4][0]).is_global for entry in address_infos)
