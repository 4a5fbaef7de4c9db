# SPDX-License-Identifier: BSD-3-Clause
"""One bucket with Object Lock and a clock that the test sets, since no real server lets a year
pass. It checks no signature. Redoubt goes by the server's Date."""

import dataclasses
import datetime
import email.utils
import itertools
import re
import time
import urllib.parse

from s3_proxy import Front, Reply, refusal
from s3_servers import stamp


@dataclasses.dataclass
class Stored:
    id: str
    body: bytes
    arrived: float
    locked_until: float
    etag: str = "0"
    headers: dict = dataclasses.field(default_factory=dict)
    readable: bool = True


def seconds(text):
    return datetime.datetime.fromisoformat(text).timestamp()


def last_noon():
    """Strides end at midnight, and no run should meet one by chance."""
    return (time.time() - 43200) // 86400 * 86400 + 43200


class Model(Front):
    def __init__(self, page=1000):
        self.now = last_noon()
        self.page = page
        self.keeps_locks = True
        self.objects = {}  # by key, oldest version first
        self._ids = itertools.count()
        super().__init__()

    def put(self, key, body, locked_until=0):
        with self.mutex:
            self.now += 0.001
            stored = Stored(f"v+{next(self._ids):08}/", body, self.now, locked_until)
            self.objects.setdefault(key, []).append(stored)
            return stored

    def delete(self, key, stored):
        if self.keeps_locks and stored.locked_until > self.now:
            return False
        self.objects[key].remove(stored)
        if not self.objects[key]:
            del self.objects[key]
        return True

    def under(self, prefix):
        with self.mutex:
            keys = sorted(key for key in self.objects if key.startswith(prefix))
            return [(key, stored) for key in keys for stored in reversed(self.objects[key])]

    def _list(self, query):
        after_key, after_id = query.get("key-marker", ""), query.get("version-id-marker", "")
        rest = [(key, stored) for key, stored in self.under(query.get("prefix", ""))
                if key > after_key or key == after_key and stored.id < after_id]
        page, quote = rest[:self.page], urllib.parse.quote_plus
        text = "".join(
            f"<Version><Key>{quote(key)}</Key><VersionId>{stored.id}</VersionId><LastModified>"
            f"{datetime.datetime.fromtimestamp(stored.arrived, datetime.UTC).isoformat()}"
            f"</LastModified><Size>{len(stored.body)}</Size><ETag>{stored.etag}</ETag>"
            "</Version>" for key, stored in page)
        if len(rest) > self.page:
            text += (f"<NextKeyMarker>{quote(page[-1][0])}</NextKeyMarker>"
                     f"<NextVersionIdMarker>{page[-1][1].id}</NextVersionIdMarker>")
        return Reply(200, f"<ListVersionsResult><IsTruncated>{str(len(rest) > self.page).lower()}"
                          f"</IsTruncated>{text}</ListVersionsResult>".encode())

    def _use(self, request, key, stored):
        if request.method == "DELETE":
            return Reply(204) if self.delete(key, stored) else refusal(403, "AccessDenied")
        if request.method == "PUT":
            until = seconds(re.search(r"Date>([^<]+)<", request.body.decode())[1])
            if until < max(stored.locked_until, self.now):
                return refusal(403, "AccessDenied")
            stored.locked_until = until
            return Reply(200)
        if not stored.readable:
            return refusal(400, "InvalidRequest")
        headers = {"x-amz-object-lock-mode": "COMPLIANCE",
                   "x-amz-object-lock-retain-until-date": stamp(stored.locked_until)}
        first, last = map(int, re.findall(r"\d+", request.headers.get("range", f"0-{1 << 40}")))
        return Reply(206 if "range" in request.headers else 200, stored.body[first:last + 1],
                     stored.headers | (headers if stored.locked_until else {}))

    def _route(self, request):
        url = urllib.parse.urlsplit(request.target)
        query = dict(urllib.parse.parse_qsl(url.query, keep_blank_values=True))
        key = url.path[1:].partition("/")[2]
        if "versions" in query:
            return self._list(query)
        if request.method == "PUT" and not query:
            until = request.headers.get("x-amz-object-lock-retain-until-date")
            stored = self.put(key, request.body, seconds(until) if until else 0)
            return Reply(200, headers={"x-amz-version-id": stored.id})
        for stored in self.objects.get(key, []):
            if stored.id == query["versionId"]:
                return self._use(request, key, stored)
        return refusal(404, "NoSuchVersion")

    def serve(self, request):
        with self.mutex:
            reply = self._route(request)
        reply.headers["date"] = email.utils.formatdate(self.now, usegmt=True)
        return reply
