"""A Vertex AI user's program, which test_tuning_sdk.py runs: IMAGE. It asserts as it goes."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.api_core import exceptions
from google.cloud import aiplatform
from google.cloud.aiplatform import hyperparameter_tuning as hpt
from google.cloud.aiplatform.vizier import Study
from google.cloud.aiplatform.vizier import pyvizier as vz
from google.cloud.aiplatform_v1 import VizierServiceClient, types

[IMAGE] = sys.argv[1:]
PARENT = "projects/demo/locations/us-central1"
State = types.Trial.State

# The best value is among the first of 150 reports, and so has left the file by the end.
TRAINER = """
import argparse, sys, time, hypertune
parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float)
parser.add_argument("--fate", default="learns")
parser.add_argument("--layers", type=int, default=0)
parser.add_argument("--batch", type=int, default=0)
flags = parser.parse_args()
if flags.fate == "crashes":
    sys.exit("no luck")
reporter = hypertune.HyperTune()
values = {"learns": [flags.layers + flags.batch if i == 2 else -i for i in range(150)],
          "diverges": [1e9, float("nan")], "explodes": [float("inf")], "says nothing": []}
for step, value in enumerate(values[flags.fate]):
    reporter.report_hyperparameter_tuning_metric("score", value, global_step=step)
    time.sleep(1 if step == 2 else 0)
"""


def tuning_job(name, parameters, trials, **options):
    container = {"image_uri": IMAGE, "command": ["python", "-c", TRAINER]}
    pool = {"machine_spec": {"machine_type": "n1-standard-4"}, "replica_count": 1}
    trial = aiplatform.CustomJob(name, [pool | {"container_spec": container}])
    return aiplatform.HyperparameterTuningJob(
        name, trial, {"score": "maximize"}, parameters, trials, 2, **options
    )


def values_of(trial):
    return {p.parameter_id: p.value for p in trial.parameters}


def fates(*names, **more):
    return {"fate": hpt.CategoricalParameterSpec(names, **more)}


def a_space_smaller_than_the_budget():
    children = {
        "layers": hpt.IntegerParameterSpec(1, 2, "log", parent_values=["learns"]),
        "batch": hpt.DiscreteParameterSpec([16, 32], "linear", parent_values=["learns"]),
    }
    space = fates("learns", "diverges", "explodes", conditional_parameter_spec=children)
    job = tuning_job("small", space, 20)
    job.run()
    results = {}
    for trial in job.trials:
        values = values_of(trial)
        if values["fate"] == "learns":
            assert trial.state == State.SUCCEEDED
            assert trial.final_measurement.step_count == 2
            results[values["layers"], values["batch"]] = trial.final_measurement.metrics[0].value
        else:
            assert trial.state == State.INFEASIBLE
            assert not trial.final_measurement
            assert list(values) == ["fate"]
    assert len(job.trials) == 6
    assert results == {(1, 16): 17, (2, 16): 18, (1, 32): 33, (2, 32): 34}
    assert [j.name for j in job.list('display_name="small"')] == [job.name]
    job.delete()


def nothing_is_feasible():
    space = fates("diverges") | {"rate": hpt.DoubleParameterSpec(1e-4, 1e-1, "log")}
    job = tuning_job("hopeless", space, 2, search_algorithm="random")
    job.run()
    assert [trial.state for trial in job.trials] == [State.INFEASIBLE] * 2
    assert all(1e-4 <= values_of(trial)["rate"] <= 1e-1 for trial in job.trials)


def too_many_failures():
    space = fates("crashes", "says nothing") | {"layers": hpt.IntegerParameterSpec(1, 9, "linear")}
    job = tuning_job("failing", space, 18, max_failed_trial_count=2)
    with pytest.raises(RuntimeError, match="maxFailedTrialCount"):
        job.run()
    assert len(job.trials) <= 3


def a_log_scale_from_zero():
    job = tuning_job("refused", {"rate": hpt.DoubleParameterSpec(0, 1, "log")}, 2)
    with pytest.raises(exceptions.InvalidArgument, match='"rate"'):
        job.run()


def measurement(value, step=0):
    return {"step_count": step, "metrics": [{"metric_id": "loss", "value": value}]}


def every_method_of_vizier(transport):
    options = {"api_endpoint": "us-central1-aiplatform.googleapis.com"}
    client = VizierServiceClient(transport=transport, client_options=options)
    spec = {
        "metrics": [{"metric_id": "loss", "goal": "MINIMIZE"}],
        "parameters": [{"parameter_id": "x", "double_value_spec": {"max_value": 1}}],
        "median_automated_stopping_spec": {},
    }
    wish = {"display_name": transport, "study_spec": spec}
    study = client.create_study(parent=PARENT, study=wish)
    with pytest.raises(exceptions.Conflict):
        client.create_study(parent=PARENT, study=wish)
    assert client.lookup_study({"parent": PARENT, "display_name": transport}) == study
    assert client.get_study(name=study.name) == study
    assert study in client.list_studies(parent=PARENT)

    own = types.Trial(parameters=[types.Trial.Parameter(parameter_id="x", value=0.25)])
    client.create_trial(parent=study.name, trial=own)
    asking = client.suggest_trials({"parent": study.name, "suggestion_count": 6, "client_id": "me"})
    *peers, lagging, stopped, broken = asking.result().trials
    assert asking.metadata.client_id == "me"
    assert values_of(peers[0]) == {"x": 0.25}
    for value, trial in enumerate([*peers, lagging]):
        client.add_trial_measurement(
            {"trial_name": trial.name, "measurement": measurement(value, 1)}
        )
    for trial in peers:
        assert client.complete_trial({"name": trial.name}).state == State.SUCCEEDED
    assert (
        client.check_trial_early_stopping_state({"trial_name": lagging.name}).result().should_stop
    )
    assert client.stop_trial({"name": stopped.name}).state == State.STOPPING
    client.complete_trial({"name": broken.name, "final_measurement": measurement(-math.inf)})
    assert client.get_trial(name=broken.name).state == State.INFEASIBLE
    [best] = client.list_optimal_trials(parent=study.name).optimal_trials
    assert (best.id, best.final_measurement.metrics[0].value) == ("1", 0)
    client.delete_trial(name=stopped.name)
    listed = client.list_trials({"parent": study.name, "page_size": 2})
    assert [trial.id for trial in listed] == ["1", "2", "3", "4", "6"]
    client.delete_study(name=study.name)
    with pytest.raises(exceptions.NotFound):
        client.get_study(name=study.name)


def the_wrapper_of_vizier():
    problem = vz.StudyConfig(algorithm=vz.Algorithm.GRID_SEARCH)
    goal = vz.ObjectiveMetricGoal.MAXIMIZE
    problem.metric_information.append(vz.MetricInformation("score", goal=goal))
    problem.search_space.root.add_int_param("n", 1, 3)
    Study.create_or_load("wrapped", problem)
    study = Study.create_or_load("wrapped", problem)
    for trial in [*study.suggest(), *study.suggest(count=2, worker="me")]:
        trial.complete(vz.Measurement({"score": trial.parameters["n"].value % 3}))
    assert len(study.trials()) == 3
    assert [trial.parameters["n"].value for trial in study.optimal_trials()] == [2]


aiplatform.init(project="demo", location="us-central1", staging_bucket="gs://staging")
aiplatform.jobs._JOB_WAIT_TIME = 0.2  # between two looks at a job, in place of 5 s
with ThreadPoolExecutor(6) as threads:
    jobs = [a_space_smaller_than_the_budget, nothing_is_feasible, too_many_failures]
    others = [a_log_scale_from_zero, the_wrapper_of_vizier]
    futures = [threads.submit(scenario) for scenario in [*jobs, *others]]
    futures += [threads.submit(every_method_of_vizier, way) for way in ("grpc", "rest")]
    for future in futures:
        future.result()
