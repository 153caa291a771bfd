"""Who may do what, how credentials end, and what the audit log says of it."""

import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import refusal, run, wait_for
from members import OWN, add_account, add_user, audit, name_of, unique
from site_rig import REGION, running_site

EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
ROLES = {"uploader": ["storage.objects.*"]}
DATASET = {
    "displayName": "rows",
    "metadataSchemaUri": "gs://google-cloud-aiplatform/schema/dataset/metadata/tabular_1.0.0.yaml",
    "metadata": {},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("access"), config={"roles": ROLES}) as running:
        yield running


@pytest.fixture
def project():
    return unique("project")


def parent(project):
    return f"/v1/projects/{project}/locations/{REGION}"


def job_running(script, **spec):
    pool = {
        "machineSpec": {"machineType": "n1-standard-4"},
        "replicaCount": 1,
        "containerSpec": {"imageUri": "python:3.11", "command": ["sh", "-c", script]},
    }
    return {"displayName": "job", "jobSpec": {"workerPoolSpecs": [pool]} | spec}


def oauth(site, path="/token", status=200, **form):
    return site.request("POST", path, data=form, token="", status=status).json()


def calls_in(site, project):
    """For each family of routes: the roles that may make a call, and the call.

    What they delete does not exist, so that each role meets the same project.
    """
    bucket, here, own = unique("bucket"), parent(project), f"{OWN}/projects/{project}"
    (site.make_bucket(bucket, project) / "a").write_text("secret")
    job = site.wait_for_end(site.post(f"{here}/customJobs", job_running("echo secret")))["name"]
    operation = site.post(f"{here}/datasets", DATASET)
    dataset = operation["response"]["name"]
    account, b = add_account(site, "viewer", project), f"/storage/v1/b/{bucket}"
    admin = {"admin"}
    edit = admin | {"editor"}
    view = edit | {"viewer"}
    upload = {"uploader"}
    return [
        (view, "GET", f"/v3/projects/{project}", None),
        (view, "GET", f"/v1/projects/{project}/locations", None),
        (view, "GET", f"{here}/customJobs", None),
        (view, "GET", f"/v1/{job}", None),
        (view, "GET", f"/v1beta1/{job}", None),
        (edit, "POST", f"{here}/customJobs", job_running("true")),
        (edit, "POST", f"{here}/customJobs/1:cancel", {}),
        (edit, "DELETE", f"{here}/customJobs/1", None),
        (view, "GET", f"{here}/datasets", None),
        (view, "GET", f"/v1/{dataset}", None),
        (edit, "POST", f"{here}/datasets", DATASET),
        (edit, "PATCH", f"/v1/{dataset}?updateMask=displayName", {"displayName": "new"}),
        (edit, "DELETE", f"{here}/datasets/1", None),
        (view, "GET", f"/v1/{operation['name']}", None),
        (view, "GET", f"/ui/{operation['name']}", None),
        (view, "POST", "/v2/entries:list", {"resourceNames": [f"projects/{project}"]}),
        (view, "GET", f"/storage/v1/b?project={project}", None),
        (edit, "POST", f"/storage/v1/b?project={project}", {"name": bucket}),
        (view, "GET", b, None),
        (view, "GET", f"{b}/iam", None),
        (edit, "PATCH", b, {"labels": {"a": "b"}}),
        (edit, "DELETE", b, None),
        (view | upload, "GET", f"{b}/o", None),
        (view | upload, "GET", f"{b}/o/a", None),
        (view | upload, "GET", f"/download{b}/o/a?alt=media", None),
        (edit | upload, "POST", f"/upload{b}/o?uploadType=media&name=b", {}),
        (edit | upload, "POST", f"/upload{b}/o?uploadType=resumable&name=c", {}),
        (edit | upload, "POST", f"{b}/o/a/copyTo/b/{bucket}/o/d", {}),
        (edit | upload, "PATCH", f"{b}/o/a", {"metadata": {"a": "b"}}),
        (edit | upload, "DELETE", f"{b}/o/absent", None),
        (view, "GET", f"{own}/bindings", None),
        (view, "GET", f"{own}/serviceAccounts", None),
        (edit, "POST", f"/v1/projects/-/serviceAccounts/{account}:generateAccessToken", {}),
        (admin, "PUT", f"{own}/bindings/{account}/editor", None),
        (admin, "DELETE", f"{own}/bindings/{account}/admin", None),
        (admin, "POST", f"{own}/serviceAccounts", {"name": "new"}),
        (admin, "DELETE", f"{own}/serviceAccounts/absent", None),
        (admin, "GET", f"{OWN}/members/{account}/credentials", None),
        (admin, "POST", f"{OWN}/members/{account}/tokens", {}),
        (admin, "POST", f"{OWN}/members/{account}/keys", {}),
        (admin, "DELETE", f"{OWN}/members/{account}/credentials/1", None),
        (admin, "GET", f"{own}/audit", None),
        (set(), "GET", f"{OWN}/audit", None),
        (set(), "GET", f"{OWN}/users", None),
        (set(), "POST", f"{OWN}/users", {"name": "mole", "role": "admin", "project": project}),
        (set(), "PATCH", f"{OWN}/users/admin", {"siteAdmin": False}),
        (set(), "DELETE", f"{OWN}/users/admin", None),
        (set(), "GET", f"{OWN}/members/admin/credentials", None),
        (set(), "POST", f"{OWN}/members/admin/tokens", {}),
        (set(), "DELETE", f"{OWN}/members/admin/credentials/1", None),
    ]


def test_every_role_against_every_family_of_routes(site, project):
    calls = calls_in(site, project)
    members = {
        role: add_user(site, role, project) for role in ("viewer", "editor", "admin", *ROLES)
    }
    members["no role"] = add_user(site)
    members["another project's admin"] = add_user(site, "admin", unique("other"))
    wrong = []
    for role, member in members.items():
        for allowed, method, path, body in calls:
            answer = site.request(method, path, json=body, token=member.token, status=None)
            let_through = (200,) if method == "GET" else (200, 404, 409)
            if answer.status_code not in (let_through if role in allowed else (403,)):
                wrong.append(f"{role}: {method} {path}: {answer.status_code} {answer.text}")
        refused = sum(e["count"] for e in audit(site, caller=member.name, outcome="refused"))
        assert wrong or refused == sum(role not in call[0] for call in calls), role
    assert not wrong, "\n".join(wrong)
    for job in site.get(f"{parent(project)}/customJobs")["customJobs"]:
        site.wait_for_end(job)

    for _, method, path, body in calls:
        for token in ("", "tyd_" + "0" * 48):
            site.request(method, path, json=body, token=token, status=401)


def test_lists_logs_and_copies_do_not_cross_projects(site, project):
    mine, theirs = unique("mine"), unique("theirs")
    user = add_user(site, "admin", mine)
    site.make_bucket(mine, mine)
    (site.make_bucket(theirs, theirs) / "a").write_text("secret")
    job = site.wait_for_end(site.post(f"{parent(theirs)}/customJobs", job_running("echo secret")))
    job_id = job["name"].rpartition("/")[2]

    def ask(method, path, body=None, status=200):
        return site.request(method, path, json=body, token=user.token, status=status).text

    def logs_of(*projects):
        names = [f"projects/{name}" for name in projects]
        return {"resourceNames": names, "filter": f'resource.labels.job_id="{job_id}"'}

    assert "secret" in site.request("POST", "/v2/entries:list", json=logs_of(theirs)).text
    assert "secret" not in ask("POST", "/v2/entries:list", logs_of(mine))
    ask("POST", "/v2/entries:list", logs_of(mine, theirs), status=403)
    assert job_id not in ask("GET", f"{parent(mine)}/customJobs")
    ask("GET", f"{parent(mine)}/customJobs/{job_id}", status=404)
    assert theirs not in ask("GET", f"/storage/v1/b?project={mine}")
    assert theirs not in ask("GET", f"{OWN}/projects") + ask("GET", f"{OWN}/projects/{mine}/audit")
    for verb in ("copyTo", "rewriteTo"):
        ask("POST", f"/storage/v1/b/{theirs}/o/a/{verb}/b/{mine}/o/a", {}, status=403)

    absent = ask("GET", f"{parent(project)}/customJobs", status=403)
    present = ask("GET", f"{parent(theirs)}/customJobs", status=403)
    assert absent.replace(project, theirs) == present
    assert project not in site.request("GET", f"{OWN}/projects").text


def test_a_projects_admin_reaches_no_further(site, project):
    boss, other = add_user(site, "admin", project), unique("other")
    foreign, own = add_account(site, "admin", other), add_account(site, "admin", project)

    def ask(method, path, status, body=None):
        return site.request(method, f"{OWN}/{path}", json=body, token=boss.token, status=status)

    ask("PUT", f"projects/{other}/bindings/{boss.name}/viewer", 403)
    ask("PATCH", f"users/{boss.name}", 403, {"siteAdmin": True})
    ask("PUT", f"projects/{project}/bindings/{boss.name}/site-admin", 400)
    ask("POST", f"members/{foreign}/keys", 403)
    ask("POST", f"members/{add_user(site, 'viewer', project).name}/tokens", 403)
    for name in (foreign, "admin"):
        ask("DELETE", f"projects/{project}/serviceAccounts/{name}", 404)
    for name in (own, boss.name):  # the home's token has that id
        ask("DELETE", f"members/{name}/credentials/1", 404)
    site.request("PUT", f"{OWN}/projects/{other}/bindings/{own}/viewer", status=400)
    assert name_of(site, site.token) == "admin"
    assert "last site admin" in site.request("DELETE", f"{OWN}/users/admin", status=400).text


def start_job_and_take_its_token(site, project, token, **spec):
    bucket = unique("bucket")
    file = site.make_bucket(bucket, project) / "token"
    script = f'echo "$TRAINYARD_TOKEN" > /gcs/{bucket}/token; sleep 600'
    job = site.post(f"{parent(project)}/customJobs", job_running(script, **spec), token=token)
    wait_for(lambda: file.exists() and file.read_text().endswith("\n"), "the job's token")
    return job, file.read_text().strip()


def test_a_jobs_credential_is_confined_and_ends_with_the_job(site, project):
    job, token = start_job_and_take_its_token(site, project, site.token)
    try:
        caller = site.get(f"{OWN}/server", token=token)["caller"]
        assert (caller["name"], caller["siteAdmin"]) == ("admin", False)
        site.post(f"{parent(project)}/datasets", DATASET, token=token)
        assert audit(site, project)[-1]["job"].endswith(job["name"].rpartition("/")[2])
        assert [p["id"] for p in site.get(f"{OWN}/projects", token=token)["projects"]] == [project]
        account = add_account(site, "admin", project)
        for method, path in [
            ("GET", f"{parent('demo')}/customJobs"),
            ("POST", f"{OWN}/members/admin/tokens"),
            ("POST", f"{OWN}/members/{account}/keys"),
            ("POST", f"{OWN}/users"),
            ("PUT", f"{OWN}/projects/{project}/bindings/admin/admin"),
        ]:
            site.request(method, path, token=token, status=403)
        path = f"/v1/projects/-/serviceAccounts/{account}:generateAccessToken"
        borrowed = site.post(path, token=token)["accessToken"]
        site.post(f"{OWN}/members/{account}/tokens", token=borrowed, status=403)
        site.post(path, token=borrowed, status=403)
    finally:
        site.post(f"/v1/{job['name']}:cancel")
        site.wait_for_end(job)
    assert (name_of(site, token), name_of(site, borrowed)) == (None, None)


def test_removing_a_user_shuts_out_their_job_as_a_service_account(site, project):
    user, account = add_user(site, "admin", project), add_account(site, "viewer", project)
    job, token = start_job_and_take_its_token(site, project, user.token, serviceAccount=account)
    try:
        assert name_of(site, token) == account
        site.post(f"{parent(project)}/datasets", DATASET, token=token, status=403)
        site.request("DELETE", f"{OWN}/users/{user.name}")
        assert (name_of(site, user.token), name_of(site, token)) == (None, None)
    finally:
        site.post(f"/v1/{job['name']}:cancel")
        site.wait_for_end(job)


def test_revoking_a_token_ends_all_that_came_from_it(site):
    user = add_user(site, lifetimeSeconds=3000)
    tokens = f"{OWN}/members/{user.name}/tokens"
    child, independent = site.post(tokens, token=user.token), site.post(tokens)
    granted = oauth(site, grant_type=EXCHANGE, subject_token=user.token + "\n")
    assert 2000 < granted["expires_in"] <= 3000
    listed = site.get(f"{OWN}/members/{user.name}/credentials", token=user.token)["credentials"]
    assert [one["id"] for one in listed] == [user.credential, child["id"], independent["id"]]
    assert child["expireTime"] == listed[0]["expireTime"]
    assert "tyd_" not in json.dumps(listed)

    site.request("DELETE", f"{OWN}/members/{user.name}/credentials/{user.credential}")
    for token in (user.token, child["token"], granted["access_token"]):
        assert name_of(site, token) is None
    assert name_of(site, independent["token"]) == user.name
    oauth(site, "/revoke", token=independent["token"])
    assert name_of(site, independent["token"]) is None


def status_of_late_body(site, token, path, body, meanwhile):
    """Posts the headers, calls `meanwhile` once the server has accepted them, and then the body."""
    text = json.dumps(body)
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
        f"Expect: 100-continue\r\nContent-Length: {len(text)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", site.port), 120) as line, line.makefile() as answer:
        line.sendall(head.encode())
        assert "100 Continue" in answer.readline() + answer.readline()
        meanwhile()
        line.sendall(text.encode())
        return int(answer.readline().split()[1])


@pytest.mark.parametrize("family", ["users", "datasets", "buckets"])
@pytest.mark.parametrize(
    ("method", "change", "status"), [("DELETE", None, 401), ("PATCH", {"siteAdmin": False}, 403)]
)
def test_a_body_that_is_held_back_does_not_outlast_its_sender(
    site, project, family, method, change, status
):
    leaver = add_user(site, siteAdmin=True)
    path, body = {
        "users": (f"{OWN}/users", {"name": unique("heir"), "siteAdmin": True}),
        "datasets": (f"{parent(project)}/datasets", DATASET),
        "buckets": (f"/storage/v1/b?project={project}", {"name": unique("bucket")}),
    }[family]

    def leave():
        site.request(method, f"{OWN}/users/{leaver.name}", json=change)

    assert status_of_late_body(site, leaver.token, path, body, leave) == status
    assert [entry["outcome"] for entry in audit(site, caller=leaver.name)] == ["refused"]


def test_the_longest_line_of_tokens_can_be_revoked(site):
    user = add_user(site)
    token, tokens = user.token, f"{OWN}/members/{user.name}/tokens"
    for _ in range(99):
        token = site.post(tokens, token=token)["token"]
    assert "revoke one" in site.post(tokens, token=token, status=400)["error"]["message"]
    site.request("DELETE", f"{OWN}/members/{user.name}/credentials/{user.credential}")
    assert name_of(site, token) is None


def test_a_token_expires(site):
    user = add_user(site, lifetimeSeconds=1)
    wait_for(lambda: name_of(site, user.token) is None, "the token to expire")


@pytest.mark.parametrize(
    ("form", "error"),
    [
        ({}, "invalid_request"),
        ({"grant_type": "password"}, "unsupported_grant_type"),
        ({"grant_type": EXCHANGE}, "invalid_request"),
        ({"grant_type": EXCHANGE, "subject_token": "tyd_0"}, "invalid_grant"),
        ({"grant_type": EXCHANGE, "options": '{"accessBoundary": {}}'}, "invalid_request"),
        ({"grant_type": "refresh_token", "refresh_token": "1//google"}, "invalid_grant"),
        ({"grant_type": EXCHANGE[:-14] + "jwt-bearer", "assertion": "a.b.c"}, "invalid_grant"),
    ],
)
def test_the_token_endpoint_fails_as_oauth_says(site, form, error):
    answer = oauth(site, "/v1/token", status=400, **form)
    assert answer["error"] == error
    assert answer["error_description"]


def test_a_token_can_be_asked_about(site):
    assert oauth(site, "/v1/introspect", token=site.token)["username"] == "admin"
    assert oauth(site, "/v1/introspect", token="tyd_0") == {"active": False}
    assert site.get("/tokeninfo", params={"access_token": site.token}, token="")["email"] == "admin"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("GET", "nothing", "", 404, "no route GET"),
        ("PUT", "server", "", 404, "did you mean GET"),
        ("POST", "users", "{", 400, "line 1"),
        ("POST", "users", "[]", 400, "JSON object"),
        ("POST", "users", "", 400, '"name" is missing'),
        ("POST", "users", '{"name": "a", "siteadmin": true}', 400, 'mean "siteAdmin"'),
        ("POST", "users", '{"name": "a", "role": "editr"}', 400, 'mean "editor"'),
        ("POST", "users", '{"name": "a", "role": "editor", "project": "A"}', 400, "project id"),
        ("POST", "users", '{"name": "a", "lifetimeSeconds": 9000000000000000000}', 400, "days"),
        ("POST", "users", '{"name": "admin"}', 409, "already exists"),
        ("DELETE", "users/amdin", "", 404, 'mean "admin"'),
        ("DELETE", "users/a%00", "", 400, "escape"),
        ("DELETE", "users/%ff", "", 404, "no user"),
        ("POST", "members/admin/keys", "", 400, "only service accounts"),
        ("DELETE", "members/admin/credentials/x", "", 400, "whole number"),
        ("GET", "audit?pageSize=-1", "", 400, "pageSize"),
        ("GET", "projects/123/audit", "", 404, "no project has the number"),
    ],
)
def test_a_bad_request_says_why(site, method, path, body, status, words):
    answer = site.request(method, f"{OWN}/{path}", data=body, status=status)
    assert words in answer.json()["error"]["message"]


def test_the_audit_log_tells_who_did_what(site, project):
    boss, user = add_user(site, "admin", project), add_user(site)
    binding = f"{OWN}/projects/{project}/bindings/{user.name}/editor"
    site.post(f"/storage/v1/b?project={project}", {"name": project}, token=user.token, status=403)
    site.request("PUT", binding, token=boss.token)
    site.post(f"/storage/v1/b?project={project}", {"name": project}, token=user.token)
    site.post(f"/storage/v1/b?project={project}", {"name": project}, token=user.token, status=409)
    site.get(f"/storage/v1/b/{project}", token=user.token)

    entries = audit(site, project, token=boss.token, pageSize=2)
    assert [(e["outcome"], e["caller"], e["permission"]) for e in entries] == [
        ("changed", "admin", "resourcemanager.projects.create"),
        ("changed", "admin", "trainyard.users.create"),
        ("refused", user.name, "storage.buckets.create"),
        ("changed", boss.name, "resourcemanager.projects.setIamPolicy"),
        ("changed", user.name, "storage.buckets.create"),
    ]
    refused = entries[2]
    assert (refused["peer"], refused["credential"]) == ("127.0.0.1", user.credential)
    assert project in refused["resource"]
    assert "the role editor has it" in refused["reason"]
    assert [e["time"] for e in entries] == sorted(e["time"] for e in entries)


def test_a_flood_is_counted_and_no_secret_is_kept(tmp_path):
    with running_site(tmp_path) as site:
        user = add_user(site, "viewer")
        key = site.post(f"{OWN}/members/{add_account(site, 'viewer', 'demo')}/keys")["keyFile"]
        site.get(f"/v1/{user.token}?access_token={user.token}", token="", status=401)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda i: site.get(f"/v1/{i}", token="", status=401), range(400)))
        site.stop()
        site.start()
        refusals = audit(site, outcome="refused")
        assert (len(refusals), sum(entry["count"] for entry in refusals)) == (201, 401)

        stored = b"".join(
            path.read_bytes() for path in [site.log, *site.home.rglob("*.db*")] if path.is_file()
        )
    assert user.name.encode() in stored
    for secret in (site.token[4:], user.token[4:], key["private_key"].splitlines()[5]):
        assert secret.encode() not in stored


def test_a_revocation_and_its_record_survive_a_crash(tmp_path):
    with running_site(tmp_path) as site:
        kept, revoked = add_user(site), add_user(site)
        site.request("DELETE", f"{OWN}/members/{revoked.name}/credentials/{revoked.credential}")
        site.get(f"{OWN}/users", token=kept.token, status=403)
        site.kill()
        site.start()
        assert [entry["reason"] for entry in audit(site)][-2:] == [
            f"revoked credential {revoked.credential}",
            f"{kept.name} lacks the permission trainyard.users.list, which is for site admins",
        ]
        assert (name_of(site, kept.token), name_of(site, revoked.token)) == (kept.name, None)


def test_a_viewer_named_admin_gains_nothing_from_a_restart(tmp_path):
    with running_site(tmp_path) as site:
        site.token = add_user(site, siteAdmin=True).token
        site.request("DELETE", f"{OWN}/users/admin")
        namesake = add_user(site, "viewer", name="admin")
        site.stop()
        site.start()
        assert site.get(f"{OWN}/server")["caller"]["siteAdmin"]
        assert name_of(site, namesake.token) is None


def test_signing_in_and_refusing_need_no_room_on_the_disk(tmp_path):
    with running_site(tmp_path) as site:
        user = add_user(site, "viewer")
        limits = resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        token = oauth(site, grant_type=EXCHANGE, subject_token=user.token)["access_token"]
        site.get(f"{parent('demo')}/customJobs", token=token)
        site.get(f"{OWN}/users", token=token, status=403)
        site.post(f"{OWN}/users", {"name": "late"}, status=429)
        assert audit(site, outcome="refused") == []

        resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, limits)
        assert [entry["caller"] for entry in audit(site, outcome="refused")] == [user.name]
        assert "late" not in json.dumps([audit(site), site.get(f"{OWN}/users")])


def test_a_mistyped_permission_stops_the_server_with_the_nearest(tmp_path):
    (tmp_path / "config.yaml").write_text("roles:\n  reader: [storage.object.get]\n")
    message = refusal("up", "--home", tmp_path, "--port", 0)
    assert 'the role "reader"' in message
    assert 'did you mean "storage.objects.get"' in message


def test_the_command_line_follows_a_user_from_first_to_last(site, project):
    def users(*args, token=site.token, **options):
        env = {"TRAINYARD_URL": site.url, "TRAINYARD_TOKEN": token}
        return site.cli("users", *args, "--project", project, env=env, **options)

    name = unique("ana") + "+ml@example.com"
    login, token = users("add", name, "--role", "editor", "--expires", "2d").stdout.split("\n")[:2]
    token = token.removeprefix("Token: ")
    assert login.startswith(f"trainyard login {site.url}")
    assert f"editor in {project}" in users("whoami", token=token).stdout
    assert "the role admin has it" in users("grant", name, "admin", token=token, status=1).stderr

    second = json.loads(users("token", "--note", "laptop", "--json", token=token).stdout)
    assert "laptop" in users("tokens", name).stdout
    assert token not in users("revoke-token", token, status=1).stderr
    users("revoke-token", second["id"], token=token)
    assert name_of(site, second["token"]) is None

    users("grant", name, "uploader")
    users("revoke", name, "editor")
    assert users("list").stdout.split() == ["NAME", "ROLE", name, "uploader"]
    users("grant", name, "site-admin")
    assert f"site-admin, uploader in {project}" in users("list", "--site", token=token).stdout
    assert "uploader  storage.objects.get" in users("roles").stdout
    users("remove", name)
    assert name_of(site, token) is None
    assert "setIamPolicy" in users("audit", "--refused", "--caller", name).stdout
    last = json.loads(users("audit", "--site", "--caller", "admin", "--limit", 2, "--json").stdout)
    permissions = [entry["permission"] for entry in last["entries"]]
    assert permissions == ["trainyard.users.delete", "trainyard.users.update"]


def test_the_command_line_keeps_a_key_private_and_overwrites_nothing(site, project, tmp_path):
    def users(*args, **options):
        return site.cli("users", *args, "--project", project, **options)

    path, address = tmp_path / "key.json", f"ci@{project}.iam.gserviceaccount.com"
    assert "no service account" in users("key", "ci", "--out", path, status=1).stderr
    users("add", "ci", "--service-account", "--role", "none")
    assert users("list").stdout.split() == ["NAME", "ROLE", address, "no", "role"]
    assert "PRIVATE" not in users("key", "ci", "--out", path, "--json").stdout
    assert json.loads(path.read_text())["client_email"] == address
    assert path.stat().st_mode & 0o777 == 0o600
    assert "exists" in users("key", "ci", "--out", path, status=1).stderr
    assert len(json.loads(users("tokens", address, "--json").stdout)["credentials"]) == 1
    users("remove", "ci", "--service-account")
    assert users("list").stdout.split() == ["NAME", "ROLE"]


def test_what_users_add_prints_logs_the_user_in(site, tmp_path):
    name = unique("ana")
    login, token = site.cli("users", "add", name).stdout.splitlines()
    elsewhere = {"XDG_CONFIG_HOME": str(tmp_path), "TRAINYARD_HOME": ""}
    assert "--fingerprint sha256:" in login
    run(*login.split()[1:], input=token.removeprefix("Token: "), env=elsewhere)
    assert "viewer in demo" in run("users", "whoami", env=elsewhere).stdout


def test_every_verb_has_an_example():
    verbs = "add list remove grant revoke roles token key tokens revoke-token audit whoami"
    for verb in verbs.split():
        assert f"  trainyard users {verb}" in run("users", verb, "--help").stdout
