"""Parses a SOURCE: `owner/name`, a git URL, the URL of a git host's web page, a directory, or `example`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from django.conf import settings

from lean.errors import InputError

EXAMPLE = "example"
EXAMPLE_DIRECTORY = Path(__file__).resolve().parent.parent / "example"
MAX_LENGTH = 1000
SHORTHAND_PATTERN = re.compile(r"[A-Za-z0-9][\w-]*/[\w.-]*\w", re.ASCII)
SCP_PATTERN = re.compile(r"\w[\w.-]*@\w[\w.-]*:(?P<path>[^\s:]+)")
WEB_PAGE_PATTERN = re.compile(r"(?P<repository>/[^/]+/.+?)(?:/-)?/(?:tree|blob|commit)/(?P<tree>.+)")


@dataclass(frozen=True)
class Source:
    address: str
    """A git URL, a directory's absolute path, or `example`."""
    name: str
    """The display name. Tasks include it, so it contains no local path."""
    tree: str = ""
    """The URL path after `/tree/`: a revision, optionally followed by a subdirectory."""

    @property
    def directory(self) -> Path | None:
        if self.address == EXAMPLE:
            return EXAMPLE_DIRECTORY
        return Path(self.address) if self.address.startswith("/") else None

    @property
    def local(self) -> bool:
        return bool(self.directory) or self.address.startswith("file:")

    @property
    def text(self) -> str:
        """A string that `parse_source` parses to this value, in any working directory."""
        return f"{self.address}/tree/{self.tree}" if self.tree else self.address


def parse_source(text: str, *, directories: bool = True) -> Source:
    """With `directories=False`, as for web requests, `text` is never resolved as a relative path."""
    text = text.strip()
    if not text or len(text) > MAX_LENGTH or re.search(r"[\x00-\x1f]", text):
        raise InputError("Specify a repository: owner/name, a git URL or a directory.")
    if (directories or text.startswith("/")) and _is_directory(directory := Path(os.path.expanduser(text))):
        return Source(str(directory.resolve()), directory.resolve().name)
    if text == EXAMPLE:
        return Source(EXAMPLE, EXAMPLE)
    if SHORTHAND_PATTERN.fullmatch(text.rstrip("/").partition("/tree/")[0]):
        text = f"{settings.GIT_HOST}/{text}"
    elif re.match(r"(www\.)?(github\.com|gitlab\.com|codeberg\.org)/", text):
        text = f"https://{text}"
    if match := SCP_PATTERN.fullmatch(text):
        return Source(text, _get_repository_name(match["path"]))
    return _parse_url(text)


def _is_directory(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:  # ENAMETOOLONG, for a long URL
        return False


def _parse_url(text: str) -> Source:
    try:
        url = urlsplit(text)
    except ValueError as error:
        raise InputError(f"The source is not a valid URL: {error}.") from error
    if url.scheme not in ("https", "http", "ssh", "git", "file") or not url.path.strip("/"):
        raise InputError(f"{text} is not a directory, a git URL or owner/name.")
    if url.password or (url.username and url.scheme != "ssh"):
        raise InputError("The URL must not contain credentials, because it is stored; use git's credential helper.")
    path, tree = url.path.rstrip("/"), ""
    if match := WEB_PAGE_PATTERN.fullmatch(path):
        path, tree = match["repository"], unquote(match["tree"])
    host = url.netloc.lower().removeprefix("www.") if url.hostname == "www.github.com" else url.netloc
    if host == "github.com":
        path = path.removesuffix(".git")
    name = _get_repository_name(unquote(path))
    return Source(f"{url.scheme}://{host}{path}", name.rpartition("/")[2] if url.scheme == "file" else name, tree)


def _get_repository_name(path: str) -> str:
    return "/".join(path.strip("/").removesuffix(".git").strip("/").split("/")[-2:])
