"""MLflow's REST API, without its client."""

from dataclasses import dataclass

from members import unique
from site_rig import PROJECT

OPEN_A_RUN = """
curl -fsS -H "Authorization: Bearer $MLFLOW_TRACKING_TOKEN" -d '{}' -o /dev/null \\
    "$MLFLOW_TRACKING_URI/api/2.0/mlflow/runs/create" || exit 9
"""


def pairs(values):
    return [{"key": key, "value": value} for key, value in (values or {}).items()]


def point(key, value, step=0, timestamp=1000):
    return {"key": key, "value": value, "step": step, "timestamp": timestamp}


def values(run, section):
    return {pair["key"]: pair["value"] for pair in run["data"][section]}


@dataclass
class Tracking:
    site: object
    project: str = PROJECT
    token: str | None = None

    def request(self, method, path, **options):
        path = f"/mlflow/{self.project}/api/2.0/{path}"
        return self.site.request(method, path, token=self.token, **options)

    def get(self, path, /, status=200, **query):
        return self.request("GET", f"mlflow/{path}", params=query, status=status).json()

    def post(self, path, status=200, **body):
        return self.request("POST", f"mlflow/{path}", json=body, status=status).json()

    def artifact(self, method, path, **options):
        return self.request(method, f"mlflow-artifacts/artifacts/{path}", **options)

    def experiment(self, name=None):
        return self.post("experiments/create", name=name or unique("trial"))["experiment_id"]

    def start(self, experiment, name="", params=None, metrics=None):
        """Returns the run's id."""
        info = self.post("runs/create", experiment_id=experiment, run_name=name)["run"]["info"]
        points = [point(key, value) for key, value in (metrics or {}).items()]
        self.post("runs/log-batch", run_id=info["run_id"], params=pairs(params), metrics=points)
        return info["run_id"]

    def run(self, run_id):
        return self.get("runs/get", run_id=run_id)["run"]

    def search(self, experiment, condition="", **fields):
        query = {"experiment_ids": [experiment], "filter": condition} | fields
        return self.post("runs/search", **query)["runs"]

    def names(self, experiment, condition="", **fields):
        return [run["info"]["run_name"] for run in self.search(experiment, condition, **fields)]

    def history(self, run_id, key):
        found = self.get("metrics/get-history", run_id=run_id, metric_key=key)["metrics"]
        return [(metric["step"], metric["value"]) for metric in found]
