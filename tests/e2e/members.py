"""Makes users and service accounts on a site, each under a name that no other test has."""

import uuid
from dataclasses import dataclass

OWN = "/trainyard/v1"


def unique(stem):
    return f"{stem}-{uuid.uuid4().hex[:8]}"


@dataclass
class Member:
    name: str
    token: str
    credential: int


def add_user(site, role=None, project=None, **fields):
    body = {"name": unique("user"), "role": role, "project": project} | fields
    user = site.post(f"{OWN}/users", body)
    return Member(user["name"], user["credential"]["token"], user["credential"]["id"])


def add_account(site, role, project, **options):
    body = {"name": unique("robot"), "role": role}
    return site.post(f"{OWN}/projects/{project}/serviceAccounts", body, **options)["name"]


def name_of(site, token):
    """Whom the server takes the token for, or None."""
    answer = site.request("GET", f"{OWN}/server", token=token, status=None)
    assert answer.status_code in (200, 401)
    return answer.json().get("caller", {}).get("name")


def audit(site, project=None, token=None, **query):
    """All the entries, oldest first."""
    path = f"{OWN}/projects/{project}/audit" if project else f"{OWN}/audit"
    entries = []
    while True:
        page = site.get(path, params=query, token=token)
        entries += page["entries"]
        if "nextPageToken" not in page:
            return entries[::-1]
        query["pageToken"] = page["nextPageToken"]
