"""A store that throttles, stalls or cuts a transfer costs time only: SeaweedFS behind a proxy."""

import random
import ssl
import subprocess
import threading
from collections import Counter

import pytest

import fault_proxy as faults
from fault_proxy import fault_proxy, s3_error
from harness import command, refusal, run
from training_runs import listing, train, weights

pytestmark = pytest.mark.cluster

MIB = 1 << 20
DATA = random.Random(0).randbytes(33 * MIB)  # three parts going up, and five ranges coming down
FAULTS = {
    "throttle": s3_error(503, "SlowDown"),
    "timeout": s3_error(400, "RequestTimeout"),
    "drop": faults.drop,
    "lose_answer": faults.lose_answer,
    "cut": faults.cut,
    "stall": faults.stall,
}


@pytest.fixture
def proxy(s3, monkeypatch):
    with fault_proxy(s3.port) as running:
        for name, value in s3.variables(running.url).items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture
def uri(s3):
    return s3.make_bucket()


@pytest.fixture
def large(tmp_path):
    (tmp_path / "large").write_bytes(DATA)
    return tmp_path / "large"


def first_try_of_each(fault, chosen=lambda request: True):
    """A range that resumes has the same end, so it counts as another try."""
    tries = Counter()

    def rule(request):
        key = (request.command, request.path, request.headers.get("Range", "").partition("-")[2])
        tries[key] += 1
        return fault if tries[key] == 1 and chosen(request) else None

    return rule


def ranges(proxy):
    return [headers["Range"] for _, _, headers in proxy.requests if "Range" in headers]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_every_request_costs_only_time(s3, proxy, uri, large, name):
    if name == "stall":  # completing an upload is allowed a long silence
        proxy.rule = first_try_of_each(faults.stall, lambda r: r.command != "POST")
    else:
        proxy.rule = first_try_of_each(FAULTS[name])
    env = {"TRAINYARD_STORE_STALL": "2s"} if name == "stall" else {}
    run("storage", "cp", large, f"{uri}/x", env=env)
    assert s3.read(f"{uri}/x") == DATA
    assert run("storage", "cat", f"{uri}/x", env=env, encoding=None).stdout == DATA
    if name in ("cut", "stall"):
        assert f"bytes={4 * MIB}-{8 * MIB - 1}" in ranges(proxy)


def test_training_outlasts_a_store_that_fails_at_random(s3, proxy, uri, churn_csv, tmp_path):
    flags = "--algorithm mlp --epochs 30 --threads 1 --checkpoint-every 0"
    s3.put(f"{uri}/churn.csv", churn_csv.read_bytes())
    chance, choices = random.Random(1), [fault for k, fault in FAULTS.items() if k != "stall"]
    proxy.rule = lambda _: chance.choice(choices) if chance.random() < 0.4 else None
    train(f"{uri}/churn.csv", f"{uri}/m", flags)
    train(churn_csv, tmp_path / "m", flags)
    assert s3.read(f"{uri}/m/weights.safetensors") == weights(tmp_path / "m")
    assert s3.names(f"{uri}/m/checkpoints/") == []


def test_a_write_whose_answer_is_lost_is_known_for_our_own(s3, proxy, uri, churn_csv):
    proxy.rule = first_try_of_each(faults.lose_answer, lambda r: "If-None-Match" in r.headers)
    train(churn_csv, f"{uri}/m", "--algorithm linear --epochs 2")
    assert sum(m == "PUT" and p.endswith("/m/model.json") for m, p, _ in proxy.requests) == 2
    assert "model.json" in s3.names(f"{uri}/m/")


def test_parts_and_ranges_move_side_by_side(proxy, uri, large):
    def together(count):
        barrier = threading.Barrier(count, timeout=60)
        return lambda request: (barrier.wait(), faults.pass_on(request))

    parts, reads = together(3), together(5)
    proxy.rule = lambda r: (
        parts if "partNumber" in r.path else reads if "Range" in r.headers else None
    )
    run("storage", "cp", large, f"{uri}/x")
    run("storage", "cp", f"{uri}/x", large)
    assert (sum("partNumber" in path for _, path, _ in proxy.requests), len(ranges(proxy))) == (
        3,
        5,
    )


def test_damage_on_the_way_up_is_sent_again_and_on_the_way_down_is_caught(
    s3, proxy, uri, large, tmp_path
):
    proxy.rule = first_try_of_each(faults.damage_request, lambda r: r.command == "PUT")
    run("storage", "cp", large, f"{uri}/large")
    run("storage", "cp", "-", f"{uri}/small", input="abc")
    assert (s3.read(f"{uri}/large"), s3.read(f"{uri}/small")) == (DATA, b"abc")

    proxy.rule = lambda r: faults.damage_answer if r.command == "GET" else None
    for name in ("large", "small"):
        assert "checksum" in refusal("storage", "cp", f"{uri}/{name}", tmp_path / "to" / name)
    assert listing(tmp_path / "to") == []


def test_an_object_replaced_during_a_download_is_never_mixed(s3, proxy, uri, tmp_path):
    def replace(request):
        s3.put(f"{uri}/x", DATA[::-1])
        faults.pass_on(request)

    s3.put(f"{uri}/x", DATA)
    proxy.rule = lambda r: replace if f"={32 * MIB}-" in r.headers.get("Range", "") else None
    assert "it was replaced" in refusal("storage", "cp", f"{uri}/x", tmp_path / "to/x")
    assert listing(tmp_path / "to") == []


def test_an_upload_that_fails_leaves_the_old_object_and_no_parts(s3, proxy, uri, large):
    s3.put(f"{uri}/x", b"old")
    proxy.rule = lambda r: s3_error(403, "AccessDenied") if "partNumber=3" in r.path else None
    assert "AccessDenied" in refusal("storage", "cp", large, f"{uri}/x")
    assert (s3.read(f"{uri}/x"), s3.unfinished_uploads(uri)) == (b"old", [])


def test_an_error_after_a_200_is_tried_again(s3, proxy, uri, large):
    proxy.rule = first_try_of_each(
        s3_error(200, "InternalError"),
        lambda r: r.command == "POST" or "x-amz-copy-source" in r.headers,
    )
    run("storage", "cp", large, f"{uri}/large")
    s3.put(f"{uri}/small", b"abc")
    run("storage", "cp", f"{uri}/small", f"{uri}/copy")
    assert (s3.read(f"{uri}/large"), s3.read(f"{uri}/copy")) == (DATA, b"abc")


def test_https_needs_a_trusted_certificate(s3, uri, large, tmp_path):
    pem = tmp_path / "proxy.pem"
    words = "req -x509 -newkey ed25519 -nodes -subj /CN=s3 -addext subjectAltName=IP:127.0.0.1"
    key = tmp_path / "proxy.key"
    subprocess.run(["openssl", *words.split(), "-keyout", key, "-out", pem], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, key)
    with fault_proxy(s3.port, tls=tls) as proxy:
        env = s3.variables(proxy.url)
        assert "is not trusted" in refusal("storage", "ls", uri, env=env)
        env["AWS_CA_BUNDLE"] = str(pem)
        run("storage", "cp", large, f"{uri}/x", env=env)
        assert run("storage", "cat", f"{uri}/x", env=env, encoding=None).stdout == DATA


def test_an_upload_outlasts_a_crash_of_the_store(s3, uri, monkeypatch):
    for name, value in s3.variables().items():
        monkeypatch.setenv(name, value)
    words = command("storage", "cp", "-", f"{uri}/x")
    with subprocess.Popen(words, stdin=subprocess.PIPE) as copy:
        copy.stdin.write(DATA[: 20 * MIB])  # which it reads only once the upload has begun
        s3.kill()
        copy.stdin.write(DATA[20 * MIB :])
        copy.stdin.close()
        s3.start()
    assert copy.returncode == 0
    assert s3.read(f"{uri}/x") == DATA
