"""Puts files in a bucket, and registers them over plain HTTP."""

from dataclasses import dataclass

from members import OWN, unique
from serving_rig import result_of
from site_rig import PROJECT, REGION

FILES = {"model.joblib": b"never unpickled", "extra/vocabulary.txt": b"a\nb\n", "empty": b""}


def write_files(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)
    return folder


def read_files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def copies_in(site):
    """The folders of every version's files."""
    return set((site.home / "models").glob("*/*"))


@dataclass
class Shelf:
    """A project and a bucket in it, whose folder `m` holds FILES."""

    site: object
    project: str = PROJECT

    def __post_init__(self):
        self.bucket = unique("bucket")
        self.folder = self.site.make_bucket(self.bucket, self.project)
        self.parent = f"/v1/projects/{self.project}/locations/{REGION}"
        write_files(self.folder / "m", FILES)

    def uri(self, path="m"):
        return f"gs://{self.bucket}/{path}"

    def begin(self, path="m", model=None, status=200, token=None, **request):
        plain = {"displayName": "test", "containerSpec": {"imageUri": "trainyard/sklearn"}}
        body = {"model": plain | {"artifactUri": self.uri(path)} | (model or {})} | request
        return self.site.post(f"{self.parent}/models:upload", body, status=status, token=token)

    def upload(self, *args, **options):
        """Returns the model's name, and the version's."""
        done = result_of(self.site, self.begin(*args, **options))
        return done["model"], f"{done['model']}@{done['modelVersionId']}"

    def details(self, name):
        return self.site.get(f"{OWN}/{name}")

    def copy_of(self, name):
        return self.site.home / "models" / self.details(name)["storageUri"].removeprefix("gs://")

    def export(self, name, path="out", **options):
        config = {"artifactDestination": {"outputUriPrefix": self.uri(path)}}
        return self.site.post(f"/v1/{name}:export", {"outputConfig": config}, **options)
