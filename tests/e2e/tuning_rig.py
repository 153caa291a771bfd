"""Submits HyperparameterTuningJobs over plain HTTP, with trials that are shell scripts."""

from harness import wait_for
from job_rig import Job, pool
from site_rig import PARENT

TUNINGS = f"{PARENT}/hyperparameterTuningJobs"

# Each --NAME=VALUE becomes a variable. `report VALUE [STEP [METRIC]]` appends to the metric file.
PRELUDE = """
for argument; do export "${argument#--}"; done
report() {
    printf '{"%s": "%s", "global_step": "%s"}\\n' ${3:-score} $1 ${2:-0} >> $CLOUD_ML_HP_METRIC_FILE
}
"""


def doubles(name, low, high, **more):
    return {"parameterId": name, "doubleValueSpec": {"minValue": low, "maxValue": high}} | more


def integers(name, low, high, **more):
    return {"parameterId": name, "integerValueSpec": {"minValue": low, "maxValue": high}} | more


def discrete(name, *values, **more):
    return {"parameterId": name, "discreteValueSpec": {"values": values}} | more


def categories(name, *values, **more):
    return {"parameterId": name, "categoricalValueSpec": {"values": values}} | more


def when(kind, values, spec):
    return {f"parent{kind}Values": {"values": values}, "parameterSpec": spec}


def study_of(*parameters, goal="MAXIMIZE", **more):
    return {"metrics": [{"metricId": "score", "goal": goal}], "parameters": parameters} | more


def grid_of(count, **more):
    """Trial N gets n=N."""
    return study_of(integers("n", 1, count), algorithm="GRID_SEARCH", **more)


def trial_pool(script, **options):
    made = pool(PRELUDE + script, machineType="e2-highcpu-2", **options)
    made["containerSpec"]["command"].append("trial")  # $0
    return made


def tuning_of(script, study, trials, parallel=1, spec=None, **more):
    return {
        "displayName": "tuning",
        "studySpec": study,
        "maxTrialCount": trials,
        "parallelTrialCount": parallel,
        "trialJobSpec": {"workerPoolSpecs": [trial_pool(script)]} | (spec or {}),
    } | more


def values_of(trial):
    return {p["parameterId"]: p["value"] for p in trial.get("parameters", [])}


def metrics_of(measurement):
    return {m["metricId"]: m.get("value", 0) for m in measurement["metrics"]}


def score_of(trial):
    final = trial.get("finalMeasurement")
    return final and metrics_of(final)["score"]


class Tuning(Job):
    def trials(self):
        return self.get().get("trials", [])

    def job_of(self, trial):
        return Job(self.site, trial["customJob"])

    def wait_for_trial(self, number, condition):
        def found():
            trials = self.trials()
            return len(trials) >= number and condition(trials[number - 1]) and trials[number - 1]

        return wait_for(found, f"trial {number}")


def tune(site, *arguments, **options):
    return Tuning(site, site.post(TUNINGS, tuning_of(*arguments, **options))["name"])
