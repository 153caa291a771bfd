"""Fills the queue from several projects, and reads it."""

from job_rig import Job, job_of
from members import OWN
from site_rig import PARENT, PROJECT


def submit_as(site, *pools, project=PROJECT, priority=None, **spec):
    job = job_of(*pools, **spec)
    if priority is not None:
        job["labels"] = {"trainyard-priority": str(priority)}
    return Job(site, site.post(f"{PARENT.replace(PROJECT, project)}/customJobs", job)["name"])


def queue(site, project=PROJECT, **options):
    return site.get(f"{OWN}/projects/{project}/queue", **options)


def places(site, project=PROJECT):
    return {entry["id"]: entry["position"] for entry in queue(site, project)["waiting"]}


def occupy(site, script="exec sleep 600", **spec):
    job = submit_as(site, script, **spec)
    job.wait_for_state("RUNNING")
    return job


def causes(site, project=PROJECT):
    return {entry["id"]: entry["cause"] for entry in queue(site, project)["waiting"]}
