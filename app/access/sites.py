"""The names that the service answers to, the pages that may call it, and where keys are needed."""

from ipaddress import ip_address

from app.errors import Forbidden
from app.settings import Settings

Headers = dict[bytes, bytes]

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_SIGNS_OF_A_PROXY = frozenset(
    [b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"]
)


def _listed(setting: str) -> list[str]:
    return [name.strip().lower().rstrip("/") for name in setting.split(",") if name.strip()]


def _is_loopback(name: str) -> bool:
    try:
        return ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return name == "localhost"


class Sites:
    def __init__(self, settings: Settings) -> None:
        address, allowed = settings.host.lower(), _listed(settings.allowed_hosts)
        self.origins = _listed(settings.cors_origins)
        # Whoever reaches a proxy can claim `Host: localhost`, so one outside name closes them all.
        self.need_keys = "*" in self.origins or not all(map(_is_loopback, [address, *allowed]))
        # A container cannot know its names, and a page that borrows one still has no key.
        self._any_host = not allowed and not _is_loopback(address)
        self._hosts = {name.encode() for name in (*_LOOPBACK_NAMES, address, *allowed)}

    def needs_key(self, headers: Headers) -> bool:
        return self.need_keys or not _SIGNS_OF_A_PROXY.isdisjoint(headers)

    def check(self, headers: Headers) -> None:
        """Keeps out web pages, which can aim the user's browser at a loopback port."""
        host = headers.get(b"host", b"").lower()
        if not (self._any_host or host.rpartition(b":")[0] in self._hosts or host in self._hosts):
            raise Forbidden(
                "This service does not answer to that Host. Use localhost, "
                "or list the name in FITSERVE_ALLOWED_HOSTS."
            )
        if (b"origin" in headers or b"sec-fetch-site" in headers) and self._foreign(headers, host):
            raise Forbidden(
                "Pages of other sites may not call this service. Call it from a server, "
                "or list the page's origin in FITSERVE_CORS_ORIGINS."
            )

    def _foreign(self, headers: Headers, host: bytes) -> bool:
        # The browser's own word, which holds where a proxy has changed `Host`.
        if headers.get(b"sec-fetch-site") in (b"same-origin", b"none"):
            return False
        if (origin := headers.get(b"origin", b"").lower()) == b"":
            # Another site may link to the service, but not embed its answers.
            return headers.get(b"sec-fetch-dest") != b"document"
        listed = "*" in self.origins or origin.decode("latin-1") in self.origins
        return not listed and origin.partition(b"://")[2] != host
