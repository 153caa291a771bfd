"""A bucket of a test's own, reached by plain HTTP and through its folder, as a job reaches it."""

import base64
import hashlib
import itertools
import json
import socket
from urllib.parse import quote, urlsplit

import google_crc32c

from site_rig import PROJECT

NUMBERS = itertools.count()


def crc32c(data):
    return base64.b64encode(google_crc32c.value(data).to_bytes(4, "big")).decode()


def md5(data):
    return base64.b64encode(hashlib.md5(data).digest()).decode()


def message(response):
    return response.json()["error"]["message"]


def send_unfinished(site, method, target, headers, start_of_body):
    """Opens a request whose body stops short, and returns its socket."""
    url = urlsplit(target)
    lines = [f"{method} {url.path}?{url.query} HTTP/1.1", "Host: localhost"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    connection = socket.create_connection(("127.0.0.1", site.port))
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + start_of_body)
    return connection


class Bucket:
    def __init__(self, site, project=PROJECT, name=None):
        """With a name, one that exists."""
        self.site, self.name = site, name or f"bucket-{next(NUMBERS)}"
        self.folder = None if name else site.make_bucket(self.name, project)
        self.path, self.uri = f"/storage/v1/b/{self.name}", f"gs://{self.name}"
        self.upload_path = f"/upload{self.path}/o"

    def path_of(self, name):
        return f"{self.path}/o/{quote(name, safe='')}"

    def call(self, method, name, verb="", status=200, token=None, body=None, headers=None, **query):
        return self.site.request(
            method, self.path_of(name) + verb, status, token, headers, params=query, json=body
        )

    def put(self, name, data=b"", status=200, token=None, headers=None, **query):
        query = {"uploadType": "media", "name": name} | query
        return self.site.request(
            "POST", self.upload_path, status, token, headers, params=query, data=data
        )

    def put_multipart(self, fields, data, status=200, end=b"\r\n", boundary="edge"):
        mark = b"--" + boundary.strip("'\"").encode()
        lines = [mark, b"Content-Type: application/json", b"", json.dumps(fields).encode()]
        lines += [mark, b"Content-Type: text/x-part", b"", data, mark + b"--"]
        return self.site.request(
            "POST",
            f"{self.upload_path}?uploadType=multipart",
            status,
            headers={"Content-Type": f"multipart/related; boundary={boundary}"},
            data=end.join(lines),
        )

    def start_upload(self, name, token=None, headers=None, fields=None, **query):
        query = {"uploadType": "resumable", "name": name} | query
        started = self.site.request(
            "POST", self.upload_path, 200, token, headers, params=query, json=fields
        )
        return Upload(self.site, started.headers["Location"])

    def stat(self, name, **options):
        return self.call("GET", name, **options).json()

    def read(self, name, **options):
        return self.call("GET", name, alt="media", **options).content

    def delete(self, name, status=204, **options):
        return self.call("DELETE", name, status=status, **options)

    def pages(self, **query):
        while True:
            page = self.site.get(f"{self.path}/o", params=query)
            yield page
            if "nextPageToken" not in page:
                return
            query["pageToken"] = page["nextPageToken"]

    def items(self, **query):
        return [item for page in self.pages(**query) for item in page.get("items", [])]

    def names(self, **query):
        return [item["name"] for item in self.items(**query)]

    def prefixes(self, **query):
        return [prefix for page in self.pages(**query) for prefix in page.get("prefixes", [])]

    def write_as_job(self, name, data):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path


class Upload:
    """A resumable upload. No request here carries a token."""

    def __init__(self, site, url):
        self.site, self.url = site, url

    def send(self, span, data=b"", status=308, headers=None):
        headers = {"Content-Range": f"bytes {span}"} | (headers or {})
        return self.site.request("PUT", self.url, status, "", headers, data=data)

    def stored(self, total="*"):
        last = self.send(f"*/{total}").headers.get("Range", "bytes=0--1").removeprefix("bytes=0-")
        return int(last) + 1
