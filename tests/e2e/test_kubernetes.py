"""What is Kubernetes' own. test_executors.py has what it does like every executor."""

import json
import os
import time
import uuid
from urllib.parse import quote

import pytest
import yaml

import kubernetes_rig
from container_rig import layer_of, python_layer
from executor_rig import site_on
from harness import wait_for
from job_rig import job_site, pool, submit, until_there
from kubernetes_proxy import running_proxy
from kubernetes_rig import (
    HEAD,
    JOBS,
    LOGIN,
    MANIFESTS,
    NAMESPACE,
    PODS,
    SECRETS,
    encoded,
    patiently,
)
from members import OWN
from serving_rig import BUCKET, bucket_folder, create_endpoint, new_flag, upload
from site_rig import PROJECT, Site
from test_containers_sdk import SERVER, SHOW

pytestmark = pytest.mark.cluster

SIZES = {"small": {"cpus": 1, "memory_gib": 0.25}, "tiny": {"cpus": 1, "memory_gib": 1 / 16}}
WORKER = "workerpool1-0"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its first node has GPUs, and its second TPUs, as far as the scheduler knows."""
    devices = {
        "n1": ("nvidia.com/gpu", {"nvidia.com/gpu.product": "Tesla-T4", "disk": "fast"}),
        "n2": ("google.com/tpu", {"cloud.google.com/gke-tpu-accelerator": "tpu-v5-lite-podslice"}),
    }
    with kubernetes_rig.rig(tmp_path_factory.mktemp("kubernetes")) as rig:
        for node, (resource, labels) in devices.items():
            status = {"capacity": {resource: "4"}, "allocatable": {resource: "4"}}
            rig.ask("PATCH", f"/api/v1/nodes/{node}/status", {"status": status})
            rig.ask("PATCH", f"/api/v1/nodes/{node}", {"metadata": {"labels": labels}})
        yield rig


@pytest.fixture(scope="module")
def site(cluster, tmp_path_factory):
    with site_on(cluster, tmp_path_factory.mktemp("site"), machine_types=SIZES) as running:
        bucket_folder(running)
        yield running
        patiently(lambda: not cluster.leftovers(), "Jobs, pods and Secrets to go")


@pytest.fixture(scope="module")
def busybox(cluster):
    return cluster.registry.push("busybox:1")[0]


def site_with(cluster, folder, **kubernetes):
    return job_site(folder, cluster.config(folder, **kubernetes), machine_types=SIZES)


def small(script, **options):
    return pool(script, **{"machineType": "small"} | options)


def container(image, **spec):
    return small("") | {"containerSpec": {"imageUri": image} | spec}


def await_reason(job, words):
    patiently(lambda: words in job.details().get("waiting", ""), f"it to wait for {words!r}")


def failure_of(job):
    return job.wait("FAILED")["error"]["message"]


def findings_of(site, status=0):
    found = json.loads(site.cli("doctor", "--json", status=status).stdout)
    return {f["check"]: (f["verdict"], f["detail"]) for f in found["checks"]}


def test_a_gang_is_indexed_jobs_whose_specs_hold_nothing_of_the_users(cluster, site, busybox):
    value, word = uuid.uuid4().hex, uuid.uuid4().hex
    site.request("PUT", f"{OWN}/projects/{PROJECT}/secrets/key", json={"value": value})
    script = f"ls /var/run/secrets /buckets; echo ready; sleep 600 # {word}"
    env = {"KEY": "trainyard-secret://key"}
    job = submit(site, small(script, env=env, image=busybox), small(script, env=env, replicas=2))
    job.wait_for_line("ready", WORKER)
    jobs, pods, [secret] = (cluster.items(path, job) for path in (JOBS, PODS, SECRETS))
    shapes = [(j["spec"]["completionMode"], j["spec"]["completions"]) for j in jobs]
    assert shapes == [("Indexed", 1), ("Indexed", 2)]
    assert not any(text in json.dumps([jobs, pods, secret]) for text in (value, word))
    assert any("/var/run/secrets: No such file" in line for line in job.lines(WORKER))
    job.cancel()
    job.wait("CANCELLED")
    patiently(lambda: not cluster.leftovers(), "its Jobs, pods and Secret to go")


def test_an_images_own_settings_hold_unless_the_spec_replaces_them(cluster, site):
    image, digest = cluster.registry.push(
        "settings:1",
        layer_of({"opt/tools/show": SHOW + f"umask 077; echo made > /gcs/{BUCKET}/$1.out\n"}),
        Entrypoint=["show", "first"],
        Cmd=["usual"],
        Env=["PATH=/opt/tools:/bin", "COLOUR=red", "SHAPE=round"],
        WorkingDir="/srv/app",
        User="app",
    )
    env = [{"name": "SHAPE", "value": "flat"}]
    specs = {
        "first usual": {},
        "first --rm a b;`c`": {"args": ["--rm", "a b;`c`"]},
        "own": {"command": ["show"], "args": ["own"]},
    }
    jobs = {said: submit(site, container(image, env=env, **spec)) for said, spec in specs.items()}
    for arguments, job in jobs.items():
        job.wait()
        user = "uid=1234(app) gid=2345(app) groups=44(video)"
        assert job.printed("ran ") == [f"{user} in /srv/app with [{arguments}] red flat /home/app"]
        assert f"{image}@{digest}" in site.cli("jobs", "describe", job.id).stdout
    assert (bucket_folder(site) / "own.out").stat().st_uid == os.getuid()


def test_what_cannot_start_says_why(cluster, site, busybox):
    absent = f"{cluster.registry.host}/busybox:absent"
    cases = [
        (container(absent), "could not be read from its registry"),
        (container(busybox), "neither an ENTRYPOINT nor a CMD"),
        (container(busybox, command=["absent"]), 'cannot run "absent"'),
        (container("localhost/absent", command=["true"]), "is not on its node n"),
        (container(absent, command=["true"]), "could not be pulled"),
    ]
    jobs = [(submit(site, spec), words) for spec, words in cases]
    for job, words in jobs:
        assert words in failure_of(job)
    assert any("Kubernetes, of trainyard-" in line for line in jobs[-1][0].lines())


def test_a_private_image_needs_the_projects_login_even_when_nodes_hold_it(cluster, site):
    registry = cluster.private_registry
    image, _ = registry.push("private:1", Cmd=["/bin/echo", "let in"])
    login = f"{OWN}/projects/{PROJECT}/logins/{quote(registry.host)}"
    site.request("PUT", login, json={"username": LOGIN[0], "password": LOGIN[1]})
    job = submit(site, container(image))
    job.wait()
    assert "let in" in job.lines()
    site.request("DELETE", login)
    assert "could not be pulled" in failure_of(submit(site, container(image, command=["true"])))


def test_a_replica_that_meets_its_memory_limit_says_so(site, busybox):
    hog = "dd if=/dev/zero of=/dev/null bs=200M count=1"
    jobs = [submit(site, small(hog, machineType="tiny", image=i)) for i in ("trainyard", busybox)]
    for job in jobs:
        assert "memory limit" in failure_of(job)


def test_a_users_own_image_serves_on_its_own_port(cluster, site, tmp_path):
    image, _ = cluster.registry.push(
        "server:1",
        python_layer(),
        layer_of({"serve.py": SERVER.replace('int(os.environ["AIP_HTTP_PORT"])', "8080")}),
        Entrypoint=["python3", "/serve.py"],
        Env=["EDITION=first", "PATH=/usr/bin"],
        User="app",
    )
    (tmp_path / "factor").write_text("3")
    endpoint = create_endpoint(site)
    endpoint.deploy(upload(site, tmp_path, image=image))
    [answer] = endpoint.predict([2])["predictions"]
    assert (answer["y"], answer["edition"]) == (6, "first")
    roles = {pod["metadata"]["labels"]["trainyard/role"] for pod in cluster.items(PODS)}
    assert "server" in roles
    endpoint.delete()


def test_machine_types_choose_nodes_and_resources(cluster, tmp_path):
    toleration = {"key": "team", "operator": "Exists"}
    types = {"tin*": {"node_selector": {"disk": "fast"}, "tolerations": [toleration]}}
    cases = [
        ({"machineType": "tiny"}, "n1", {}),
        (
            {"acceleratorType": "NVIDIA_TESLA_T4", "acceleratorCount": 2},
            "n1",
            {"nvidia.com/gpu": "2"},
        ),
        ({"machineType": "ct5lp-hightpu-4t", "tpuTopology": "2x2"}, "n2", {"google.com/tpu": "4"}),
    ]
    with site_with(cluster, tmp_path, machine_types=types) as site:
        jobs = [submit(site, small("echo ready; sleep 600", **machine)) for machine, _, _ in cases]
        for job, (machine, node, devices) in zip(jobs, cases, strict=True):
            job.wait_for_line("ready")
            [spec] = (pod["spec"] for pod in cluster.items(PODS, job))
            limits = spec["containers"][0]["resources"]["limits"]
            assert spec["nodeName"] == node
            assert {name: count for name, count in limits.items() if "/" in name} == devices
            assert (toleration in spec["tolerations"]) == (machine.get("machineType") == "tiny")
            job.cancel()


def test_a_full_quota_is_the_reason_for_waiting(cluster, site):
    quota = {"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}
    with cluster.having(f"/api/v1/namespaces/{NAMESPACE}/resourcequotas", quota):
        job = submit(site, small("true"))
        await_reason(job, "exceeded quota: none")
    job.wait()


def test_a_gang_that_half_fits_runs_nothing_and_gives_its_nodes_back(cluster, tmp_path):
    types = {"tiny": {"node_selector": {"late": "yes"}}}
    with site_with(cluster, tmp_path, machine_types=types, gang_seconds=5) as site:
        job = submit(site, small("echo ran"), small("echo ran", machineType="tiny"))
        await_reason(job, "didn't match Pod's node affinity/selector")
        patiently(lambda: "only 1 of its 2 pods found a node" in job.said(), "it to let go")
        assert "ran" not in job.lines()
        cluster.ask("PATCH", "/api/v1/nodes/n2", {"metadata": {"labels": {"late": "yes"}}})
        job.wait()
        assert job.lines().count("ran") == 1


@pytest.mark.parametrize("victim", ["pod", "pod at once", "job"])
def test_a_gang_restarts_when_its_pod_or_job_is_deleted(cluster, site, busybox, victim):
    script = "[ $TRAINYARD_ATTEMPT != 1 ] || { echo ready; sleep 600; }"
    job = submit(site, small(script), small(script, image=busybox))
    job.wait_for_line("ready", WORKER)
    path = JOBS if victim == "job" else PODS
    name = cluster.items(path, job)[-1]["metadata"]["name"]
    haste = {"gracePeriodSeconds": 0} if victim == "pod at once" else {}
    cluster.ask("DELETE", f"{path}/{name}", propagationPolicy="Background", **haste)
    job.wait()
    assert len(job.summaries()) == 2


def test_a_pod_that_was_given_up_cannot_overwrite_its_successors_file(cluster, site, busybox):
    state = new_flag(site)
    script = f"""
        [ $TRAINYARD_ATTEMPT = 1 ] || {{ echo new > {state.path}; exit; }}
        echo "at $(hostname -i)"; echo ready
        while :; do echo old > {state.path}; sleep 0.1; done
    """
    job = submit(site, small(script, image=busybox))
    job.wait_for_line("ready")
    with cluster.node_lost(job.printed("at ")[0]):
        job.wait()
        time.sleep(1)
        assert job.processes()
        assert state.file.read_text() == "new\n"


def test_an_outpost_that_cannot_start_leaves_its_log_and_events(cluster, tmp_path):
    broken = layer_of({"bin/trainyard": "#!/bin/sh\necho first words; echo last words; exit 9\n"})
    with site_with(cluster, tmp_path, image=cluster.registry.push("broken:1", broken)[0]) as site:
        job = submit(site, small("true"))
        assert "exited with status 9: last words" in failure_of(job)
        assert "outpost: first words" in job.lines()
        assert any(": Scheduled: " in line for line in job.lines())
        assert "last words" in findings_of(site, status=1)["a trial pod"][1]


def test_a_mistake_in_what_the_site_adds_fails_the_job_in_kubernetes_words(cluster, tmp_path):
    with site_with(cluster, tmp_path, pod={"priorityClas": "high"}) as site:
        assert "priorityClas" in failure_of(submit(site, small("true")))
        patiently(lambda: not cluster.items(SECRETS), "its Secret to go")


def test_watches_resume_and_lost_answers_make_nothing_twice(cluster, tmp_path):
    with running_proxy(cluster) as proxy:
        user = {"token": cluster.new_token()}
        kubeconfig = cluster.write_kubeconfig(tmp_path / "config", user, server=proxy.url)
        faults = ("unanswered", 429, 503)
        for words in ("POST secrets", "POST jobs", "DELETE jobs"):
            for fault in faults[:: 1 if "jobs" in words else 3]:
                proxy.spoil(words, fault)

        def lists():
            return sum("/pods?" in r and "watch=true" not in r for r in proxy.requests)

        def watches():
            return sum("/pods?" in r and "watch=true" in r for r in proxy.requests)

        with site_with(cluster, tmp_path, kubeconfig=str(kubeconfig)) as site:
            go_on = new_flag(site)
            job = submit(site, small(f"echo ready; {until_there(go_on.path)}"))
            job.wait_for_line("ready")
            assert len(cluster.items(PODS, job)) == 1

            before = watches()
            proxy.cut_watches()
            wait_for(lambda: watches() > before, "the watch to resume")
            assert lists() == 1
            for count, fault in enumerate(("gone", 410), 2):
                wait_for(lambda: len(proxy.watches) >= 2, "both watches to be open")
                proxy.spoil("pods watch=true", fault)
                proxy.cut_watches()
                wait_for(lambda n=count: lists() == n, "the pods to be listed again")

            with cluster.busy():
                other = submit(site, small("true"))
                await_reason(other, "2 node(s) were unschedulable")
            go_on.set()
            job.wait()
            other.wait()
            assert job.summaries() == [["exited with status 0"]]
            patiently(lambda: not cluster.leftovers(), "all to be deleted")
            assert not proxy.faults


def test_a_plugin_is_asked_again_when_its_token_is_withdrawn(cluster, tmp_path):
    plugin = tmp_path / "plugin"
    plugin.write_text('#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> $NOTES; cat "$1"\n')
    plugin.chmod(0o755)
    credential, notes = tmp_path / "credential", tmp_path / "notes"
    credential.write_text(json.dumps({"status": {"token": "withdrawn"}}))
    run = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin"}
    run |= {"args": [str(credential)], "env": [{"name": "NOTES", "value": str(notes)}]}
    kubeconfig = cluster.write_kubeconfig(tmp_path / "config", {"exec": run})
    with site_with(cluster, tmp_path, kubeconfig=str(kubeconfig)) as site:
        job = submit(site, small("true"))
        await_reason(job, "does not accept our credentials")
        credential.write_text(json.dumps({"status": {"token": cluster.new_token()}}))
        job.wait()
    assert json.loads(notes.read_text().splitlines()[0])["spec"] == {"interactive": False}


def test_doctor_checks_access_rights_and_a_pod(cluster, site, tmp_path):
    found = findings_of(site)
    assert {found[check][0] for check in ("Kubernetes", "rights", "network policy")} == {"ok"}
    for check in ("our address", "storage", "python"):
        assert [v[0] for name, v in found.items() if name.endswith(f": {check}")] == ["ok"]
    patiently(lambda: not cluster.leftovers(), "its pod to go")

    certificate, key = cluster.new_certificate("stranger")
    user = {"client-certificate": str(certificate), "client-key-data": encoded(key)}
    kubeconfig = tmp_path / "config"
    other = Site(tmp_path, cluster.config(tmp_path, kubeconfig=str(kubeconfig)))
    cluster.write_kubeconfig(kubeconfig, user, **{"tls-server-name": "api.rig.invalid"})
    found = findings_of(other, status=1)
    assert 'User "stranger" cannot list' in found["cluster"][1]
    assert found["rights"][1].startswith("we may not create jobs, list jobs")
    cluster.write_kubeconfig(kubeconfig, user, **{"tls-server-name": "other.rig.invalid"})
    assert "is not trusted" in findings_of(other, status=1)["Kubernetes"][1]


def test_the_manifests_run_the_server_and_its_jobs_with_no_root_and_no_shared_files(
    cluster, busybox, tmp_path
):
    """The rig has no Services and no DNS, so the two addresses that they would give are changed."""
    text = (MANIFESTS / "server.yaml").read_text()
    text = text.replace("registry.example.org/trainyard:0.1.0", cluster.image)
    settings, service, server = yaml.safe_load_all(text)
    [program] = server["spec"]["template"]["spec"]["containers"]
    program["env"] += [
        {"name": "KUBERNETES_SERVICE_HOST", "value": HEAD},
        {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
    ]
    tmp_path.chmod(0o777)
    cluster.claim(tmp_path, "trainyard", "home-trainyard-0", "100Gi")
    own, pods = "/api/v1/namespaces/trainyard", "/api/v1/namespaces/trainyard/pods"
    config = yaml.safe_load(settings["data"]["config.yaml"])
    config["executor"]["kubernetes"]["restricted"] = True
    config["containers"] = {"insecure_registries": [f"{HEAD}:*"]}
    config["executor"]["address"] = "POD_IP:8471"
    settings["data"]["config.yaml"] = json.dumps(config)
    own_address = 'sed -i "s/POD_IP/$(hostname -i)/" "$TRAINYARD_HOME/config.yaml" && exec'
    program["command"][2] = program["command"][2].replace("exec", own_address)

    def enforce(level):
        labels = {"pod-security.kubernetes.io/enforce": level}
        cluster.ask("PATCH", f"/api/v1/namespaces/{NAMESPACE}", {"metadata": {"labels": labels}})

    def inside(script):
        return cluster.kubectl("exec", "-n", "trainyard", "trainyard-0", "--", "sh", "-ec", script)

    def is_ready():
        statuses = [
            s for pod in cluster.items(pods) for s in pod["status"].get("containerStatuses", [])
        ]
        return statuses and statuses[0]["ready"]

    enforce("restricted")
    try:
        with (
            cluster.having(f"{own}/configmaps", settings),
            cluster.having(f"{own}/services", service),
            cluster.having("/apis/apps/v1/namespaces/trainyard/statefulsets", server),
        ):
            patiently(is_ready, "the server")
            inside(
                "echo data > /tmp/in; trainyard storage mb gs://b1b; trainyard storage cp /tmp/in gs://b1b/in"
            )
            for image in ("python:3", busybox):
                work = "(cat /gcs/b1b/in; id -u) > /gcs/b1b/out"
                flags = f"--image {image} --no-snapshot --follow"
                inside(f"trainyard jobs submit {flags} -- sh -c '{work}'")
                said = inside(
                    "trainyard storage cat gs://b1b/out; trainyard storage rm gs://b1b/out"
                )
                assert said.split()[:2] == ["data", "65532"]
            patiently(lambda: not cluster.leftovers(), "its jobs to go")
    finally:
        enforce("baseline")
