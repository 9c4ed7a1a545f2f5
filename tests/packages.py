"""A private package index on loopback, with wheels that are made on the spot."""

import base64
import hashlib
import io
import zipfile

from servers import Server


def wheel(name, version):
    """Its module has the VERSION."""
    info, content = f"{name}-{version}.dist-info", io.BytesIO()
    files = {
        f"{name}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return content.getvalue()


class Index(Server):
    """The simple repository API, in HTML."""

    def __init__(self, password=None, **versions):
        super().__init__()
        self.password, self.simple = password, f"{self.url}/simple"
        self.wheels = {
            f"{name}-{version}-py3-none-any.whl": wheel(name, version)
            for name in versions
            for version in versions[name]
        }

    @property
    def with_password(self):
        return self.simple.replace("://", f"://gitlab-ci-token:{self.password}@")

    def answer(self, request):
        given = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if self.password and given.partition(":")[2] != self.password:
            return 401, b"", {"WWW-Authenticate": "Basic"}
        name, fresh = request.path.strip("/").rpartition("/")[2], {"Cache-Control": "no-store"}
        if name in self.wheels:
            return 200, self.wheels[name], {"Content-Type": "application/octet-stream", **fresh}
        links = [
            f'<a href="/files/{file}#sha256={hashlib.sha256(content).hexdigest()}">{file}</a>'
            for file, content in self.wheels.items()
            if file.startswith(f"{name}-")
        ]
        return 200 if links else 404, "".join(links).encode(), {"Content-Type": "text/html", **fresh}
