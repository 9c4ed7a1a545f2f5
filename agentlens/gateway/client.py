"""AgentLens's own model calls: those of prompts, judges and simulated users. The broker carries each.

Most providers need only an address and a header. An SDK is an extra, for those that sign requests or have no chat API.
"""

import asyncio
import base64
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec

from agentlens.core.records import ModelCall
from agentlens.gateway.broker import Broker
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.dialects import for_claude, for_converse, for_replicate
from agentlens.gateway.http import Listener, Reply, Request
from agentlens.gateway.providers import BadModel, Model, resolve
from agentlens.gateway.signing import signed_for_bedrock
from agentlens.gateway.wire import MALFORMED

Message = Mapping[str, Any]
_Post = Callable[[dict[str, Any], CallLog], Awaitable[Reply]]

_ANTHROPIC_VERSION = "2026-10-21"
"""As in anthropic 2.25. It is part of a call's key, so another one would miss in every recorded cassette."""
_NO_KEY = "none"
_DIALECTS: dict[str, Callable[[Any], dict[str, Any]]] = {"anthropic": for_claude, "converse": for_converse}
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


class Models:
    def __init__(self, broker: Broker, env: Mapping[str, str]) -> None:
        self._broker, self._env = broker, env
        self._prepared: dict[str, tuple[Model, _Post]] = {}

    def prepare(self, reference: str) -> Model:
        """Raises BadModel."""
        if reference not in self._prepared:
            model = resolve(reference, self._env, self._broker.reuse.is_offline)
            connect = {
                "openai": self._plain,
                "anthropic": self._plain,
                "converse": self._converse,
                "replicate": self._replicate,
            }
            try:
                self._prepared[reference] = model, connect.get(model.api, self._claude_in_a_cloud)(model)
            except ImportError as error:
                raise BadModel(
                    f"`{reference}` needs {error.name}: install AgentLens with its `{model.provider}` extra."
                ) from None
        return self._prepared[reference][0]

    async def complete(
        self, reference: str, messages: Sequence[Message], params: Mapping[str, Any], log: CallLog
    ) -> ModelCall | None:
        """Takes messages as OpenAI's chat API does, images included, and sends only the parameters given.

        None if the call failed; the log then says why.
        """
        model, made = self.prepare(reference), len(log.calls)
        body = {"model": model.name, "messages": list(messages), **params}
        try:
            body = _DIALECTS.get(model.api.partition("-")[0], dict)(body)
        except MALFORMED as error:
            log.refusal = f"the messages are not in the form of a chat ({type(error).__name__}: {error})"
            return None
        try:
            await self._prepared[reference][1](body, log)
        except Exception as error:  # Finding credentials is all that can fail here.
            log.outage = f"{model.provider}: {type(error).__name__}: {error}"
        log.outage = log.outage or log.unreadable
        return log.calls[-1] if len(log.calls) > made else None

    async def embed(self, reference: str, texts: Sequence[str], log: CallLog) -> list[list[float]] | None:
        """A vector for each text. None if the call failed; the log then says why. Raises BadModel."""
        model, made = self.prepare(reference), len(log.calls)
        if model.api != "openai":
            raise BadModel(f"`{reference}` has no API for embeddings.")
        try:
            reply = await self._plain(model, "/embeddings")({"model": model.name, "input": list(texts)}, log)
            if len(log.calls) > made:
                rows = sorted(msgspec.json.decode(reply.body)["data"], key=lambda row: row.get("index", 0))
                return msgspec.convert([row["embedding"] for row in rows], list[list[float]])
        except Exception as error:
            log.outage = f"{model.provider}: {type(error).__name__}: {error}"
        return None

    def _plain(self, model: Model, ending: str = "/chat/completions") -> _Post:
        url, headers = urlsplit(model.url), self._headers(model)
        if url.username:
            login = unquote(f"{url.username}:{url.password or ''}")
            headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        path = url.path.rstrip("/") + ("/v1/messages" if model.api == "anthropic" else ending)
        address = url._replace(netloc=url.netloc.rpartition("@")[2], path=path).geturl()
        needs_token = model.provider == "vertex" and not (model.key or self._broker.reuse.is_offline)
        token = _google_token() if needs_token else None

        async def post(body: dict[str, Any], log: CallLog) -> Reply:
            renewed = {"authorization": f"Bearer {await token()}"} if token else {}
            request = Request("POST", address, headers | renewed, msgspec.json.encode(body))
            return await self._broker.exchange(request, log)

        return post

    def _headers(self, model: Model) -> dict[str, str]:
        """Those that the provider's own SDK would send."""
        headers = {"content-type": "application/json", "authorization": f"Bearer {model.key or _NO_KEY}"}
        if model.api == "anthropic":
            headers["anthropic-version"] = _ANTHROPIC_VERSION
        if model.provider == "openai":
            headers |= {name: self._env[each] for name, each in _OPENAI_HEADERS.items() if self._env.get(each)}
        custom = (line.partition(":") for line in self._env.get(f"{model.api.upper()}_CUSTOM_HEADERS", "").split("\n"))
        return headers | {name.strip().lower(): value.strip() for name, colon, value in custom if colon}

    def _converse(self, model: Model) -> _Post:
        env, url = self._env, f"{model.url.rstrip('/')}/model/{quote(model.name, safe='')}/converse"
        region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
        signs = not (model.key or self._broker.reuse.is_offline)
        if signs and not (region and env.get("AWS_ACCESS_KEY_ID") and env.get("AWS_SECRET_ACCESS_KEY")):
            raise BadModel(
                f"`bedrock:{model.name}` needs AWS_BEARER_TOKEN_BEDROCK, or else AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY and AWS_REGION."
            )

        def post(body: dict[str, Any], log: CallLog) -> Awaitable[Reply]:
            request = Request("POST", url, self._headers(model), msgspec.json.encode(body))
            return self._broker.exchange(signed_for_bedrock(request, env, region or "") if signs else request, log)

        return post

    def _claude_in_a_cloud(self, model: Model) -> _Post:
        import anthropic
        import httpx2

        env, offline, key = self._env, self._broker.reuse.is_offline, model.key
        key = key or (_NO_KEY if offline else None)
        # The SDK only addresses and signs. Its request comes back unsent, for the broker to carry.
        unsent = httpx2.MockTransport(lambda request: httpx2.Response(200, content=b"{}"))
        http = httpx2.AsyncClient(transport=unsent, trust_env=False)
        common: dict[str, Any] = {"base_url": model.url or None, "http_client": http, "max_retries": 0}
        client: Any
        if model.api == "anthropic-bedrock":
            names = {
                "aws_access_key": "ACCESS_KEY_ID",
                "aws_secret_key": "SECRET_ACCESS_KEY",
                "aws_session_token": "SESSION_TOKEN",
            }
            common |= {"api_key": key} if key else {option: env.get(f"AWS_{name}") for option, name in names.items()}
            region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or ("us-east-1" if offline else None)
            client = anthropic.AsyncAnthropicBedrock(aws_region=region, **common)
        else:
            project = env.get("GOOGLE_CLOUD_PROJECT") or env.get("ANTHROPIC_VERTEX_PROJECT_ID") or key
            region = env.get("GOOGLE_CLOUD_LOCATION") or env.get("CLOUD_ML_REGION") or "global"
            common |= {"project_id": project} if project and (offline or project != key) else {}
            client = anthropic.AsyncAnthropicVertex(region=region, access_token=key, **common)

        async def post(body: dict[str, Any], log: CallLog) -> Reply:
            signed = (await client.post("/v1/messages", body=body, cast_to=httpx2.Response)).request
            request = Request("POST", str(signed.url), dict(signed.headers), signed.content)
            return await self._broker.exchange(request, log)

        return post

    def _replicate(self, model: Model) -> _Post:
        """Replicate has no chat API, so a prediction is dressed as one, to be shared and recorded like the rest."""
        from replicate.client import Client
        from replicate.exceptions import ReplicateError

        client = Client(model.key or _NO_KEY, base_url=model.url)

        async def predict(request: Request, listener: Listener | None) -> Reply:
            try:
                params = for_replicate(request.data)
            except ValueError as error:
                return Reply.failure(400, str(error))
            started = time.perf_counter()
            try:
                prediction = await client.predictions.async_create(model=model.name, input=params, wait=True)
                await prediction.async_wait()
            except ReplicateError as error:
                return Reply.failure(error.status or 502, error.detail or str(error))
            if prediction.status != "succeeded":
                return Reply.failure(502, str(prediction.error))
            counts = {
                f"{ours}_tokens": (prediction.metrics or {}).get(f"{theirs}_token_count") for ours, theirs in _COUNTS
            }
            answer = {"choices": [{"message": {"content": "".join(prediction.output or ())}, "finish_reason": "stop"}]}
            body = {**answer, "usage": counts if any(counts.values()) else None}
            return Reply(200, msgspec.json.encode(body), seconds=time.perf_counter() - started)

        url = f"{model.url}/chat/completions"
        return lambda body, log: self._broker.exchange(
            Request("POST", url, {}, msgspec.json.encode(body)), log, send=predict
        )


_COUNTS = (("prompt", "input"), ("completion", "output"))


def _google_token() -> Callable[[], Awaitable[str]]:
    """From Application Default Credentials, renewed when it runs out."""
    import google.auth
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request as Transport

    try:
        credentials: Any = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])[0]
    except GoogleAuthError as error:
        raise BadModel(f"Vertex needs Google credentials, or GOOGLE_OAUTH_ACCESS_TOKEN: {error}") from None

    async def token() -> str:
        if not credentials.valid:
            await asyncio.to_thread(credentials.refresh, Transport())
        return str(credentials.token)

    return token
