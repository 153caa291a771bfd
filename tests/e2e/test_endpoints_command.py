"""`trainyard endpoints`, as a newcomer and an operator use it."""

import json
import signal
import subprocess

import pytest
import sklearn

from harness import command, labelled, predict, wait_for, write_csv
from serving_rig import Endpoint, new_flag, serving_site, upload_scripted
from site_rig import PARENT
from sklearn_models import customers, fit_pipeline, saved
from steady_load import steady_load


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving_site(tmp_path_factory.mktemp("command")) as running:
        yield running


def endpoints(site, *args, **options):
    return site.cli("endpoints", *args, **options)


def endpoints_json(site, *args):
    return json.loads(endpoints(site, *args, "--json").stdout)


def answers(site, *args, **options):
    return [
        json.loads(line)
        for line in endpoints(site, "predict", *args, **options).stdout.splitlines()
    ]


def endpoint_named(site, name):
    return Endpoint(site, f"{PARENT[4:]}/endpoints/{name}")


def versions_of(site, name, *scripts):
    first = upload_scripted(site, model_id=name, **scripts[0])
    for script in scripts[1:]:
        upload_scripted(site, parent=first, **script)
    return endpoint_named(site, name)


@pytest.fixture(scope="module")
def churn(site, churn_model):
    """What the deploy printed."""
    site.cli("models", "upload", churn_model)
    return endpoints(site, "deploy", "churn")


@pytest.fixture(scope="module")
def echo(site):
    versions_of(site, "echo", {})
    endpoints(site, "deploy", "echo")


def test_upload_and_deploy_give_a_command_that_works_and_holds_no_token(site, churn):
    assert site.token not in churn.stdout + churn.stderr
    answer = json.loads(subprocess.check_output(["sh", "-c", churn.stdout], stderr=subprocess.PIPE))
    assert answer["predictions"][0]["classes"] == ["no", "yes"]
    assert "churn@1 100%" in endpoints(site, "list").stdout
    described = endpoints(site, "describe", "churn").stdout
    assert "with 100% of the traffic" in described
    assert "READY" in described


def test_a_table_gets_the_answers_of_predict(site, churn, churn_model, tmp_path):
    table = write_csv(tmp_path / "rows.csv", labelled(250, seed=1), delimiter=";")
    expected = [float(row["prob_yes"]) for row in predict(churn_model, table)]
    assert [answer["scores"][1] for answer in answers(site, "churn", table)] == expected
    piped = answers(site, "churn", "-", input=table.read_text())
    assert piped == endpoints_json(site, "predict", "churn", table)["predictions"]

    table.write_text("age,usage,plan\n30,40,pro\n31,old,pro\n")
    assert "usage" in endpoints(site, "predict", "churn", table, status=1).stderr


@pytest.mark.parametrize(
    ("name", "content", "instances"),
    [
        ("request.json", '{"instances": [[1, 2], {"a": 1}]}', [[1, 2], {"a": 1}]),
        ("told.json", '{"parameters": {"answer": 9}, "instances": [1]}', [9]),
        ("list.json", '\ufeff[\r\n {"a": NaN},\r\n {"a": 2},\r\n]', [{"a": None}, {"a": 2}]),
        ("one.json", '{"id": 9007199254740993}', [{"id": 2**53 + 1}]),
        ("one.jsonl", "[1, 2]\n", [[1, 2]]),
        ("words.jsonl", '"a"\n\n"b"\n', ["a", "b"]),
        ("rows.csv", "x;name\n1,5;007\n;b\n2,25;c\n", [[1.5, "007"], [None, "b"], [2.25, "c"]]),
    ],
)
def test_instances_come_in_every_usual_form(site, echo, tmp_path, name, content, instances):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert answers(site, "echo", tmp_path / name, "--batch-size", 1) == instances


def test_bad_instances_are_refused_before_any_is_sent(site, echo, tmp_path):
    (tmp_path / "rows.jsonl").write_text("[1]\n[2]\n[3,,]\n")
    refused = endpoints(
        site, "predict", "echo", tmp_path / "rows.jsonl", "--batch-size=1", status=1
    )
    assert (refused.stdout, "line 3" in refused.stderr) == ("", True)
    assert "no instances" in endpoints(site, "predict", "echo", "[]", status=1).stderr
    assert 'did you mean "echo"' in endpoints(site, "predict", "ehco", "[1]", status=1).stderr


def test_a_new_version_replaces_the_old_with_its_settings_and_no_failed_request(site, tmp_path):
    scripts = {"answer": 1, "seconds": 0.01}, {"load_error": "no weights"}, {"answer": 3}
    endpoint = versions_of(site, "shop", *scripts)
    endpoints(site, "deploy", "shop@1", "--min-replicas", 2, "--option", "concurrency=8")
    with steady_load(endpoint, [{"instances": [0]}], tmp_path) as load:
        failed = endpoints(site, "deploy", "shop@2", status=1)
        load.flow()
        endpoints(site, "deploy", "shop@3")
        load.flow()
    assert (load.failures(), load.lost) == ([], 0)
    assert "no weights" in failed.stderr
    assert "shop@1 still has its traffic" in failed.stderr
    assert "no weights" in endpoints(site, "logs", "shop").stdout
    assert "no weights" not in endpoints(site, "logs", "shop", "@3").stdout

    [left] = endpoint.deployments().values()
    assert (left["options"], len(left["replicas"])) == ({"concurrency": 8}, 2)
    assert answers(site, "shop", "[0]") == [3]
    assert "--force" in endpoints(site, "delete", "shop", status=1).stderr
    endpoints(site, "delete", "shop", "--force")
    assert endpoint.processes(left["id"]) == []


def test_ctrl_c_gives_up_a_deploy(site):
    endpoint = versions_of(site, "stuck", {"load_after": new_flag(site).path})
    endpoints(site, "create", "stuck")
    deploying = subprocess.Popen(
        command("endpoints", "deploy", "stuck", "--home", site.home), stderr=subprocess.PIPE
    )
    wait_for(lambda: any(d["replicas"] for d in endpoint.deployments().values()), "a replica")
    deploying.send_signal(signal.SIGINT)
    assert b"cancelled" in deploying.communicate()[1]
    assert (deploying.returncode, endpoint.deployments()) == (1, {})


def test_traffic_is_shared_scaled_and_taken_away_by_version(site):
    endpoint = versions_of(site, "pair", {}, {})
    first = endpoints_json(site, "deploy", "pair@1")["deployment"]["id"]
    second = endpoints_json(site, "deploy", "pair@2", "--traffic", 10)["deployment"]["id"]
    assert endpoint.split() == {first: 90, second: 10}
    endpoints(site, "split", "pair", "@1=30", "pair@2=70%")
    assert endpoint.split() == {first: 30, second: 70}
    assert "(pair@2)" in endpoints(site, "split", "pair", "@3=100", status=1).stderr
    assert "name one" in endpoints(site, "undeploy", "pair", status=1).stderr

    flags = "--min-replicas", 0, "--max-replicas", 3, "--option", "idle_seconds=90"
    scaled = endpoints(site, "scale", "pair", "@1", *flags, "--warm-up", "[[5]]").stdout
    assert "0 to 3 x n1-standard-2, aiming at 60% CPU, and none after 90 s idle" in scaled
    options = endpoints_json(site, "scale", "pair", first, "--option", "idle_seconds=")["options"]
    assert options == {"warm_up": [{"instances": [[5]]}]}
    endpoints(site, "undeploy", "pair", "@2")
    assert endpoint.split() == {first: 100}


def test_the_timeline_and_the_samples_show_what_was_asked(site):
    endpoint = versions_of(site, "watched", {})
    endpoints(site, "deploy", "watched")
    assert "--sample" in endpoints(site, "requests", "watched").stderr
    endpoints(site, "requests", "watched", "--sample", 1)
    endpoint.predict(["\x1b[2J\x9b"])
    endpoint.predict([1], {"status": 400}, status=400)

    def shown(*args):
        return endpoints(site, *args).stdout

    wait_for(lambda: "2 requests, 1 bad; p50" in shown("timeline", "watched"), "the counts")
    assert "Deployed watched@1 for admin." in shown("timeline", "watched", "--step", "1m")
    wait_for(lambda: len(shown("requests", "watched").splitlines()) == 2, "the samples")
    assert shown("requests", "watched").replace("\n", "").isprintable()
    assert json.loads(shown("requests", "watched", "--errors"))["status"] == 400
    assert (
        "must be like 20m" in endpoints(site, "timeline", "watched", "--since=x", status=1).stderr
    )


def test_deploy_names_each_package_that_differs_from_training(site, tmp_path):
    folder = saved(tmp_path / "pipeline", fit_pipeline())
    (folder / "requirements.txt").write_text("Scikit_Learn==0.24.2\nleft-pad==1.0\n")
    differences = [f"scikit-learn {sklearn.__version__} (trained with 0.24.2)", "left-pad 1.0"]
    site.cli("models", "upload", folder)
    told = [endpoints(site, "deploy", "pipeline").stderr]
    told += [endpoints(site, verb, "pipeline").stdout for verb in ("describe", "timeline", "logs")]

    customers(3)[0].to_csv(tmp_path / "rows.csv", index=False)
    assert len(answers(site, "pipeline", tmp_path / "rows.csv", "--objects")) == 3

    (folder / "model.joblib").write_bytes(b"cut short")
    site.cli("models", "upload", folder)
    told.append(endpoints(site, "deploy", "pipeline", status=1).stderr)
    for text in told:
        assert all(difference in text for difference in differences), text
