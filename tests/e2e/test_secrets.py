"""Secrets and registry logins: who may keep them, how jobs get them, and where they never go."""

import contextlib
import hashlib
import json
import os
import pty
import sqlite3
import subprocess
import uuid

import pytest

from harness import PROGRAM, files_with, wait_for
from job_rig import Job, job_of, job_site, pool, processes_with, submit, until_there
from members import OWN, add_user, audit
from site_rig import PARENT, PROJECT

SECRETS = f"{OWN}/projects/{PROJECT}/secrets"
DIGEST = 'echo "digest $(printf %s "$TOKEN" | sha256sum | cut -c-64)"'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with job_site(tmp_path_factory.mktemp("secrets")) as running:
        yield running


def store(site, name, value=None, project=PROJECT, **options):
    value = value or uuid.uuid4().hex
    path = f"{OWN}/projects/{project}/secrets/{name}"
    site.request("PUT", path, json={"value": value}, **options)
    return value


def using(name, script=DIGEST):
    return pool(script, env={"TOKEN": f"trainyard-secret://{name}"})


def digest_of(value):
    return [hashlib.sha256(value.encode()).hexdigest()]


def delivered(site, name):
    job = submit(site, using(name))
    job.wait()
    return job.printed("digest ")


def refusal(site, *pools):
    return site.post(f"{PARENT}/customJobs", job_of(*pools), status=400)["error"]["message"]


def test_a_value_reaches_its_job_and_is_left_nowhere(site):
    value = uuid.uuid4().hex + " $(HOME) $$ é"
    site.cli("secrets", "set", "API_TOKEN", input=value + "\n")
    bucket = site.make_bucket("gate")
    script = f'{DIGEST}; echo "it is $TOKEN" >&2; {until_there("/gcs/gate/go")}; exit 3'
    flags = ["--image", "trainyard", "--no-snapshot", "--secret", "TOKEN=API_TOKEN", "--json"]
    job = submit(site, using("API_TOKEN", script))
    job.wait_for_line("it is ***")
    assert job.printed("digest ") == digest_of(value)
    assert not files_with(site.folder, value[:32])
    assert not processes_with(value[:32], "cmdline")
    (bucket / "go").touch()
    assert "it is ***" in job.wait("FAILED")["error"]["message"]

    made = json.loads(site.cli("jobs", "submit", *flags, "--", "--version").stdout)
    Job(site, made["name"]).wait()
    assert made["jobSpec"]["workerPoolSpecs"][0]["containerSpec"]["env"] == [
        {"name": "TOKEN", "value": "trainyard-secret://API_TOKEN"}
    ]
    assert not files_with(site.folder, value[:32])


def test_a_value_is_starred_however_it_is_printed(site):
    lines = [uuid.uuid4().hex for _ in range(1900)]
    value = store(site, "key-file", "{\n" + "\n".join(lines) + "\n}\n")
    script = f"""{DIGEST}; printf %s "$TOKEN"
        line=$(echo "$TOKEN" | sed -n 5p); echo "one line: $line."
        printf 'cut: %.9s' $line; sleep 0.1; echo ${{line#?????????}}
        head -c 16380 /dev/zero | tr '\\0' x; echo $line
        printf 'unfinished: %s' $line"""
    job = submit(site, using("key-file", script))
    job.wait()
    assert job.printed("digest ") == digest_of(value)
    assert job.lines()[-5:] == [
        "***",
        "one line: ***.",
        "cut: ***",
        "x" * 16380 + "***",
        "unfinished: ***",
    ]


def test_a_wrong_reference_is_refused_at_submission(site):
    store(site, "wandb-key")
    store(site, "theirs", project="other")
    assert 'no secret "wandb-kye"; did you mean "wandb-key"?' in refusal(site, using("wandb-kye"))
    assert 'no secret "theirs"' in refusal(site, using("theirs"))
    in_args = using("wandb-key")
    in_args["containerSpec"]["args"] = ["--key=$(TOKEN)"]
    assert "args[0] refers to a secret" in refusal(site, in_args)
    in_part = using("wandb-key")
    in_part["containerSpec"]["env"].append({"name": "URL", "value": "https://me:$(TOKEN)@host"})
    assert "a part of the variable URL refers to a secret" in refusal(site, in_part)


def test_roles_decide_and_each_change_is_audited(site):
    viewer, editor = (add_user(site, role, PROJECT) for role in ("viewer", "editor"))
    stranger = add_user(site, "admin", "other")
    store(site, "guarded", token=viewer.token, status=403)
    value = store(site, "guarded", token=editor.token)
    site.get(SECRETS, token=stranger.token, status=403)
    listed = site.get(SECRETS, token=viewer.token)
    [entry] = (s for s in listed["secrets"] if s["name"] == "guarded")
    assert entry.keys() == {"name", "updatedBy", "updateTime"}
    site.get(f"{SECRETS}/guarded", status=404)
    malformed = site.request("PUT", f"{SECRETS}/a", 400, data=f'{{"value" "{value[:8]}"}}')
    assert value[:8] not in malformed.text
    site.request("DELETE", f"{SECRETS}/guarded", token=viewer.token, status=403)
    site.request("DELETE", f"{SECRETS}/guarded", token=editor.token)
    changes = [e["permission"] for e in audit(site, PROJECT, caller=editor.name)]
    assert changes[-2:] == ["trainyard.secrets.set", "trainyard.secrets.delete"]


def test_the_command_takes_no_value_from_its_arguments(site, tmp_path):
    for words in (["NAME", "hunter2"], ["NAME=hunter2"]):
        said = site.cli("secrets", "set", *words, status=2).stderr
        assert "standard input" in said
        assert "hunter2" not in said
    assert "empty" in site.cli("secrets", "set", "a", input="\n", status=1).stderr
    assert "64 KiB" in site.cli("secrets", "set", "a", "--file", "/dev/zero", status=1).stderr
    (tmp_path / "binary").write_bytes(b"\xff\xfe")
    refused = site.cli("secrets", "set", "a", "--file", tmp_path / "binary", status=1)
    assert "base64" in refused.stderr
    (tmp_path / "notepad.txt").write_bytes(b"\xef\xbb\xbfsaved on Windows\r\n")
    site.cli("secrets", "set", "notepad", "--file", tmp_path / "notepad.txt")
    assert delivered(site, "notepad") == digest_of("saved on Windows")
    assert 'did you mean "notepad"' in site.cli("secrets", "delete", "notepda", status=1).stderr


def test_a_prompt_does_not_show_what_is_typed(site):
    ours, theirs = pty.openpty()
    command = [PROGRAM, "secrets", "set", "typed"]
    env = os.environ | site.own_variables()
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, env=env) as process:
        assert os.read(ours, 100) == b"Value: "
        os.write(ours, b"hunter2\n")
    shown = os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0
    assert b"hunter2" not in shown
    assert delivered(site, "typed") == digest_of("hunter2")


def test_logins_are_kept_by_registry(site):
    password = uuid.uuid4().hex
    for registry in ("https://index.docker.io/v1/", "Registry.Example.com:5000"):
        site.cli("secrets", "login", registry, "--username", "robot", input=password)
    assert [(e["name"], e["username"]) for e in site.get(SECRETS)["logins"]] == [
        ("docker.io", "robot"),
        ("registry.example.com:5000", "robot"),
    ]
    assert "login as robot" in site.cli("secrets", "list").stdout
    assert not files_with(site.folder, password)
    site.cli("secrets", "logout", "docker.io")
    assert len(site.get(SECRETS)["logins"]) == 1


def test_a_lost_key_costs_only_what_it_sealed_and_only_until_it_is_back(tmp_path):
    with job_site(tmp_path) as site:
        old = store(site, "old")
        site.cli("secrets", "login", "example.com", "--username", "robot", input="password")
        site.kill()
        [key] = (site.home / "keys").glob("secrets-*.key")
        assert key.stat().st_mode & 0o777 == 0o600
        saved = key.rename(tmp_path / "saved")
        site.start()
        assert f"keys/{key.name} is missing; restore the file" in refusal(site, using("old"))
        assert "is missing" in site.cli("secrets", "list").stderr
        new = store(site, "new")
        assert delivered(site, "new") == digest_of(new)

        [other] = (site.home / "keys").glob("secrets-*.key")
        key.write_bytes(other.read_bytes())
        assert "holds another key" in refusal(site, using("old"))
        saved.replace(key)
        assert delivered(site, "old") == digest_of(old)
        assert delivered(site, "new") == digest_of(new)

        store(site, "old", project="other")
        site.stop()
        with contextlib.closing(sqlite3.connect(site.home / "trainyard.db")) as db, db:
            db.execute(
                "UPDATE secrets SET sealed = (SELECT sealed FROM secrets WHERE name = 'old' "
                "ORDER BY update_time) WHERE kind = 'secret'"
            )
        site.start()
        assert "was stored as another" in refusal(site, using("new"))
        assert "problem" in site.get(f"{OWN}/projects/other/secrets")["secrets"][0]


def test_each_attempt_gets_the_value_as_it_is_then(site):
    first = store(site, "rotating")
    bucket = site.make_bucket("turns")
    script = f"{DIGEST}; {until_there('/gcs/turns/go')}; [ $TRAINYARD_ATTEMPT = 2 ]"
    job = submit(site, using("rotating", script), scheduling={"restartJobOnWorkerRestart": True})
    wait_for(lambda: job.printed("digest "), "the first attempt")
    second = store(site, "rotating")
    (bucket / "go").touch()
    job.wait()
    assert job.printed("digest ") == digest_of(first) + digest_of(second)
