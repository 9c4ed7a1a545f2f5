"""A loopback HTTP server around one function."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    raw_query: str
    headers: object
    body: bytes

    @property
    def query(self):
        return dict(parse_qsl(self.raw_query))

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    """Subclasses answer with (status, body) or (status, body, headers). A body is bytes, JSON data, or a generator."""

    def __init__(self, host="127.0.0.1"):
        outer = self
        self.requests = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def respond(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length") or 0))
                request = Request(self.command, url.path, url.query, self.headers, body)
                outer.requests.append(request)
                status, content, *more = outer.answer(request)
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", **(more[0] if more else {})}.items():
                    self.send_header(name, value)
                if hasattr(content, "__next__"):
                    self.send_header("Transfer-Encoding", "chunked")
                    self.end_headers()
                    for chunk in content:
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                    self.wfile.write(b"0\r\n\r\n")
                    return
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else content)

            do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond

            def log_message(self, *args):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 256

        self._server = Listener((host, 0), Handler)
        self.url = f"http://{host}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
