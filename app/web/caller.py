"""Who sent the request that is being served, for the checks that its path alone cannot settle."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from app.errors import Forbidden, quoted


class Caller(NamedTuple):
    key_id: str
    name: str
    scopes: frozenset[str]
    models: frozenset[str] | None  # None for all

    def require_scope(self, accepted: tuple[str, ...]) -> None:
        if "admin" not in self.scopes and self.scopes.isdisjoint(accepted):
            wanted = " or ".join(f'"{scope}"' for scope in accepted)
            raise Forbidden(f"This needs a key with the scope {wanted}. Ask an admin for one.")

    def sees_model(self, reference: str) -> bool:
        return self.models is None or reference.partition("@")[0] in self.models

    def require_model(self, reference: str) -> None:
        if not self.sees_model(reference):
            raise Forbidden(
                f"This key is only for {quoted(sorted(self.models or ()))}. "
                f"Ask an admin for one that covers {quoted([reference])}."
            )

    def sees_job(self, submitter: str | None, request: Mapping[str, Any]) -> bool:
        """A job tells of its models, and of the data of whoever submitted it."""
        named = request.get("stages") or [request.get("model", "")]
        return self.models is None or (submitter == self.name and all(map(self.sees_model, named)))

    def sees_dataset(self, name: str) -> bool:
        return name == self.dataset_name(name)

    def dataset_name(self, name: str) -> str:
        """A key for some models has dataset names of its own: it can read or replace no others."""
        self.require_scope(("train",))
        prefix = "" if self.models is None else f"{self.name}:"
        return prefix + name.removeprefix(prefix)

    def job_request(self, request: dict[str, Any]) -> dict[str, Any]:
        """Settles now what the job will store, since its worker knows no caller."""
        if "model" in request:
            self.require_model(request["model"])
        if "output" in request:
            return request | {"output": self.dataset_name(request["output"])}
        return request


# The service's own work, and whoever calls it on loopback where no key is needed.
OWNER = Caller("", "", frozenset({"admin"}), None)
caller = ContextVar("caller", default=OWNER)
