"""Fingerprints that tie a report to its data.

A plain hash would let anyone who knows all of a table but one cell try each value of that cell.
So the hash is keyed with a secret that stays with the user, and goes into no report.
"""

import hashlib
import hmac
import os
import secrets
from contextlib import suppress
from functools import cache
from pathlib import Path

import click
from filelock import FileLock

from tabaudit.data.writing import whole_or_nothing
from tabaudit.errors import AuditError

KEY_NAME_DIGITS, DIGITS = 8, 32
SHORTEST_KEY = 16


def fingerprint(digest: str) -> str:
    """Of whatever has this plain hash. It starts with the name of the key."""
    return f"{_keyed('name of the key')[:KEY_NAME_DIGITS]}-{_keyed(digest)[:DIGITS]}"


def matches(recorded: str, digest: str) -> bool | None:
    """None if it was made with another key, so that there is no telling."""
    own = fingerprint(digest)
    return own == recorded if own[:KEY_NAME_DIGITS] == recorded[:KEY_NAME_DIGITS] else None


def key_for(purpose: str) -> bytes:
    """32 secret bytes, which no fingerprint gives away."""
    return bytes.fromhex(_keyed(f"key for {purpose}"))


def _keyed(text: str) -> str:
    key = os.environ.get("TABAUDIT_KEY") or _stored_key(Path(click.get_app_dir("tabaudit")) / "key")
    if len(key) < SHORTEST_KEY:
        raise AuditError(
            f"The key for fingerprints could be guessed. Set TABAUDIT_KEY to {SHORTEST_KEY} or "
            "more random characters."
        )
    return hmac.new(key.encode(), text.encode(), hashlib.sha256).hexdigest()


@cache
def _stored_key(path: Path) -> str:
    """Where the folder can't be written, the key lasts for this process."""
    key = secrets.token_hex(32)
    with suppress(OSError):
        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Two first runs would each write their own.
            with FileLock(path.with_suffix(".lock")):
                if not path.is_file():
                    with whole_or_nothing(path) as draft:
                        draft.write_text(key, encoding="ascii")
        return path.read_text(encoding="ascii").strip()
    return key
