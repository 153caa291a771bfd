"""What can back a bucket, each as someone other than the server reaches it."""

import json

from job_rig import job_site
from members import OWN, add_account
from site_rig import PROJECT
from storage_rig import Bucket


class FolderStore:
    def __init__(self, folder):
        self.folder = folder

    def entry(self, home):
        return {"store": str(self.folder)}

    def write(self, name, data):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data)

    def read(self, name):
        return (self.folder / name).read_bytes() if (self.folder / name).exists() else None

    def remove(self, name):
        (self.folder / name).unlink()


class GoogleStore:
    """A prefix in another server's bucket. It takes a service account's key as Google does."""

    def __init__(self, site):
        self.site, self.bucket = site, Bucket(site)
        self.place = f"{self.bucket.uri}/pre/fix"
        account = add_account(site, "editor", PROJECT)
        self.key = site.post(f"{OWN}/members/{account}/keys")["keyFile"]

    def entry(self, home):
        file = home / "keys/google.json"
        file.parent.mkdir(mode=0o700)
        file.write_text(json.dumps(self.key | {"token_uri": f"{self.site.url}/token"}))
        return {"store": self.place, "endpoint": self.site.url, "key_file": str(file)}

    def write(self, name, data):
        self.bucket.put(f"pre/fix/{name}", data)

    def read(self, name):
        answer = self.bucket.call("GET", f"pre/fix/{name}", status=None, alt="media")
        return None if answer.status_code == 404 else answer.content

    def remove(self, name):
        self.bucket.delete(f"pre/fix/{name}")


class S3Store:
    def __init__(self, s3):
        self.s3, self.place = s3, f"{s3.make_bucket()}/pre/fix"

    def entry(self, home):
        variables = self.s3.variables()
        return {
            "store": f"{self.place}/",
            "endpoint": self.s3.url,
            "access_key_id": variables["AWS_ACCESS_KEY_ID"],
            "secret_access_key": variables["AWS_SECRET_ACCESS_KEY"],
        }

    def write(self, name, data):
        self.s3.put(f"{self.place}/{name}", data)

    def read(self, name):
        try:
            return self.s3.read(f"{self.place}/{name}")
        except self.s3.client.exceptions.NoSuchKey:
            return None

    def remove(self, name):
        self.s3.client.delete_object(**self.s3.place(f"{self.place}/{name}"))


def backed_config(folder, store):
    """Has the store as gs://lake, as the read-only gs://view, and as MLflow's bucket."""
    (folder / "home").mkdir(mode=0o700, parents=True)
    entry = store.entry(folder / "home")
    buckets = {"lake": entry, "view": entry | {"read_only": True}, f"{PROJECT}-mlflow": entry}
    return {"backed_buckets": buckets}


def backed_site(folder, store):
    return job_site(folder, backed_config(folder, store))
