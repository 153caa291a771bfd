"""`trainyard models`."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from members import unique
from model_rig import FILES, Shelf, read_files, write_files


class Models:
    """The command, in a project of its own."""

    def __init__(self, site):
        self.site, self.shelf = site, Shelf(site, unique("project"))

    def __call__(self, *args, **options):
        env = {"GOOGLE_CLOUD_PROJECT": self.shelf.project}
        return self.site.cli("models", *args, env=env, **options)

    def json(self, *args):
        return json.loads(self(*args, "--json").stdout)

    def refusal(self, *args, status=1):
        done = self(*args, status=status)
        assert done.stdout == ""
        return done.stderr


@pytest.fixture
def models(site):
    return Models(site)


def test_a_trained_model_from_upload_to_deletion(models, churn_model, tmp_path):
    folder = shutil.copytree(churn_model, tmp_path / "churn")
    kept = {name: data for name, data in read_files(folder).items() if "/" not in name}
    write_files(folder, {"checkpoints/mlp-1.checkpoint": b"x", ".git/HEAD": b"x"})
    assert models("upload", folder).stdout == "churn@1\n"
    assert (
        models(
            "upload", ".", "--alias", "candidate", "--description", "more\x1b[2J", cwd=folder
        ).stdout
        == "churn@2\n"
    )
    assert models("upload", f"{folder}/", "--keep-default").stdout == "churn@3\n"
    assert read_files(models.shelf.folder.with_name(f"{models.shelf.project}-staging")) == {}

    assert models("list").stdout.splitlines()[1].split()[:4] == ["churn", "churn", "2", "trainyard"]
    versions = models("versions", "churn").stdout
    assert "candidate,default" in versions
    assert "\x1b" not in versions
    described = models.json("describe", "churn@candidate")
    assert described["model"]["artifactUri"] == described["details"]["storageUri"]
    assert "weights.safetensors" in models("describe", "churn").stdout

    measured = json.loads(kept["model.json"])["training"]["metrics"]
    (evaluation,) = models.json("evaluations", "churn@1")["evaluations"]
    figures = {"auRoc": measured["auc"], "logLoss": measured["log_loss"]}
    assert evaluation["metrics"] == pytest.approx(figures, rel=1e-14)  # commands print 15 digits
    assert "accuracy" in models("evaluations", "churn").stdout

    assert models.json("alias", "churn@1", "default,old")["versionAliases"] == ["default", "old"]
    assert models.json("alias", "churn@1", "--remove", "old")["versionAliases"] == ["default"]
    models("label", "churn", "team=risk,spare=x")
    models("label", "churn", "--remove", "spare")
    assert models.json("label", "churn@2", "seen=yes")["labels"] == {"team": "risk", "seen": "yes"}
    assert "belongs to the model" in models("label", "churn@2", "--remove", "team").stderr

    models("export", "churn@2", tmp_path / "out")
    assert read_files(tmp_path / "out") == kept
    assert "not empty" in models.refusal("export", "churn", tmp_path / "out")
    uri = models("export", "churn", models.shelf.uri("out")).stdout.strip()
    assert read_files(models.shelf.folder / uri.removeprefix(models.shelf.uri(""))) == kept

    assert 'did you mean "churn"' in models.refusal("describe", "chrun")
    assert "--all" in models.refusal("delete", "churn")
    models("delete", "churn@3")
    assert [v["versionId"] for v in models.json("versions", "churn")["versions"]] == ["2", "1"]
    models("delete", "churn", "--all")
    assert models.json("list") == {"models": []}


def test_files_come_from_a_bucket_or_one_by_one(models, tmp_path):
    lone = write_files(tmp_path, {"forest.joblib": b"x"}) / "forest.joblib"
    for source, name, files in [
        (models.shelf.uri(), "m", FILES),
        (models.shelf.uri("m/model.joblib"), "model", ["model.joblib"]),
        (lone, "forest", ["forest.joblib"]),
    ]:
        assert models.json("upload", source)["image"] == "trainyard/sklearn"
        details = models.json("describe", name)["details"]
        assert [file["name"] for file in details["files"]] == sorted(files)
    assert read_files(models.shelf.folder / "m") == FILES


def test_first_uploads_of_one_name_at_once_become_its_versions(models):
    name = "Café model @home"
    with ThreadPoolExecutor(4) as threads:
        done = list(
            threads.map(
                lambda _: models.json("upload", models.shelf.uri(), "--name", name), range(4)
            )
        )
    assert sorted(d["versionId"] for d in done) == ["1", "2", "3", "4"]
    assert models.json("describe", name)["model"]["displayName"] == name
    assert models.json("describe", f"{name}@2")["model"]["versionId"] == "2"


def test_the_training_environment_comes_from_a_requirements_file(models, tmp_path):
    folder = write_files(tmp_path / "m", FILES | {"requirements.txt": b"NumPy==2.1.0\nscipy\n"})
    (tmp_path / "frozen.txt").write_text("scikit_learn==1.5.2\r\n", encoding="utf-16")

    def packages(*flags):
        version = models("upload", folder, *flags).stdout.strip()
        return models.json("describe", version)["details"]["provenance"]["packages"]

    assert packages() == {"numpy": "2.1.0"}
    assert packages("--requirements", tmp_path / "frozen.txt") == {"scikit-learn": "1.5.2"}
    assert "pins no package" in models.refusal("upload", folder, "--requirements", folder / "empty")


def test_files_of_no_known_kind_need_an_image(models, tmp_path):
    folder = write_files(tmp_path / "own", {"table.bin": b"x"})
    assert "--image" in models.refusal("upload", folder)
    assert "absent" in models.refusal("upload", tmp_path / "absent")
    models("upload", folder, "--image", "python:3.11", "--port", "9000", "--", "python", "serve.py")
    assert models.json("describe", "own")["model"]["containerSpec"] == {
        "imageUri": "python:3.11",
        "command": ["python", "serve.py"],
        "ports": [{"containerPort": 9000}],
    }


def test_verify_names_each_damaged_file(models, tmp_path):
    name = models.json("upload", models.shelf.uri())["name"]
    assert "is whole: 3 files" in models("verify", "m").stderr
    copy = models.shelf.copy_of(name)
    for path in (copy, copy / "model.joblib"):
        path.chmod(0o755)
    write_files(copy, {"model.joblib": FILES["model.joblib"].upper(), "planted.py": b""})
    (copy / "empty").unlink()
    said = models.refusal("verify", "m")
    for line in ("empty: it is missing", "model.joblib: its contents", "planted.py: it was not"):
        assert line in said
    assert "vocabulary" not in said
    assert "damaged" in models.refusal("export", "m", tmp_path / "out")
    assert not (tmp_path / "out").exists()
