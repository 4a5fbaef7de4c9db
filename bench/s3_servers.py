# SPDX-License-Identifier: BSD-3-Clause
"""Private S3 servers on 127.0.0.1, and a client that shares no code with Redoubt's."""

import base64
import contextlib
import dataclasses
import datetime
import hashlib
import hmac
import http.client
import os
import pathlib
import secrets
import subprocess
import time
import urllib.parse
import xml.etree.ElementTree as ElementTree
from collections.abc import Iterator, Mapping

import ceph_cluster
import harness

REGION = "us-east-1"
PATIENCE_SECONDS = 240

RADOSGW_CONFIGURATION = """
[client]
osd pool default pg num = 1
osd pool default pgp num = 1
rgw frontends = beast endpoint=127.0.0.1:{port}
rgw zonegroup root pool = {pool}
rgw zone root pool = {pool}
rgw realm root pool = {pool}
rgw period root pool = {pool}
rgw thread pool size = 32
rgw override bucket index max shards = 1
rgw num control oids = 1
rgw gc max objs = 1
rgw lc max objs = 1
rgw reshard num logs = 1
rgw data log num shards = 1
rgw dynamic resharding = false
rgw enable lc threads = false
rgw enable quota threads = false
rgw run sync thread = false
rgw relaxed s3 bucket names = true
rgw data = {home}
"""


@dataclasses.dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


@dataclasses.dataclass
class Version:
    key: str
    id: str
    size: int
    is_marker: bool


def stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def lock_headers(until: float) -> dict[str, str]:
    return {"x-amz-object-lock-mode": "COMPLIANCE",
            "x-amz-object-lock-retain-until-date": stamp(until)}


@dataclasses.dataclass
class Client:
    port: int
    key_id: str
    secret: str

    def environment(self) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}", "AWS_REGION": REGION,
                "AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret}

    def _sign(self, method: str, path: str, query: str, headers: dict[str, str]) -> str:
        names, day = sorted(headers), headers["x-amz-date"][:8]
        request = "\n".join([method, path, query, *(f"{name}:{headers[name]}" for name in names),
                             "", ";".join(names), headers["x-amz-content-sha256"]])
        scope = [day, REGION, "s3", "aws4_request"]
        key = f"AWS4{self.secret}".encode()
        for part in *scope, "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope),
                                       hashlib.sha256(request.encode()).hexdigest()]):
            key = hmac.digest(key, part.encode(), "sha256")
        return (f"AWS4-HMAC-SHA256 Credential={self.key_id}/{'/'.join(scope)}, "
                f"SignedHeaders={';'.join(names)}, Signature={key.hex()}")

    def ask(self, method: str, path: str, query: Mapping[str, str] | None = None, body: bytes = b"",
            headers: Mapping[str, str] | None = None) -> Answer:
        """`path` is BUCKET or BUCKET/KEY, and the names of `headers` are in lower case."""
        path = urllib.parse.quote(f"/{path}")
        words = urllib.parse.urlencode(sorted((query or {}).items()), quote_via=urllib.parse.quote)
        sent = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": "UNSIGNED-PAYLOAD",
                "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), **(headers or {})}
        if method == "PUT":
            sent["content-md5"] = base64.b64encode(hashlib.md5(body).digest()).decode()
        sent["authorization"] = self._sign(method, path, words, sent)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        with contextlib.closing(connection):
            connection.request(method, f"{path}?{words}" if words else path, body, sent)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def do(self, method: str, path: str, query: Mapping[str, str] | None = None, body: bytes = b"",
           headers: Mapping[str, str] | None = None) -> Answer:
        answer = self.ask(method, path, query, body, headers)
        if answer.status >= 300:
            raise RuntimeError(f"{method} {path}: {answer.status} {answer.body!r}")
        return answer

    def make_bucket(self, name: str, locks: bool = True) -> None:
        self.do("PUT", name, headers={"x-amz-bucket-object-lock-enabled": "true"} if locks else {})

    def versions(self, bucket: str, prefix: str = "") -> list[Version]:
        """By key, and within a key newest first."""
        found, query = [], {"versions": "", "prefix": prefix}
        while True:
            page = ElementTree.fromstring(self.do("GET", bucket, query).body)
            found += [Version(entry.findtext("{*}Key", ""), entry.findtext("{*}VersionId", ""),
                              int(entry.findtext("{*}Size", "0")), entry.tag.endswith("Marker"))
                      for entry in page if entry.find("{*}Key") is not None]
            if page.findtext("{*}IsTruncated") != "true":
                return found
            query |= {"key-marker": page.findtext("{*}NextKeyMarker", ""),
                      "version-id-marker": page.findtext("{*}NextVersionIdMarker", "")}

    def read(self, bucket: str, version: Version) -> bytes:
        return self.do("GET", f"{bucket}/{version.key}", {"versionId": version.id}).body

    def locked_until(self, bucket: str, version: Version) -> float:
        answer = self.do("HEAD", f"{bucket}/{version.key}", {"versionId": version.id})
        date = answer.headers.get("x-amz-object-lock-retain-until-date")
        return datetime.datetime.fromisoformat(date).timestamp() if date else 0

    def delete(self, bucket: str, version: Version) -> bool:
        return self.ask("DELETE", f"{bucket}/{version.key}", {"versionId": version.id}).status < 300


@dataclasses.dataclass
class Service:
    admin: Client
    stranger: Client | None = None  # has no rights but those that a bucket's policy gives it


def _new_client(port: int) -> Client:
    return Client(port, secrets.token_hex(8).upper(), secrets.token_hex(20))


@contextlib.contextmanager
def _answering(words: list[str], client: Client, log: pathlib.Path,
               environment: Mapping[str, str]) -> Iterator[None]:
    with log.open("wb") as output:
        server = subprocess.Popen(words, stdout=output, stderr=output, env=environment,
                                  preexec_fn=ceph_cluster.end_with_parent)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with contextlib.suppress(OSError):
                if client.ask("GET", "").status == 200:
                    break
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{words[0]} did not start: {log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield
    finally:
        server.kill()
        server.wait()


@contextlib.contextmanager
def radosgw(home: pathlib.Path, capacity: int = 2 << 30) -> Iterator[Service]:
    """Ceph's gateway on a cluster of its own, which keeps its data in memory."""
    port = harness.free_port()
    service = Service(_new_client(port), _new_client(port))
    with ceph_cluster.running(home, capacity) as cluster:
        with cluster.configuration.open("a") as configuration:
            configuration.write(RADOSGW_CONFIGURATION.format(port=port, home=cluster.home,
                                                             pool=ceph_cluster.POOL))
        for name, client in ("admin", service.admin), ("redoubt", service.stranger):
            assert client
            cluster.run("radosgw-admin", "user", "create", "--uid", name, "--display-name", name,
                        "--access-key", client.key_id, "--secret", client.secret)
        with _answering(["radosgw", "--conf", str(cluster.configuration), "-d"], service.admin,
                        cluster.home / "radosgw.log", os.environ):
            yield service


@contextlib.contextmanager
def minio(home: pathlib.Path) -> Iterator[Service]:
    """The program `minio` from PATH."""
    admin = _new_client(harness.free_port())
    (home / "data").mkdir(parents=True)
    environment = {**os.environ, "HOME": str(home), "MINIO_UPDATE": "off", "MINIO_BROWSER": "off",
                   "MINIO_ROOT_USER": admin.key_id, "MINIO_ROOT_PASSWORD": admin.secret,
                   "MINIO_SITE_REGION": REGION}
    with _answering(["minio", "server", "--address", f"127.0.0.1:{admin.port}", str(home / "data")],
                    admin, home / "minio.log", environment):
        yield Service(admin)
