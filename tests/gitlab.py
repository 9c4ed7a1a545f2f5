"""A loopback GitLab, with one merge request."""

from servers import Server

MARKER = "<!-- agentlens-report -->"


class GitLab(Server):
    def __init__(self):
        super().__init__()
        self.notes = [{"id": number, "author": {"id": 2}, "body": MARKER} for number in range(120)]

    def answer(self, request):
        assert request.headers["Authorization"] == "Bearer secret"
        route = f"{request.method} {request.path.removeprefix('/api/v4/projects/acme%2Fshop/merge_requests/7')}"
        if route == "GET /notes":
            page = int(request.query["page"])
            return 200, self.notes[(page - 1) * 100 :][:100], {"X-Next-Page": "2" if page == 1 else ""}
        if route == "POST /notes":
            self.notes.append({"id": len(self.notes), "author": {"id": 1}, **request.json})
        elif route.startswith("PUT /notes/"):
            self.notes[int(route.rpartition("/")[2])] |= request.json
        return 200, {"id": 1} if route == "GET /api/v4/user" else self.notes[-1]
