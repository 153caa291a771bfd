"""Makes PersistentResources over plain HTTP, and watches them."""

import contextlib
from dataclasses import dataclass

from harness import wait_for
from job_rig import pool as workers
from job_rig import submit
from site_rig import PARENT

POOLS = f"{PARENT}/persistentResources"


def shape(least=1, most=None, machine="n1-standard-4", **fields):
    counts = {"minReplicaCount": least, "maxReplicaCount": most}
    size = {"autoscalingSpec": counts} if most else {"replicaCount": least}
    return {"machineSpec": {"machineType": machine}} | size | fields


def finished(site, operation):
    """The operation, once it has ended."""
    path = f"/v1/{operation['name']}"
    return wait_for(lambda: (now := site.get(path)).get("done") and now, f"{path} to end")


@dataclass
class Pool:
    site: object
    id: str
    creation: dict

    @property
    def path(self):
        return f"{POOLS}/{self.id}"

    def get(self, **options):
        return self.site.get(self.path, **options)

    def state(self):
        return self.get()["state"]

    def details(self, **options):
        return self.site.get(f"/trainyard{self.path}", **options)

    def counts(self):
        """Each resource pool's size, and how much of it is in use."""
        pools = self.get()["resourcePools"]
        return [(int(p["replicaCount"]), int(p.get("usedReplicaCount", 0))) for p in pools]

    def warm(self):
        """Its details, once all that it keeps warm is ready or has failed."""
        return wait_for(
            lambda: (now := self.details()).get("isWarming") is False and now, "a warm pool", 240
        )

    def submit(self, *pools, machine="n1-standard-4", **spec):
        pools = [workers(p, machineType=machine) if isinstance(p, str) else p for p in pools]
        return submit(self.site, *pools, persistentResourceId=self.id, **spec)

    def update(self, mask, status=200, **fields):
        query = {"updateMask": mask}
        return self.site.request("PATCH", self.path, status, params=query, json=fields).json()

    def set_options(self, status=200, token=None, **options):
        path = f"/trainyard{self.path}/options"
        return self.site.request("PATCH", path, status, token, json=options).json()

    def delete(self, status=200, **options):
        return self.site.request("DELETE", self.path, status, **options).json()


def create(site, name, *shapes, status=200, token=None, **fields):
    """Only begins it. `options` goes by our own route. A refusal gives its message."""
    path = f"/trainyard{POOLS}" if "options" in fields else POOLS
    body = {"resourcePools": list(shapes or [shape()])} | fields
    query = {"persistentResourceId": name}
    answer = site.post(path, body, params=query, status=status, token=token)
    return Pool(site, name, answer) if status == 200 else answer["error"]["message"]


def delete_all(site):
    for resource in site.get(POOLS).get("persistentResources", []):
        path = f"/v1/{resource['name']}"
        site.request("DELETE", path, status=None)
    wait_for(lambda: not site.get(POOLS), "the pools to go")


@contextlib.contextmanager
def running_pool(site, name, *shapes, **fields):
    pool = create(site, name, *shapes, **fields)
    try:
        assert "error" not in finished(site, pool.creation)
        yield pool
    finally:
        delete_all(site)
