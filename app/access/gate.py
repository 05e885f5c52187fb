"""What every request passes before any of its body is read."""

from collections import Counter
from time import monotonic

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.access import keys
from app.access.rules import OPEN, Rule, Rules
from app.access.sites import Headers, Sites
from app.errors import Forbidden, Overloaded, Unauthorized
from app.storage.schema import jobs
from app.web.caller import OWNER, Caller, caller
from app.web.problems import problem_response
from app.web.turns import OncePerTurn

_PREFIX = keys.PREFIX.encode()
_NOBODY = Caller("", "", frozenset(), frozenset())
_HEADERS_FOR_PAGES = ("Location", "Retry-After", "Content-Disposition", "X-Request-ID")


def guarded(app: ASGIApp, api: FastAPI) -> ASGIApp:
    """`app` serves the routes of `api`."""
    sites = Sites(api.state.settings)
    gate = _Gate(app, api, sites)
    if not sites.origins:
        return gate
    return CORSMiddleware(gate, sites.origins, ["*"], ["*"], expose_headers=_HEADERS_FOR_PAGES)


class _Rate:
    """Counts each caller's requests, afresh every second."""

    def __init__(self, most: int) -> None:
        self._most, self._ends = most, 0.0
        self._counts: Counter[str] = Counter()

    def count(self, key_id: str) -> None:
        if (now := monotonic()) >= self._ends:
            self._ends = now + 1
            self._counts.clear()
        count = self._counts[key_id] = self._counts[key_id] + 1
        if count > self._most:
            raise Overloaded(
                f"The limit is {self._most:,} requests a second. Send more rows in each, "
                "or raise FITSERVE_MAX_REQUESTS_PER_SECOND."
            )


class _Gate:
    def __init__(self, app: ASGIApp, api: FastAPI, sites: Sites) -> None:
        self._app, self._state, self._sites = app, api.state, sites
        self._rules = Rules(api)
        self._rate = _Rate(api.state.settings.max_requests_per_second)
        # Never kept for longer, so that a revoked key fails at once on every worker.
        self._holders = OncePerTurn[bytes, Caller](lambda key: keys.holder(api.state.store, key))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        rule, key = self._rules.find(scope["method"], scope["path"]), _key_in(headers)
        try:
            who = _NOBODY if rule and rule.scopes == OPEN else self._identify(key, headers)
            self._sites.check(headers)
            if who is not _NOBODY:
                self._rate.count(who.key_id)
                if "admin" not in who.scopes:
                    await self._permit(who, rule, scope["path"])
        except Exception as error:
            response = await problem_response(Request(scope), error)
            return await response(scope, receive, send)
        caller.set(who)
        if key and scope["path"].endswith("/events"):
            send = self._until_revoked(key, send)
        return await self._app(scope, receive, send)

    def _identify(self, key: bytes | None, headers: Headers) -> Caller:
        if key:
            return self._holders[key]
        if self._sites.needs_key(headers):
            raise Unauthorized(
                f"This needs a key, sent as `Authorization: Bearer {keys.PREFIX}…`. Ask an admin "
                "for one, or run `fitserve keys recover` where the service runs."
            )
        return OWNER

    async def _permit(self, who: Caller, rule: Rule | None, path: str) -> None:
        if rule is None:
            # Nothing passes without a rule, so the router's refusal is given here.
            allowed = ", ".join(sorted(self._rules.methods_of(path)))
            raise HTTPException(405, headers={"Allow": allowed}) if allowed else HTTPException(404)
        who.require_scope(rule.scopes)
        if rule.model is not None:
            who.require_model(rule.model)
        if rule.job_id is not None and who.models is not None:
            await run_in_threadpool(self._require_job, who, rule.job_id)

    def _require_job(self, who: Caller, job_id: str) -> None:
        with self._state.store.database.read() as connection:
            query = select(jobs.c.submitter, jobs.c.request).where(jobs.c.id == job_id)
            job = connection.execute(query).first()
        if job and not who.sees_job(*job):
            raise Forbidden("A key for named models opens only its own jobs. Use another key.")

    def _until_revoked(self, key: bytes, send: Send) -> Send:
        """A stream of events would otherwise outlive its key."""

        async def sending(message: Message) -> None:
            if message.get("more_body"):
                try:
                    self._holders[key]
                except Unauthorized as error:
                    await send({"type": "http.response.body"})
                    raise ClientDisconnect from error
            await send(message)

        return sending


def _key_in(headers: Headers) -> bytes | None:
    """Credentials that are not fitserve's, such as a proxy's, count as none."""
    if given := headers.get(b"authorization"):
        scheme, _, key = given.partition(b" ")
        if scheme.lower() == b"bearer" and (key := key.strip()).startswith(_PREFIX):
            return key
    return None
