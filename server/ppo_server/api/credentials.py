"""What grants access: the token, the page's session key, sign-in codes and the read-only link.

None of them is ever a cookie, because browsers send a host's cookies to all of its ports.
"""

import asyncio
import hmac
import secrets
from dataclasses import dataclass, field
from typing import Protocol

from cachetools import TTLCache

CODE_LIFETIME_SECONDS = 300
MAX_UNUSED_CODES = 1000


class LinkSeedStore(Protocol):
    """Keeps the read-only link's random seed across restarts. It is empty if there is no link."""

    def read_link_seed(self) -> str: ...

    def write_link_seed(self, seed: str) -> None: ...


@dataclass(frozen=True)
class ReadOnlyGrant:
    key: str
    revoked: asyncio.Event = field(default_factory=asyncio.Event)


class Credentials:
    def __init__(self, token: str, seed_store: LinkSeedStore) -> None:
        self._token = token
        self._seed_store = seed_store
        self.read_only_grant = self._derive_grant(seed_store.read_link_seed())
        self.session_key = self._derive_key("session")
        """What the page stores in place of the token. It is valid until the token changes."""
        self._codes: TTLCache[str, bool] = TTLCache(MAX_UNUSED_CODES, CODE_LIFETIME_SECONDS)

    def grants_access(self, credential: str) -> bool:
        return any(
            hmac.compare_digest(credential.encode(), expected.encode())
            for expected in (self._token, self.session_key)
        )

    def find_read_only_grant(self, credential: str) -> ReadOnlyGrant | None:
        grant = self.read_only_grant
        is_match = grant and hmac.compare_digest(credential.encode(), grant.key.encode())
        return grant if is_match else None

    def list_secrets(self) -> list[str]:
        grant = self.read_only_grant
        return [self._token, self.session_key, *([grant.key] if grant else [])]

    def create_read_only_grant(self) -> None:
        """Does nothing if there is one."""
        if self.read_only_grant is None:
            seed = secrets.token_hex(16)
            self._seed_store.write_link_seed(seed)
            self.read_only_grant = self._derive_grant(seed)

    def revoke_read_only_grant(self) -> None:
        """The key is invalid from now on, even if storing that fact raises."""
        if self.read_only_grant:
            self.read_only_grant.revoked.set()
        self.read_only_grant = None
        self._seed_store.write_link_seed("")

    def _derive_grant(self, seed: str) -> ReadOnlyGrant | None:
        return ReadOnlyGrant(self._derive_key(f"read-only {seed}")[:32]) if seed else None

    def _derive_key(self, purpose: str) -> str:
        """A new token invalidates every key."""
        return hmac.new(self._token.encode(), purpose.encode(), "sha256").hexdigest()

    def create_code(self) -> str:
        code = secrets.token_urlsafe(24)
        self._codes[code] = True
        return code

    def redeem_code(self, code: str) -> bool:
        """Returns whether `code` was valid. It is invalid afterwards."""
        return self._codes.pop(code, False)
