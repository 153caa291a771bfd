"""Vizier's studies and trials over REST. Google's client is in test_tuning_sdk.py."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from harness import wait_for
from members import add_user, unique
from site_rig import PARENT, PROJECT, running_site
from tuning_rig import (
    categories,
    doubles,
    grid_of,
    integers,
    score_of,
    study_of,
    values_of,
    when,
)

STUDIES = f"{PARENT}/studies"


def measurement(score, step=None, **more):
    metrics = [{"metricId": k, "value": v} for k, v in ({"score": score} | more).items()]
    return {"metrics": metrics, "stepCount": step}


def parameters(**values):
    return [{"parameterId": name, "value": value} for name, value in values.items()]


@dataclass
class Study:
    site: object
    name: str

    def wait(self, operation):
        def done():
            now = self.site.get(f"/v1/{operation['name']}")
            return now.get("done") and now

        return wait_for(done, "the operation")

    def ask(self, client="me", count=1, status=200, **more):
        body = {"clientId": client, "suggestionCount": count} | more
        return self.site.post(f"/v1/{self.name}/trials:suggest", body, status=status)

    def answer(self, *arguments, **options):
        return self.wait(self.ask(*arguments, **options))["response"]

    def suggest(self, *arguments, **options):
        return self.answer(*arguments, **options).get("trials", [])

    def create(self, status=200, **trial):
        return self.site.post(f"/v1/{self.name}/trials", trial, status=status)

    def act(self, trial, verb, status=200, **body):
        return self.site.post(f"/v1/{trial['name']}:{verb}", body, status=status)

    def complete(self, trial, score, **more):
        return self.act(trial, "complete", finalMeasurement=measurement(score, **more))

    def measure(self, trial, score, step):
        return self.act(trial, "addTrialMeasurement", measurement=measurement(score, step))

    def should_stop(self, trial):
        response = self.wait(self.act(trial, "checkTrialEarlyStoppingState"))["response"]
        return response.get("shouldStop", False)

    def optimal(self):
        answer = self.site.post(f"/v1/{self.name}/trials:listOptimalTrials")
        return [trial["id"] for trial in answer.get("optimalTrials", [])]


def create(site, spec):
    return Study(
        site, site.post(STUDIES, {"displayName": unique("study"), "studySpec": spec})["name"]
    )


def ids(trials):
    return [int(trial["id"]) for trial in trials]


def test_a_study_is_found_by_its_display_name_which_no_other_may_have(site):
    body = {"displayName": unique("it's"), "studySpec": grid_of(2)}
    study = site.post(STUDIES, body)
    assert study["state"] == "ACTIVE"
    site.post(STUDIES, body, status=409)
    elsewhere = site.post(STUDIES.replace("us-central1", "us-central"), body)
    lookup = {"displayName": body["displayName"]}
    assert site.post(f"{STUDIES}:lookup", lookup) == study != elsewhere

    [trial] = Study(site, study["name"]).suggest()
    site.request("DELETE", f"/v1/{study['name']}")
    site.get(f"/v1/{trial['name']}", status=404)
    site.post(f"{STUDIES}:lookup", lookup, status=404)


def test_a_client_gets_its_own_trial_back_until_it_completes_it(site):
    study = create(site, grid_of(20))
    [first] = study.suggest("a")
    assert (first["state"], first["clientId"]) == ("ACTIVE", "a")
    assert study.suggest("a") == [first] == [site.get(f"/v1/{first['name']}")]
    assert ids(study.suggest("b")) == [2]
    assert ids(study.suggest("a", 2)) == [1, 3]
    study.complete(first, 1)
    assert ids(study.suggest("a", 10)) == list(range(3, 13))
    site.request("DELETE", f"/v1/{study.name}/trials/12")
    assert ids(study.suggest("c")) == [13]
    assert ids(site.get(f"/v1/{study.name}/trials")["trials"]) == [*range(1, 12), 13]
    quick = study.ask("d")
    assert quick["done"]
    assert quick["metadata"]["clientId"] == "d"
    assert study.wait(quick) == quick


def test_clients_at_once_share_no_point_and_a_spent_space_completes_the_study(site):
    study = create(site, study_of(integers("a", 1, 4), categories("b", "x", "y", "z")))
    with ThreadPoolExecutor(8) as pool:
        trials = [
            t for some in pool.map(lambda i: study.suggest(f"c{i}", 2), range(8)) for t in some
        ]
    points = sorted(tuple(values_of(trial).values()) for trial in trials)
    assert points == [(a, b) for a in (1, 2, 3, 4) for b in "xyz"]
    answer = study.answer("late")
    assert answer["studyState"] == "COMPLETED"
    assert "trials" not in answer


def test_a_log_scale_has_real_bounds_and_weighs_decades_alike(site):
    log = {"scaleType": "UNIT_LOG_SCALE"}
    spec = study_of(doubles("x", 1e-4, 1, **log), integers("n", 1, 9999, **log), algorithm=3)
    points = [values_of(trial) for trial in create(site, spec).suggest(count=256)]
    assert all(1e-4 <= p["x"] <= 1 and p["n"] in range(1, 10000) for p in points)
    for name, decades in [("x", range(-4, 0)), ("n", range(4))]:
        found = [math.floor(math.log10(point[name])) for point in points]
        assert all(24 < found.count(decade) < 104 for decade in decades)  # 64, and 5.8 sigma


def test_the_search_closes_in_and_infeasible_trials_do_not_mislead_it(site):
    study = create(site, study_of(doubles("x", -5, 5), goal="MINIMIZE"))
    scores = {}
    for _ in range(16):
        [trial] = study.suggest()
        x = values_of(trial)["x"]
        done = study.complete(trial, (x - 1.7) ** 2 if x > -2 else "-Infinity")
        assert done["state"] == ("SUCCEEDED" if x > -2 else "INFEASIBLE")
        scores[trial["id"]] = score_of(done) if x > -2 else math.inf
    assert study.optimal() == [min(scores, key=scores.get)]
    assert min(scores.values()) < 0.01


def test_how_a_trial_may_be_completed(site):
    study = create(site, grid_of(9, measurementSelectionType="BEST_MEASUREMENT"))
    measured, silent, refused, wrong = study.suggest(count=4)
    for score, step in [(1, 1), (2, 3), (7, 2)]:
        last = study.measure(measured, score, step)
    assert [m["stepCount"] for m in last["measurements"]] == ["1", "2", "3"]
    assert study.optimal() == []
    assert score_of(study.act(measured, "complete")) == 7
    assert "already ended" in study.act(measured, "complete", 400)["error"]["message"]
    study.act(measured, "addTrialMeasurement", 400, measurement=measurement(1))
    assert study.act(silent, "complete")["state"] == "INFEASIBLE"
    body = {"trialInfeasible": True, "infeasibleReason": "no", "finalMeasurement": measurement(99)}
    assert study.act(refused, "complete", **body)["infeasibleReason"] == "no"
    other = {"metrics": [{"metricId": "other"}]}
    error = study.act(wrong, "complete", 400, finalMeasurement=other)["error"]
    assert 'lacks the study\'s metric "score"' in error["message"]
    assert study.optimal() == ["1"]


def test_the_optimal_trials_of_several_metrics_are_their_pareto_front(site):
    metrics = [{"metricId": "score"}, {"metricId": "cost", "goal": "MINIMIZE"}]
    study = create(site, grid_of(9) | {"metrics": metrics})
    results = [(1, 1), (2, 3), (3, 3), ("NaN", 0), (0, 0)]
    for trial, (score, cost) in zip(study.suggest(count=5), results, strict=True):
        study.complete(trial, score, cost=cost)
    assert study.optimal() == ["1", "3", "5"]


def test_trials_that_a_user_makes(site):
    child = when("Categorical", ["sgd"], doubles("momentum", 0, 1))
    optimiser = categories("optimiser", "adam", "sgd", conditionalParameterSpecs=[child])
    study = create(site, study_of(optimiser, integers("n", 1, 3)))
    known = study.create(
        parameters=parameters(optimiser="adam", n=2), finalMeasurement=measurement(5)
    )
    assert (known["state"], study.optimal()) == ("SUCCEEDED", ["1"])
    whole = study.create(parameters=parameters(optimiser="adam", n=3))
    assert whole["state"] == "REQUESTED"
    study.create(parameters=parameters(optimiser="sgd"))

    first, second, third = study.suggest(count=3)
    assert ids([first, second, third]) == [2, 3, 4]
    assert values_of(first) == values_of(whole)
    assert values_of(second)["optimiser"] == "sgd"
    assert len(values_of(second)) == 3
    for values, words in [
        ({"n": 4}, '4 is not a value that "n" can have'),
        ({"optimizer": "sgd"}, 'did you mean "optimiser"'),
        ({"optimiser": "adam", "momentum": 0.5}, '"momentum" needs a value of "optimiser"'),
    ]:
        assert words in study.create(400, parameters=parameters(**values))["error"]["message"]
    study.create(400, parameters=parameters(n=1), finalMeasurement=measurement(1))


def test_each_suggestion_lies_in_its_context(site):
    study = create(site, study_of(doubles("load", 0, 1), integers("day", 1, 7), doubles("x", 0, 1)))
    for turn in range(5):
        wishes = [{"day": 2, "load": turn / 8}, {"day": 6}]
        contexts = [{"parameters": parameters(**wish)} for wish in wishes]
        for wish, trial in zip(wishes, study.suggest(count=2, contexts=contexts), strict=True):
            assert values_of(trial).items() >= wish.items()
            study.complete(trial, values_of(trial)["x"])
    study.ask(count=3, contexts=contexts, status=400)
    study.ask(contexts=[{"parameters": parameters(day=8)}], status=400)


def test_a_lagging_trial_is_told_to_stop(site):
    study = create(site, grid_of(9, medianAutomatedStoppingSpec={}))
    *peers, good, bad, stopped = study.suggest(count=6)
    study.measure(good, 9, 1)
    study.measure(bad, 0, 1)
    assert not study.should_stop(bad)  # it has no peers yet
    for peer in peers:
        study.measure(peer, 4, 1)
        study.act(peer, "complete")
    assert (study.should_stop(good), study.should_stop(bad)) == (False, True)
    assert site.get(f"/v1/{bad['name']}")["state"] == "STOPPING"
    assert study.act(bad, "complete")["state"] == "SUCCEEDED"
    assert study.act(stopped, "stop")["state"] == "STOPPING"
    assert study.should_stop(stopped)


def test_a_study_ends_at_its_count_of_trials(site):
    study = create(site, grid_of(9, studyStoppingConfig={"maxNumTrials": 3}))
    assert ids(study.suggest(count=5)) == [1, 2, 3]
    assert site.get(f"/v1/{study.name}")["state"] == "COMPLETED"


@pytest.mark.parametrize(
    ("role", "project", "reads"), [("viewer", PROJECT, 200), ("admin", "other", 403)]
)
def test_only_those_with_the_right_may_read_or_change_a_study(site, role, project, reads):
    study = create(site, grid_of(3))
    [trial] = study.suggest()
    site.get(f"/v1/projects/{project}/locations/-/studies")  # so that the project exists
    token = add_user(site, role, project).token
    site.post(f"/v1/{study.name}/trials:listOptimalTrials", token=token, status=reads)
    lookup = {"displayName": site.get(f"/v1/{study.name}")["displayName"]}
    site.post(f"{STUDIES}:lookup", lookup, token=token, status=reads)
    ask = {"clientId": "me", "suggestionCount": 1}
    site.post(f"/v1/{study.name}/trials:suggest", ask, token=token, status=403)
    site.post(f"/v1/{study.name}/trials", {"state": "REQUESTED"}, token=token, status=403)
    for verb in ("complete", "stop", "checkTrialEarlyStoppingState"):
        site.post(f"/v1/{trial['name']}:{verb}", token=token, status=403)


def test_a_killed_server_answers_what_it_had_been_asked(tmp_path):
    with running_site(tmp_path) as site:
        study = create(site, study_of(doubles("x", 0, 1), doubles("y", 0, 1)))
        for trial in study.suggest(count=8):
            study.complete(trial, values_of(trial)["x"])
        operations = [study.ask(f"client {i}", 50) for i in range(3)]
        assert not any(operation.get("done") for operation in operations)
        site.kill()
        site.start()
        trials = [t for o in operations for t in study.wait(o)["response"]["trials"]]
        assert ids(trials) == list(range(9, 159))
