"""AWS's Signature Version 4. A signed request passes as it is; one that must be changed is signed again."""

import hashlib
import hmac
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote

from agentlens.gateway.http import SIGNATURE, Request

_AUTHORIZATION = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/aws4_request,\s*SignedHeaders=([^,]+)")
NEEDS_KEYS = (
    "the agent signs its calls with AWS keys that AgentLens was not given. Put them in AWS_ACCESS_KEY_ID and "
    "AWS_SECRET_ACCESS_KEY, or use AWS_BEARER_TOKEN_BEDROCK"
)


def signed_again(request: Request, env: Mapping[str, str]) -> Request | None:
    """For the same account, region and headers. None unless `env` holds that account's keys."""
    former = _AUTHORIZATION.search(request.headers["authorization"])
    if not (former and former[1] == env.get("AWS_ACCESS_KEY_ID") and env.get("AWS_SECRET_ACCESS_KEY")):
        return None
    return _signed(request, env, former[2], former[3], set(former[4].split(";")))


def signed_for_bedrock(request: Request, env: Mapping[str, str], region: str) -> Request:
    token = {"x-amz-security-token": env["AWS_SESSION_TOKEN"]} if env.get("AWS_SESSION_TOKEN") else {}
    return _signed(replace(request, headers=request.headers | token), env, region, "bedrock", set(token))


def _signed(request: Request, env: Mapping[str, str], region: str, service: str, names: set[str]) -> Request:
    now, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(request.body).hexdigest()
    host = request.parts.netloc.removesuffix(":443" if request.parts.scheme == "https" else ":80")
    headers = request.headers | {"host": host, "x-amz-date": now, "content-length": str(len(request.body))}
    if "x-amz-content-sha256" in headers:
        headers["x-amz-content-sha256"] = digest
    covered = sorted((names | {"host", "x-amz-date"}) & headers.keys())
    query = sorted(pair.partition("=")[::2] for pair in request.parts.query.split("&") if pair)
    canonical = (
        request.method,
        quote(request.parts.path, safe="/~"),
        "&".join(map("=".join, query)),
        "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in covered),
        ";".join(covered),
        digest,
    )
    scope = f"{now[:8]}/{region}/{service}/aws4_request"
    text = "\n".join((SIGNATURE, now, scope, hashlib.sha256("\n".join(canonical).encode()).hexdigest()))
    key = f"AWS4{env['AWS_SECRET_ACCESS_KEY']}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    credential = f"Credential={env['AWS_ACCESS_KEY_ID']}/{scope}"
    headers["authorization"] = f"{SIGNATURE} {credential}, SignedHeaders={';'.join(covered)}, Signature={key.hex()}"
    return replace(request, headers=headers)
