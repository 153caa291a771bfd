"""gs:// buckets that are Google's. Our own server stands in, behind a proxy that grants tokens."""

import json
import random
from urllib.parse import parse_qsl

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

import fault_proxy as faults
from fault_proxy import fault_proxy
from harness import refusal, run
from site_rig import need_isolation
from storage_rig import Bucket
from training_runs import training

USER = {"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "1/+r"}


@pytest.fixture
def bucket(site):
    bucket = Bucket(site)
    bucket.put("x", b"abc")
    return bucket


@pytest.fixture
def stand_in(site, bucket, monkeypatch, tmp_path):
    """It notes the `grants` that are asked for, and gives any spoilt `tokens` before good ones."""

    def grant(request):
        proxy.grants.append(dict(parse_qsl(request.body.decode())) or dict(request.headers))
        token = proxy.tokens.pop() if proxy.tokens else site.token
        request.answer(200, {}, json.dumps({"access_token": token, "expires_in": 3600}).encode())

    need_isolation()
    with fault_proxy(site.port) as proxy:
        proxy.grants, proxy.tokens, proxy.fault = [], [], lambda request: None
        proxy.rule = lambda r: grant if r.path.endswith("/token") else proxy.fault(r)
        proxy.user = json.dumps(USER | {"token_uri": f"{proxy.url}/token"})
        for name in ("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("TRAINYARD_HOME", str(tmp_path / "none"))
        monkeypatch.setenv("TRAINYARD_GOOGLE_ENDPOINT", proxy.url)
        monkeypatch.setenv("TRAINYARD_GOOGLE_BUCKETS", f"other, {bucket.name}")
        monkeypatch.setenv("GCE_METADATA_HOST", proxy.url.removeprefix("http://"))
        yield proxy


def read(bucket, **env):
    return run("storage", "cat", f"{bucket.uri}/x", env=env).stdout


def test_a_service_account_signs_what_googles_library_accepts(stand_in, bucket, tmp_path):
    key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "a@example.com", "private_key_id": "7"}
    account |= {"private_key": private.decode(), "token_uri": f"{stand_in.url}/token"}
    (tmp_path / "key.json").write_text("\ufeff" + json.dumps(account, indent=2))
    assert read(bucket, GOOGLE_APPLICATION_CREDENTIALS=str(tmp_path / "key.json")) == "abc"

    [form] = stand_in.grants
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    claims = jwt.decode(form["assertion"], {"7": public}, audience=account["token_uri"])
    assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    assert (claims["iss"], claims["exp"] - claims["iat"]) == ("a@example.com", 3600)


def test_gclouds_login_is_used_and_a_refused_token_replaced(stand_in, bucket, tmp_path):
    login = tmp_path / ".config/gcloud/application_default_credentials.json"
    login.parent.mkdir(parents=True)
    login.write_text(json.dumps(json.loads(stand_in.user) | {"quota_project_id": "billed"}))
    stand_in.tokens.append("revoked")
    assert read(bucket) == "abc"
    form = {"grant_type": "refresh_token"} | {k: v for k, v in USER.items() if k != "type"}
    assert stand_in.grants == [form, form]
    assert stand_in.requests[-1][2]["X-Goog-User-Project"] == "billed"


def test_the_instance_is_asked_only_if_the_user_says_so(stand_in, bucket):
    assert "no credentials for Google" in refusal("storage", "cat", f"{bucket.uri}/x")
    assert stand_in.requests == []
    assert read(bucket, TRAINYARD_GOOGLE_CREDENTIALS="metadata") == "abc"
    assert [headers["Metadata-Flavor"] for headers in stand_in.grants] == ["Google"]


def test_bad_credentials_are_explained_and_not_shown(stand_in, bucket):
    for given, words in [
        ('{"type": "external_account"}', 'its type is "external_account"'),
        ('{"type": "authorized_user"}', 'it has no "client_id"'),
        ('{"private_key": hush}', "not JSON"),
        ("hush", "neither a key"),
        ('{"type": "service_account", "client_email": "a", "private_key": "hush"}', "not an RSA"),
    ]:
        env = {"TRAINYARD_GOOGLE_CREDENTIALS": given}
        message = refusal("storage", "cat", f"{bucket.uri}/x", env=env)
        assert words in message
        assert "hush" not in message


def test_our_own_credentials_never_go_to_google(stand_in, bucket, site):
    message = refusal("storage", "cat", f"{bucket.uri}/x", env=site.variables())
    assert "no credentials for Google" in message
    assert stand_in.requests == []


def test_only_the_named_buckets_are_googles(stand_in, bucket, site):
    ours, data = Bucket(site), random.Random(0).randbytes(17 << 20)
    ours.write_as_job("large", data)
    env = {"TRAINYARD_GOOGLE_CREDENTIALS": stand_in.user}
    cuts = [faults.cut, faults.s3_error(429, "TooMany")]
    stand_in.fault = lambda r: cuts.pop() if cuts and "Range" in r.headers else None
    site.cli("storage", "cp", f"{ours.uri}/large", bucket.uri, env=env)
    site.cli("storage", "cp", f"{bucket.uri}/large", f"{ours.uri}/back", env=env)
    site.cli("storage", "rm", f"{bucket.uri}/large", env=env)
    assert (ours.read("back"), bucket.names(), cuts) == (data, ["x"], [])
    assert not any(f"/{ours.name}/" in path for _, path, _ in stand_in.requests)


def test_a_write_whose_answer_is_lost_is_known_for_our_own(stand_in, bucket, churn_csv):
    losses = [faults.lose_answer]
    stand_in.fault = lambda r: (
        losses.pop() if losses and "GenerationMatch=0" in r.path and "weights" in r.path else None
    )
    env = {"TRAINYARD_GOOGLE_CREDENTIALS": stand_in.user}
    run(*training(churn_csv, f"{bucket.uri}/m", "--algorithm linear --epochs 1"), env=env)
    assert not losses
    assert "m/model.json" in bucket.names()


def test_the_registry_stays_ours_when_all_buckets_are_googles(
    stand_in, site, churn_model, tmp_path
):
    env = {"TRAINYARD_GOOGLE_BUCKETS": "*", "TRAINYARD_GOOGLE_CREDENTIALS": stand_in.user}
    version = site.cli("models", "upload", churn_model, "--name", "kept-here", env=env).stdout
    site.cli("models", "export", version.strip(), tmp_path / "back", env=env)
    assert (tmp_path / "back/model.json").exists()
    assert stand_in.requests == []
