"""Which sources the web may name. Nothing is fetched, and no name is really looked up."""

import socket

import pytest

from lean.errors import InputError
from runs.sources.policy import REJECTION_MESSAGE, parse_web_source

DNS_RECORDS = {"github.com": "140.82.112.3", "git.example.org": "140.82.112.4", "intranet.example.org": "10.0.0.7"}


@pytest.fixture(autouse=True)
def fake_dns(monkeypatch):
    getaddrinfo = socket.getaddrinfo

    def resolve_numeric(host, port, **options):
        return getaddrinfo(DNS_RECORDS.get(host, host), port, flags=socket.AI_NUMERICHOST, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_numeric)


@pytest.mark.parametrize(
    "text",
    ["example", " owner/name ", "owner/name/tree/main", "github.com/a/b.git", "https://git.example.org:8443/a/b"],
)
def test_public_sources_are_accepted(text):
    assert not parse_web_source(text).address.startswith("/")


@pytest.mark.parametrize(
    "text",
    [
        *(f"https://{host}/a/b" for host in ("localhost", "git.localhost", "127.0.0.1", "127.1", "0x7f.1", "[::1]")),
        *(f"https://{host}/a/b" for host in ("2130706433", "%31%32%37.0.0.1", "192.168.1.2", "intranet.example.org")),
        *(f"{scheme}://github.com/a/b" for scheme in ("http", "ssh", "git")),
        "git@github.com:a/b.git",
        "file:///srv/repository",
        "http://127.0.0.1:9/a/../b",
    ],
)
def test_other_sources_are_rejected(text):
    with pytest.raises(InputError, match="THEOREMSMITH_ALLOWED_SOURCES"):
        parse_web_source(text)


def test_the_error_does_not_reveal_whether_a_directory_exists(tmp_path):
    for directory in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError) as raised:
            parse_web_source(str(directory))
        assert str(raised.value) == REJECTION_MESSAGE


def test_allowed_sources_permits_only_the_listed_prefixes(settings, tmp_path):
    for name in ("open/proofs", "opener", "secret"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "open/link").symlink_to(tmp_path / "secret")
    settings.ALLOWED_SOURCES = [str(tmp_path / "open"), "ssh://git@forge/team", "git@forge:team/"]
    assert parse_web_source(f"{tmp_path}/open/proofs").directory == tmp_path / "open/proofs"
    assert (
        parse_web_source("ssh://git@forge/team/a.git").name == parse_web_source("git@forge:team/a.git").name == "team/a"
    )
    directories = (f"{tmp_path}/{name}" for name in ("opener", "open/../secret", "open/link"))
    for text in (*directories, "ssh://git@forge/teammate/a", "ssh://git@forge/team/%2e%2e/a"):
        with pytest.raises(InputError, match="ALLOWED_SOURCES"):
            parse_web_source(text)
