"""`trainyard storage`, and the snapshots and buckets that other commands make through it."""

import hashlib
import io
import json
import os
import random
import shutil
import signal
import subprocess
import tarfile
import uuid
from pathlib import Path

import pytest

from harness import command, refusal, run, run_json, wait_for
from site_rig import running_site
from training_runs import contents

MIB = 1 << 20
TREE = {
    "v1/a.csv": b"a",
    "v1/b.txt": b"bb",
    "v1/deep/er/c.csv": b"ccc",
    "v10/d.csv": b"dddd",
    "top.csv": b"",
}


def plant(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


class Bucket:
    """A new bucket, whose objects the tests read and write as files."""

    def __init__(self, site, files=None):
        self.name = f"b-{uuid.uuid4().hex[:12]}"
        self.uri, self.folder = f"gs://{self.name}", site.make_bucket(self.name)
        plant(self.folder, files or {})

    def __truediv__(self, name):
        return f"{self.uri}/{name}"


@pytest.fixture
def bucket(site):
    return Bucket(site, TREE)


@pytest.fixture
def empty(site):
    return Bucket(site)


@pytest.fixture
def storage(site):
    return lambda *args, **options: site.cli("storage", *args, **options)


def start(site, *args, **options):
    env = os.environ | site.own_variables()
    return subprocess.Popen(command("storage", *args), env=env, **options)


@pytest.mark.parametrize(
    ("operand", "flags", "names"),
    [
        ("", [], "top.csv v1/ v10/"),
        ("v1", [], "v1/a.csv v1/b.txt v1/deep/"),
        ("v1/", ["-r"], "v1/a.csv v1/b.txt v1/deep/er/c.csv"),
        ("v1/a.csv", [], "v1/a.csv"),
        ("v*", [], "v1/ v10/"),
        ("*/", [], "v1/ v10/"),
        ("*/?.csv", [], "v1/a.csv v10/d.csv"),
        ("v1/[!a]*", [], "v1/b.txt v1/deep/"),
        ("**.csv", [], "top.csv v1/a.csv v1/deep/er/c.csv v10/d.csv"),
        ("v1/**/*.csv", [], "v1/a.csv v1/deep/er/c.csv"),
    ],
)
def test_ls_takes_folders_objects_and_patterns(storage, bucket, operand, flags, names):
    listed = storage("ls", *flags, bucket / operand).stdout.splitlines()
    assert listed == [bucket / name for name in names.split()]


def test_ls_gives_buckets_sizes_and_json(site, storage, bucket):
    assert bucket / "" in storage("ls").stdout.splitlines()
    lines = storage("ls", "-l", bucket / "v1").stdout.splitlines()
    assert lines[1].split()[::2] == ["2", bucket / "v1/b.txt"]
    assert lines[-1] == "TOTAL: 2 objects, 3 bytes"
    items = json.loads(storage("ls", "--long", "--json", bucket / "v1").stdout)["items"]
    stored = site.get(f"/storage/v1/b/{bucket.name}/o/v1%2Fa.csv")
    assert [item["kind"] for item in items] == ["object", "object", "folder"]
    assert (items[0]["crc32c"], items[0]["generation"]) == (stored["crc32c"], stored["generation"])
    assert "there is no object or folder" in storage("ls", bucket / "v", status=1).stderr
    assert "no-such-bucket" in storage("ls", "gs://no-such-bucket", status=1).stderr


def test_a_listing_is_followed_past_its_first_page(site, storage):
    many = Bucket(site, {f"f{i:04}": b"" for i in range(2100)})
    assert storage("ls", many.uri).stdout.split() == [many / f"f{i:04}" for i in range(2100)]


def test_odd_names_make_the_round_trip_and_cannot_steer_a_terminal(storage, empty, tmp_path):
    names = ["a b+c%2F#?&=.txt", "[1].csv", "1.csv", "é/日本", "\x1b[2Jx", "x", "x.partial", "-r"]
    files = {name: name.encode() for name in names}
    done = storage("cp", "-r", plant(tmp_path / "in", files), empty / "odd")
    assert "\x1b" not in done.stderr + storage("ls", "-r", empty.uri).stdout
    storage("cp", "-r", empty / "odd", tmp_path / "out")
    assert contents(tmp_path / "out") == files
    assert storage("cat", empty / "odd/[1].csv").stdout == "[1].csv"


@pytest.mark.parametrize(
    ("sources", "target", "made"),
    [
        (["top.csv"], "x", ["x"]),
        (["top.csv"], "x/", ["x/top.csv"]),
        (["top.csv"], "old", ["old/top.csv"]),
        (["v1"], "x", ["x/a.csv", "x/b.txt", "x/deep/er/c.csv"]),
        (["v10/"], "old", ["old/v10/d.csv"]),
        (["v1/*.csv"], "x/", ["x/a.csv"]),
        (["v1/**.csv", "top.csv"], "x/", ["x/a.csv", "x/c.csv", "x/top.csv"]),
        (["v1/*"], "x/", ["x/a.csv", "x/b.txt", "x/deep/er/c.csv"]),
    ],
)
@pytest.mark.parametrize("way", ["up", "down", "across"])
def test_cp_names_its_copies_alike_in_every_direction(
    storage, bucket, empty, tmp_path, way, sources, target, made
):
    origin = plant(tmp_path / "in", TREE) if way == "up" else bucket.uri
    folder = plant(tmp_path / "out" if way == "down" else empty.folder, {"old/kept": b"k"})
    root = folder if way == "down" else empty.uri
    storage("cp", "-r", *(f"{origin}/{name}" for name in sources), f"{root}/{target}")
    by_name = {name.rpartition("/")[2]: data for name, data in TREE.items()} | {"x": b""}
    expected = {name: by_name[name.rpartition("/")[2]] for name in made}
    assert contents(folder) == expected | {"old/kept": b"k"}


def test_cp_takes_as_many_sources_as_a_shell_gives(site, empty, tmp_path):
    files = {f"{i}.txt": b"%d" % i for i in range(9)}
    words = [*sorted(plant(tmp_path, files).iterdir()), "--home", site.home, empty / "in"]
    copied = json.loads(run("storage", "cp", *words, "--json").stdout)["copied"]
    assert copied[8] == {"from": str(tmp_path / "8.txt"), "to": empty / "in/8.txt"}
    assert contents(empty.folder / "in") == files


def test_cp_refuses_before_it_changes_anything(storage, bucket, tmp_path):
    plant(bucket.folder, {"v10/a.csv": b"other"})
    out = tmp_path / "out"
    for words, message in [
        ([bucket / "**.csv", f"{out}/"], "would become"),
        ([bucket / "top.csv", bucket / "absent", f"{out}/"], "there is no object or folder"),
        ([bucket / "top.csv", bucket / "v1/a.csv", out], "must be a folder"),
        ([bucket / "v1", out], "--recursive"),
        ([bucket / "top.csv", bucket.uri], "onto itself"),
    ]:
        assert message in storage("cp", *words, status=1).stderr
    assert not out.exists()


def test_no_clobber_keeps_what_is_there(storage, bucket, tmp_path):
    plant(tmp_path, {"a.csv": b"mine"})
    storage("cp", "-n", bucket / "v1/*.*", tmp_path)
    assert contents(tmp_path) == {"a.csv": b"mine", "b.txt": b"bb"}


def test_a_download_does_not_pass_through_a_link(storage, bucket, tmp_path):
    outside, inside = plant(tmp_path / "outside", {"f": b"safe"}), tmp_path / "inside"
    inside.mkdir()
    (inside / "a.csv").symlink_to(outside / "f")
    (inside / "deep").symlink_to(outside)
    assert "a link" in storage("rsync", bucket / "v1", inside, status=1).stderr
    storage("cp", bucket / "v1/a.csv", inside)
    assert contents(outside) == {"f": b"safe"}
    assert (inside / "a.csv").read_bytes() == b"a"


def test_pipes_and_ranges(storage, empty):
    storage("cp", "-", empty / "n", input="0123456789")
    assert storage("cp", empty / "n", "-").stdout == "0123456789"
    assert storage("cat", empty / "n", empty / "?").stdout == "0123456789" * 2
    for span, text in {"2-4": "234", "7-": "789", "-2": "89", "8-99": "89", "50-": ""}.items():
        assert storage("cat", empty / "n", "--range", span).stdout == text


@pytest.mark.parametrize("way", ["up", "down", "across"])
def test_rsync_copies_what_differs_and_deletes_when_asked(storage, bucket, empty, tmp_path, way):
    wanted = contents(bucket.folder / "v1")
    source = plant(tmp_path / "in", wanted) if way == "up" else bucket / "v1"
    root = tmp_path / "out" if way == "down" else empty.folder
    before = {"a.csv": b"a", "b.txt": b"BB", "extra/e": b"e"}
    plant(root, {f"m/{name}": data for name, data in before.items()} | {"m2/near": b"n"})
    target = root / "m" if way == "down" else empty / "m"

    def rsync(*flags):
        done = json.loads(storage("rsync", source, target, "--json", *flags).stdout)
        changed = [copy["to"] for copy in done["copied"]] + done["removed"]
        return [name.removeprefix(f"{target}/") for name in changed]

    assert rsync("--delete", "--dry-run") == ["b.txt", "deep/er/c.csv", "extra/e"]
    assert contents(root / "m") == before
    assert rsync() == ["b.txt", "deep/er/c.csv"]
    assert rsync("--delete") == ["extra/e"]
    assert rsync("--delete") == []
    assert contents(root / "m") == wanted
    assert contents(root / "m2") == {"near": b"n"}


def test_rsync_turns_a_file_into_a_folder_and_back(storage, empty, tmp_path):
    for i, files in enumerate([{"x": b"1"}, {"x/y/z": b"2"}, {"x": b"3"}]):
        storage("rsync", plant(tmp_path / str(i), files), empty.uri, "--delete")
        storage("rsync", empty.uri, tmp_path / "out", "--delete")
        assert contents(tmp_path / "out") == files


def test_rsync_from_a_mistyped_folder_deletes_nothing(storage, bucket, tmp_path):
    plant(tmp_path, TREE)
    for source, target in [(bucket / "v", tmp_path), (tmp_path / "v", bucket.uri)]:
        assert "no folder" in storage("rsync", source, target, "--delete", status=1).stderr
    assert contents(tmp_path) == contents(bucket.folder) == TREE


def test_rm_removes_what_is_named_and_no_more(storage, bucket):
    assert "--recursive" in storage("rm", bucket / "v1", status=1).stderr
    storage("rm", bucket / "top.csv", bucket / "absent", status=1)
    storage("rm", "-r", "--dry-run", bucket.uri)
    for words in [[bucket.uri], ["-r", bucket / ""]]:
        assert "whole bucket" in storage("rm", *words, status=2).stderr
    assert contents(bucket.folder) == TREE

    storage("rm", bucket / "*.csv")
    storage("rm", "-r", bucket / "v1")
    assert list(contents(bucket.folder)) == ["v10/d.csv"]
    removed = json.loads(storage("rm", "-r", bucket.uri, "--json").stdout)["removed"]
    assert removed == [bucket / "v10/d.csv", bucket.uri]
    assert bucket.name not in storage("ls").stdout


def test_placeholders_become_folders_and_are_removed_with_theirs(site, storage, empty, tmp_path):
    for name in ["p/", "p/q/"]:
        site.request("POST", f"/upload/storage/v1/b/{empty.name}/o?name={name}")
    storage("cp", "-r", empty / "p", tmp_path)
    assert (tmp_path / "p/q").is_dir()
    storage("rm", "-r", empty / "p")
    assert storage("ls", empty.uri).stdout == ""


def test_mb_makes_a_bucket_once(storage):
    uri = f"gs://b-{uuid.uuid4().hex[:12]}"
    assert json.loads(storage("mb", uri, "--json").stdout) == {"made": [uri]}
    assert uri.removeprefix("gs://") in storage("mb", uri, status=1).stderr
    assert "not a bucket" in storage("mb", f"{uri}/x", status=1).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cp a b", "must be a gs:// or s3:// URI"),
        ("cp - x gs://b-1/", "only source"),
        ("cp ftp://b/x gs://b-1/", "cannot use ftp://b/x"),
        ("cp gs://b-1/x - --json", "standard output"),
        ("ls data", "gs://BUCKET/NAME"),
        ("ls gs://Data/x", "a bucket's name"),
        ("cat gs://b-1/x --range 5-2", "--range"),
        ("rsync gs://b-1/x gs://b-1/x/y", "lies in the other"),
        ("rm gs://b-1/x --recursve", "did you mean --recursive"),
    ],
)
def test_wrong_usage_is_refused_without_a_server(tmp_path, words, message):
    assert message in refusal("storage", *words.split(), "--home", tmp_path, status=2)


@pytest.mark.parametrize("verb", ["ls", "cp", "rsync", "rm", "mb", "cat"])
def test_each_verb_has_help_with_an_example(verb):
    text = run("storage", verb, "--help").stdout
    assert f"  trainyard storage {verb} " in text.partition("Examples:")[2]
    assert max(map(len, text.splitlines())) <= 100


def test_transfers_carry_on_across_a_kill_of_the_server(tmp_path):
    data = random.Random(1).randbytes(MIB) * 50 + b"end"
    with running_site(tmp_path) as site:
        bucket = Bucket(site)
        with start(site, "cp", "-", bucket / "big", stdin=subprocess.PIPE) as upload:
            upload.stdin.write(data[: 20 * MIB])  # returns once the first chunk is acknowledged
            site.kill()
            upload.stdin.write(data[20 * MIB : 32 * MIB])
            site.start()
            upload.stdin.write(data[32 * MIB :])
        assert upload.returncode == 0

        with start(site, "cat", bucket / "big", stdout=subprocess.PIPE) as download:
            first = download.stdout.read(MIB)
            site.kill()
            site.start()
            received = first + download.stdout.read()
        assert download.returncode == 0
        assert hashlib.sha256(received).digest() == hashlib.sha256(data).digest()


def test_an_interrupted_upload_leaves_the_old_object(site, bucket):
    with start(site, "cp", "-", bucket / "v1/a.csv", stdin=subprocess.PIPE) as upload:
        upload.stdin.write(bytes(17 * MIB))
        upload.stdin.flush()
        upload.send_signal(signal.SIGINT)
    assert upload.returncode == 1
    assert contents(bucket.folder) == TREE


def test_gcloud_reads_what_we_write_and_we_read_what_it_writes(site, storage, empty, tmp_path):
    storage("cp", "-r", plant(tmp_path / "in", TREE), empty / "ours")
    site.gcloud("storage", "cp", "-r", tmp_path / "in", empty / "theirs")
    assert contents(empty.folder / "theirs") == contents(empty.folder / "ours") == TREE
    done = storage("rsync", empty / "theirs", empty / "ours", "--json")
    assert json.loads(done.stdout)["copied"] == []


def test_an_ephemeral_servers_buckets_are_filled_from_folders(tmp_path):
    words = ["--ephemeral", "--bucket", f"data={plant(tmp_path, TREE)}", "--"]
    done = run("exec", *words, *command("storage", "ls", "-r", "gs://data"))
    assert done.stdout.split() == [f"gs://data/{name}" for name in sorted(TREE)]


def snapshot(site, folder, **options):
    """The URI of the folder's snapshot, and the archive's members by name."""
    words = ["jobs", "submit", "--json", "--project=snaps", "--image=trainyard", "--", "--version"]
    job = json.loads(site.cli(*words, cwd=folder, **options).stdout)
    variables = job["jobSpec"]["workerPoolSpecs"][0]["containerSpec"]["env"]
    uri = next(v["value"] for v in variables if v["name"] == "TRAINYARD_SOURCE")
    packed = site.cli("storage", "cat", uri, encoding=None).stdout
    with tarfile.open(fileobj=io.BytesIO(packed), mode="r:gz") as archive:
        return uri, {member.name: member for member in archive}


def git(folder, *args):
    subprocess.run(["git", "-C", folder, *args], check=True, capture_output=True)


def test_a_snapshot_follows_git_and_depends_only_on_the_files(site, tmp_path):
    names = ["run.sh", "gone", "new é", "secret.env", "forced.env", "sub/in.py", "sub/out.log"]
    ignores = {".gitignore": b"*.env\n", "sub/.gitignore": b"*.log\n"}
    first = plant(tmp_path / "first", dict.fromkeys(names, b"x") | ignores)
    (first / "run.sh").chmod(0o750)
    git(first, "init")
    git(first / "sub", "init")
    git(first, "add", "--force", "run.sh", "gone", "forced.env")
    (first / "gone").unlink()

    uri, members = snapshot(site, first)
    expected = [".gitignore", "forced.env", "new é", "run.sh", "sub/.gitignore", "sub/in.py"]
    assert list(members) == expected
    assert members["run.sh"].mode == 0o750

    generation = site.cli("storage", "ls", "--json", uri).stdout
    second = shutil.copytree(first, tmp_path / "second", copy_function=shutil.copy)
    os.utime(second / "run.sh", (1, 1))
    assert snapshot(site, second)[0] == uri
    assert site.cli("storage", "ls", "--json", uri).stdout == generation
    (second / "run.sh").write_text("y")
    assert snapshot(site, second)[0] != uri


def test_without_git_a_work_tree_is_refused_rather_than_packed_whole(site, tmp_path):
    git(plant(tmp_path, {"secret.env": b"x"}), "init")
    done = site.cli("jobs", "submit", "--", "true", cwd=tmp_path, env={"PATH": "/none"}, status=1)
    assert "cannot run git" in done.stderr


def test_outside_git_a_snapshot_leaves_out_junk_and_links_that_leave(site, tmp_path):
    junk = ["py/pyvenv.cfg", "py/lib/x.py", "src/__pycache__/a.pyc", "conda/conda-meta/history"]
    folder = plant(tmp_path / "code", dict.fromkeys([*junk, "src/a.py", ".env/x"], b"x"))
    plant(tmp_path, {"code2/secret": b"s"})
    kept = {"same": "src/a.py", "src/up": "../same", "folder": "src", "unborn": "src/later"}
    mended = {"src/absolute": folder / "src/a.py", "roundabout": "../code/src/a.py"}
    left = {"out": "../code2/secret", "chain": "out", "lost": "/absent", "sly": "folder/../../x"}
    for name, target in (kept | mended | left).items():
        (folder / name).symlink_to(target)
    members = snapshot(site, folder)[1]
    assert [name for name, member in members.items() if member.isfile()] == [".env/x", "src/a.py"]
    links = {name: member.linkname for name, member in members.items() if member.issym()}
    assert links == kept | {"src/absolute": "../src/a.py", "roundabout": "src/a.py"}


def test_a_snapshot_that_is_too_large_names_the_largest_files(site, tmp_path):
    plant(tmp_path, {"small": b"x", "data/huge": b"", "large": b""})
    os.truncate(tmp_path / "data/huge", 1 << 40)
    os.truncate(tmp_path / "large", 3 * MIB)
    message = site.cli("jobs", "submit", "--", "true", cwd=tmp_path, status=1).stderr
    assert "may hold 500" in message
    assert "The largest: data/huge (1048576.0 MiB), large (3.0 MiB), small" in message


@pytest.mark.parametrize("library", ["libcurl.so.4", "libcurl-gnutls.so.4"])
def test_either_build_of_libcurl_trusts_only_the_given_authority(site, bucket, tmp_path, library):
    installed = next(Path("/usr/lib").glob(f"*/{library}"), None)
    if not installed:
        pytest.skip(f"{library} is not installed")
    (tmp_path / "libcurl.so.4").symlink_to(installed)
    (tmp_path / "ca.pem").write_text(site.get("/trainyard/v1/authority")["pem"])
    url = f"https://localhost:{site.port}"
    env = {"TRAINYARD_URL": url, "TRAINYARD_TOKEN": site.token, "LD_LIBRARY_PATH": str(tmp_path)}
    words = ["storage", "cat", bucket / "v1/b.txt"]
    assert f"the certificate of {url} is not trusted" in refusal(*words, env=env)
    assert run(*words, env=env | {"TRAINYARD_CA_FILE": str(tmp_path / "ca.pem")}).stdout == "bb"


def test_cat_ends_quietly_when_its_reader_does(site):
    big = Bucket(site, {"big": bytes(4 * MIB)}) / "big"
    with start(site, "cat", big, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as cat:
        cat.stdout.close()
        assert cat.stderr.read() == b""
    assert cat.returncode == -signal.SIGPIPE


def test_a_download_that_is_stopped_leaves_no_partial_file(tmp_path):
    with running_site(tmp_path) as site:
        bucket, out = Bucket(site), plant(tmp_path / "out", {"big": b"old"})
        with (bucket.folder / "big").open("wb") as file:
            file.truncate(64 << 30)  # sparse, and never read to its end
        with start(site, "cp", bucket / "big", out) as download:
            try:
                wait_for(lambda: len(os.listdir(out)) > 1, "the download to begin")
            finally:
                download.terminate()
        assert download.returncode == 1
        assert contents(out) == {"big": b"old"}
        (bucket.folder / "big").unlink()


def test_a_file_uri_makes_a_folder_a_store(tmp_path):
    here, share, env = tmp_path / "here", tmp_path / "a share", {"TRAINYARD_HOME": "/absent"}
    (here / "in").mkdir(parents=True)
    for name in ("a", "b", "in/c"):
        (here / name).write_text(name)

    def synchronise():
        return len(
            run_json("storage", "rsync", here, share.as_uri(), "--delete", env=env)["copied"]
        )

    assert (synchronise(), synchronise()) == (3, 0)
    (share / "a").chmod(0o600)
    (here / "a").write_text("A")
    (here / "b").unlink()
    assert synchronise() == 1
    assert {p.name: p.read_text() for p in share.rglob("*") if p.is_file()} == {
        "a": "A",
        "c": "in/c",
    }
    assert (share / "a").stat().st_mode & 0o777 == 0o600
