"""AgentLens's own model calls. The official SDKs address and sign each request, and the broker carries it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import httpx2
import msgspec

from agentlens.core.records import ModelCall
from agentlens.gateway.broker import Broker
from agentlens.gateway.call_log import CallLog
from agentlens.gateway.http import Listener, Reply, Request
from agentlens.gateway.providers import BadModel, Model, resolve

Message = Mapping[str, Any]
_Post = Callable[[dict[str, Any]], Awaitable[object]]

DEFAULT_MAX_TOKENS = 4096
"""For Anthropic only, which demands one."""
_NO_KEY = "none"

_log: ContextVar[CallLog] = ContextVar("log")


class _ToBroker(httpx2.AsyncBaseTransport):
    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        ours = Request(request.method, str(request.url), dict(request.headers), await request.aread())
        await self._broker.exchange(ours, _log.get())
        return httpx2.Response(200, content=b"{}")  # The log has the outcome, so the SDK need not parse it.


class Models:
    def __init__(self, broker: Broker, env: Mapping[str, str]) -> None:
        self._broker, self._env = broker, env
        self._http = httpx2.AsyncClient(transport=_ToBroker(broker), trust_env=False)
        self._posts: dict[str, tuple[Model, _Post]] = {}

    def prepare(self, reference: str) -> tuple[Model, _Post]:
        """Raises BadModel."""
        if reference not in self._posts:
            model = resolve(reference, self._env, self._broker.reuse.is_offline)
            try:
                self._posts[reference] = model, self._connect(model)
            except ImportError as error:
                raise BadModel(
                    f"`{reference}` needs {error.name}: install AgentLens with its `{model.provider}` extra."
                ) from None
        return self._posts[reference]

    async def complete(
        self, reference: str, messages: Sequence[Message], params: Mapping[str, Any], log: CallLog
    ) -> ModelCall | None:
        """Sends only the parameters given. None if the call failed; the log then says why."""
        model, post = self.prepare(reference)
        made = len(log.calls)
        _log.set(log)
        try:
            await post({"model": model.name, "messages": list(messages), **params})
        except Exception as error:  # Finding credentials is all that an SDK can fail at here.
            log.outage = f"{model.provider}: {type(error).__name__}: {error}"
        return log.calls[-1] if len(log.calls) > made else None

    def _connect(self, model: Model) -> _Post:
        if model.sdk == "replicate":
            return self._replicate(model)
        if model.sdk != "openai":
            return self._anthropic(model)
        from openai import AsyncOpenAI

        key = model.key or (
            _google_token() if model.provider == "vertex" and not self._broker.reuse.is_offline else None
        )
        client = AsyncOpenAI(api_key=key or _NO_KEY, base_url=model.url, http_client=self._http, max_retries=0)
        if (
            model.provider != "openai"
        ):  # The SDK takes these from the environment, and they are OpenAI's business alone.
            client.organization = client.project = None
        options: Any = {"security": {"bearer_auth": True}}
        addressed: httpx2.Request | None = None

        async def post(body: dict[str, Any]) -> None:
            nonlocal addressed
            # With a fixed key, the SDK would write the same address and headers each time, at a quarter of our cost.
            if addressed and not callable(key):
                again = Request("POST", str(addressed.url), dict(addressed.headers), msgspec.json.encode(body))
                await self._broker.exchange(again, _log.get())
            else:
                addressed = (
                    await client.post("/chat/completions", body=body, cast_to=httpx2.Response, options=options)
                ).request

        return post

    def _anthropic(self, model: Model) -> _Post:
        import anthropic

        env, offline = self._env, self._broker.reuse.is_offline
        common: dict[str, Any] = {"base_url": model.url or None, "http_client": self._http, "max_retries": 0}
        key = model.key or (_NO_KEY if offline else None)
        client: Any
        if model.sdk == "anthropic-bedrock":
            names = {
                "aws_access_key": "ACCESS_KEY_ID",
                "aws_secret_key": "SECRET_ACCESS_KEY",
                "aws_session_token": "SESSION_TOKEN",
            }
            common |= {"api_key": key} if key else {option: env.get(f"AWS_{name}") for option, name in names.items()}
            region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or ("us-east-1" if offline else None)
            client = anthropic.AsyncAnthropicBedrock(aws_region=region, **common)
        elif model.sdk == "anthropic-vertex":
            project = env.get("GOOGLE_CLOUD_PROJECT") or env.get("ANTHROPIC_VERTEX_PROJECT_ID") or key
            region = env.get("GOOGLE_CLOUD_LOCATION") or env.get("CLOUD_ML_REGION") or "global"
            common |= {"project_id": project} if project and (offline or project != key) else {}
            client = anthropic.AsyncAnthropicVertex(region=region, access_token=key, **common)
        else:
            client = anthropic.AsyncAnthropic(api_key=key or _NO_KEY, **common)

        def post(body: dict[str, Any]) -> Awaitable[object]:
            system = [message["content"] for message in body["messages"] if message["role"] == "system"]
            body["messages"] = [message for message in body["messages"] if message["role"] != "system"]
            body |= {"system": "\n\n".join(system)} if system else {}
            sent: Awaitable[object] = client.post(
                "/v1/messages", body={"max_tokens": DEFAULT_MAX_TOKENS, **body}, cast_to=httpx2.Response
            )
            return sent

        return post

    def _replicate(self, model: Model) -> _Post:
        """Replicate has no chat API, so a prediction is dressed as one, to be shared and recorded like the rest."""
        from replicate.client import Client
        from replicate.exceptions import ReplicateError

        client = Client(model.key or _NO_KEY, base_url=model.url)

        async def predict(request: Request, listener: Listener | None) -> Reply:
            params = {name: value for name, value in request.data.items() if name not in ("model", "messages")}
            for name, is_system in (("system_prompt", True), ("prompt", False)):
                texts = [m["content"] for m in request.data["messages"] if (m["role"] == "system") == is_system]
                params |= {name: "\n\n".join(texts)} if texts else {}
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
        return lambda body: self._broker.exchange(
            Request("POST", url, {}, msgspec.json.encode(body)), _log.get(), send=predict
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
