"""A GitHub Enterprise Server on loopback, with the documented paging, permissions and size limits."""

import base64
import itertools
import os
import re
import subprocess
from urllib.parse import unquote

from servers import Server

APP, PERSONAL, FORK = "ghs_app-token-of-the-job", "ghp_personal-token", "ghs_read-only-token"
BOT = "github-actions[bot]"
REFUSED = 403, {"message": "Resource not accessible by integration"}
NOT_FOUND = 404, {"message": "Not Found"}


class GitHub(Server):
    def __init__(self, git_folder=None):
        super().__init__()
        self.api = f"{self.url}/api/v3"
        self.repositories = {"shop": git_folder}
        self.readers = {"shop": (APP, FORK, PERSONAL)}  # The job's token reads no other private repository.
        self.source = "acme/shop"  # Of the pull request's branch.
        self.comments, self.check_runs, self.head = [], [], None
        self.mishaps = []  # (method, response, whether the request takes effect all the same)
        self._ids = itertools.count(1)

    def add_comment(self, login, body):
        self.comments.append({"id": next(self._ids), "user": login and {"login": login}, "body": body})
        return self.comments[-1]

    def answer(self, request):
        if not request.path.startswith("/api/"):
            return self._git(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in (APP, PERSONAL, FORK):
            return 401, {"message": "Bad credentials"}
        if request.path == "/api/graphql":
            return 200, {"data": {"viewer": {"login": BOT}}}
        if self.mishaps and self.mishaps[0][0] == request.method:
            _, response, takes_effect = self.mishaps.pop(0)
            if takes_effect:
                self._rest(request, token)
            return response
        return self._rest(request, token)

    def _rest(self, request, token):
        if request.path == "/api/v3/user":
            return (200, {"login": "maintainer"}) if token == PERSONAL else REFUSED
        if request.method != "GET" and token == FORK:
            return REFUSED
        route = f"{request.method} {request.path.removeprefix('/api/v3/repos/acme/shop/')}"
        if route == "GET pulls/7":
            head = {"sha": self.head, "ref": "work", "repo": self.source and {"full_name": self.source}}
            return 200, {"number": 7, "head": head, "base": {"ref": "main"}}
        if route.startswith("GET contents/") and self.repositories["shop"]:
            name = f"{request.query['ref']}:{unquote(route.removeprefix('GET contents/'))}"
            shown = subprocess.run(["git", "show", name], cwd=self.repositories["shop"], capture_output=True)
            file = {"type": "file", "encoding": "base64", "content": base64.encodebytes(shown.stdout).decode()}
            return NOT_FOUND if shown.returncode else (200, file)
        if route == "GET issues/7/comments":
            size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
            link = f'<{self.url}{request.path}?per_page={size}&page={page + 1}>; rel="next"'
            return (
                200,
                self.comments[(page - 1) * size :][:size],
                {"Link": link} if page * size < len(self.comments) else {},
            )
        if "comments" in route and request.body and len(request.json["body"]) > 65_536:
            return 422, {"message": "Body is too long (maximum is 65536 characters)"}
        if route == "POST issues/7/comments":
            return 201, self.add_comment("maintainer" if token == PERSONAL else BOT, request.json["body"])
        for comment in self.comments:
            if route == f"PATCH issues/comments/{comment['id']}":
                comment["body"] = request.json["body"]
                return 200, comment
            if route == f"DELETE issues/comments/{comment['id']}":
                self.comments.remove(comment)
                return 204, b""
        return self._checks(request, route, token) if "check-runs" in route else NOT_FOUND

    def _checks(self, request, route, token):
        if re.fullmatch(r"GET commits/\w+/check-runs", route):
            return 200, {"check_runs": self.check_runs}
        output = request.json["output"] if request.body else {}
        if output and token != APP:
            return REFUSED
        if len(output.get("annotations", [])) > 50 or len(output.get("summary", "").encode()) > 65_535:
            return 422, {"message": "Validation Failed"}
        if route == "POST check-runs":
            self.check_runs.append({**request.json, "id": len(self.check_runs), "annotations": []})
        run = self.check_runs[-1 if request.method == "POST" else int(route.rpartition("/")[2])]
        run["annotations"] += output.get("annotations", [])
        run["output"]["annotations_count"] = len(run["annotations"])
        return 200, run

    def _git(self, request):
        """Private repositories, over git's smart HTTP and the batch API of Git LFS."""
        name, path = re.fullmatch(r"/acme/(\w+)(?:\.git)?(/.*)", request.path).groups()
        folder, tokens = self.repositories[name], self.readers.get(name, [PERSONAL])
        if signed := re.fullmatch(r"/signed/((..)(..).*)", path):
            return 200, (folder / ".git/lfs/objects" / signed[2] / signed[3] / signed[1]).read_bytes()
        allowed = [[f"Basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"] for token in tokens]
        if request.headers.get_all("Authorization") not in allowed:
            return 401, {}
        if path == "/info/lfs/objects/batch":
            objects = [
                each
                | {"authenticated": True, "actions": {"download": {"href": f"{self.url}/acme/{name}/signed/{oid}"}}}
                for each in request.json["objects"]
                for oid in [each["oid"]]
            ]
            return 200, {"objects": objects}, {"Content-Type": "application/vnd.git-lfs+json"}
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "REQUEST_METHOD": request.method,
            "QUERY_STRING": request.raw_query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        reply = subprocess.run(["git", "http-backend"], input=request.body, env=env, capture_output=True).stdout
        head, _, body = reply.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), body, headers
