"""Schedules, through Google's SDK."""

from google.cloud import aiplatform
from kfp import compiler, dsl

from harness import wait_for
from members import unique
from pipeline_rig import Run, add
from site_rig import PROJECT, REGION


@dsl.pipeline(name="sum")
def total(a: int) -> int:
    return add(a=a, b=2).output


def test_a_schedule_is_made_paused_changed_and_lists_its_runs(google, tmp_path):
    bucket, name, path = unique("runs"), unique("nightly"), str(tmp_path / "sum.yaml")
    google.make_bucket(bucket)
    compiler.Compiler().compile(total, path)
    aiplatform.init(project=PROJECT, location=REGION)
    job = aiplatform.PipelineJob("sum", path, None, f"gs://{bucket}", {"a": 40})
    schedule = job.create_schedule(
        "TZ=Europe/Paris 30 2 * * *", name, start_time="2091-07-01T12:00:00Z", max_run_count=1
    )
    assert schedule.gca_resource.next_run_time.isoformat() == "2091-07-02T00:30:00+00:00"
    [listed] = aiplatform.PipelineJobSchedule.list(
        filter=f'display_name="{name}" AND state="ACTIVE"'
    )
    assert listed.resource_name == schedule.resource_name

    schedule.pause()
    assert schedule.state.name == "PAUSED"
    schedule.update(cron="* * * * * *", start_time="2020-01-01T00:00:00Z")
    schedule.resume()
    wait_for(schedule.done, "the schedule to complete")
    [run] = schedule.list_jobs()
    assert Run(google, run.resource_name).result() == 42
    schedule.delete()
    assert aiplatform.PipelineJobSchedule.list(filter=f'display_name="{name}"') == []
