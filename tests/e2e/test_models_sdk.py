"""The registry, through Google's SDK and gcloud."""

import json

import joblib
import pytest
from google.api_core import exceptions
from google.cloud import aiplatform, aiplatform_v1, storage
from sklearn.linear_model import LogisticRegression

from members import unique
from model_rig import Shelf, read_files
from site_rig import REGION

IMAGE = "us-docker.pkg.dev/vertex-ai/prediction/sklearn-cpu.1-5:latest"
SCHEMA = "gs://google-cloud-aiplatform/schema/modelevaluation/classification_metrics_1.0.0.yaml"


@pytest.fixture(params=["grpc", "rest"])
def shelf(request, google):
    """The SDK, in a project of its own. Its settings are global, so they are put back."""
    shelf = Shelf(google, unique("project"))
    config = aiplatform.initializer.global_config
    before = dict(vars(config))
    aiplatform.init(
        project=shelf.project,
        location=REGION,
        api_transport=request.param,
        staging_bucket=f"gs://{shelf.bucket}",
    )
    yield shelf
    vars(config).update(before)


def upload(shelf, **options):
    options.setdefault("artifact_uri", shelf.uri())
    return aiplatform.Model.upload(
        display_name="churn", serving_container_image_uri=IMAGE, **options
    )


def test_a_scikit_learn_model_is_uploaded_copied_and_exported(shelf, tmp_path):
    joblib.dump(LogisticRegression().fit([[0], [1]], ["no", "yes"]), tmp_path / "model.joblib")
    model = aiplatform.Model.upload(
        display_name="a/b [1]",
        artifact_uri=str(tmp_path),
        serving_container_image_uri=IMAGE,
        serving_container_environment_variables={"A": "b"},
        serving_container_deployment_timeout=600,
        serving_container_shared_memory_size_mb=64,
        serving_container_startup_probe_exec=["true"],
    )
    assert (model.version_id, model.version_aliases) == ("1", ["default"])
    assert (
        aiplatform_v1.Model.DeploymentResourcesType.DEDICATED_RESOURCES
        in model.supported_deployment_resources_types
    )
    assert model.supported_input_storage_formats == ["jsonl", "csv"]

    twin = model.copy("europe-west4", destination_model_id="twin")
    assert twin.gca_resource.original_model_info.model == model.versioned_resource_name
    exported = twin.export_model("custom-trained", artifact_destination=shelf.uri("out"))
    folder = shelf.folder / exported["artifactOutputUri"].removeprefix(shelf.uri(""))
    assert folder.parent.name == "out"
    assert read_files(folder) == read_files(tmp_path)
    assert list(joblib.load(folder / "model.joblib").predict([[5]])) == ["yes"]

    uri = shelf.details(model.resource_name)["storageUri"]
    bucket, _, prefix = uri.removeprefix("gs://").partition("/")
    (blob,) = storage.Client(shelf.project).list_blobs(bucket, prefix=prefix)
    assert blob.download_as_bytes() == (tmp_path / "model.joblib").read_bytes()


def test_versions_aliases_and_labels(shelf):
    first = upload(shelf, model_id="churn", labels={"team": "risk"})
    second = upload(
        shelf, parent_model="churn", version_aliases=["candidate"], is_default_version=False
    )
    assert second.version_id == "2"
    assert aiplatform.Model("churn").version_id == "1"
    assert aiplatform.Model("churn@candidate").version_id == "2"

    registry = aiplatform.models.ModelRegistry("churn")
    registry.add_version_aliases(["default", "champion"], "2")
    registry.remove_version_aliases(["candidate"], "2")
    registry.update_version("2", version_description="better", labels={"seen": "yes"})
    first.update(display_name="Churn", description="Who leaves", labels={"team": "growth"})
    assert [
        (v.version_id, list(v.version_aliases), v.version_description)
        for v in registry.list_versions()
    ] == [
        ("1", [], ""),
        ("2", ["champion", "default"], "better"),
    ]
    (listed,) = aiplatform.Model.list(filter="labels.team=growth", order_by="create_time desc")
    assert (listed.display_name, listed.labels) == ("Churn", {"team": "growth", "seen": "yes"})

    registry.delete_version("1")
    with pytest.raises(exceptions.NotFound):
        registry.get_model("1")
    second.delete()
    assert aiplatform.Model.list() == []


def test_evaluations_and_their_slices(shelf):
    first = upload(shelf)
    second = upload(shelf, parent_model=first.resource_name)
    client = first.api_client
    evaluation = client.import_model_evaluation(
        parent=first.versioned_resource_name,
        model_evaluation=aiplatform_v1.ModelEvaluation(
            display_name="held out", metrics_schema_uri=SCHEMA, metrics={"auRoc": 0.9}
        ),
    )
    assert second.list_model_evaluations() == []
    (listed,) = first.list_model_evaluations()
    assert listed.metrics["auRoc"] == 0.9
    assert first.get_model_evaluation(evaluation.name.rpartition("/")[2]).display_name == "held out"

    slices = [
        aiplatform_v1.ModelEvaluationSlice(
            slice_={"dimension": "annotationSpec", "value": value}, metrics={"auRoc": figure}
        )
        for value, figure in [("yes", 0.8), ("no", 0.7)]
    ]
    names = client.batch_import_model_evaluation_slices(
        parent=evaluation.name, model_evaluation_slices=slices
    ).imported_model_evaluation_slices
    found = client.list_model_evaluation_slices(parent=evaluation.name)
    assert {s.slice_.value: s.metrics["auRoc"] for s in found} == {"yes": 0.8, "no": 0.7}
    assert client.get_model_evaluation_slice(name=names[1]).slice_.value == "no"


def test_gcloud_uploads_lists_and_deletes(site):
    shelf = Shelf(site, unique("project"))

    def models(*args):
        flags = (f"--region={REGION}", f"--project={shelf.project}", "--format=json")
        return json.loads(site.gcloud("ai", "models", *args, *flags).stdout or "null")

    model, _ = shelf.upload(modelId="churn")
    models(
        "upload",
        "--display-name=churn",
        f"--artifact-uri={shelf.uri()}",
        f"--container-image-uri={IMAGE}",
        f"--parent-model={model}",
        "--version-aliases=candidate",
    )
    assert [m["versionId"] for m in models("list-version", "churn")] == ["1", "2"]
    assert site.get(f"/v1/{model}@candidate")["containerSpec"]["imageUri"] == IMAGE
    models("delete-version", "churn@2")
    assert [m["name"] for m in models("list")] == [model]
    site.get(f"/v1/{model}@2", status=404)
