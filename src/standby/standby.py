"""A standby interpreter: imports the modules in its arguments, waits, and runs one command as the
interpreter itself would have. src/runner/warm_start.c is at the other end of its channel.

It imports nothing but what every Python has loaded at its start, so that a job finds no module in
place that it did not ask for. That is why its annotations are strings.
"""

import os
import sys

PRISTINE_MAIN = {name: value for name, value in globals().items() if name.startswith("__")}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import CodeType, FrameType, TracebackType
    from typing import Any

CHANNEL_FD, NOTES_FD = 3, 4
WITNESS_VARIABLE = "TRAINYARD_WITNESS"
IMPORT_SYSTEM = sys.modules["_frozen_importlib_external"]
SCRIPT_GROUPS = ("[console_scripts]", "[gui_scripts]")


class DiffersError(Exception):
    """Why this interpreter cannot do what a new one would."""


def is_search_by_tqdm(reader: "FrameType | None") -> bool:
    """PyTorch imports tqdm if it can, which looks through every variable for its own TQDM_*."""
    walk = reader and reader.f_back
    if not walk or walk.f_code.co_name != "__iter__" or not walk.f_back:
        return False
    return walk.f_back.f_globals.get("__name__") == "tqdm.utils"


class Watch:
    """Notes what the imports depend on: each variable, and each module looked for, even in vain."""

    def __init__(self) -> None:
        self.variables: set[bytes] = set()
        self.modules = {"sitecustomize", "usercustomize"}

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        self.modules.add(name.partition(".")[0])

    def noting(self, encode: "Callable[[Any], bytes]") -> "Callable[[Any], bytes]":
        def note(name: object) -> bytes:
            encoded = encode(name)
            if not is_search_by_tqdm(sys._getframe(1)):
                self.variables.add(encoded)
            return encoded

        return note

    def __enter__(self) -> "Watch":
        views: list[Any] = [os.environ, os.environb]
        self.encoders = [(view, view.encodekey) for view in views]
        for view, encode in self.encoders:
            view.encodekey = self.noting(encode)
        sys.meta_path.insert(0, self)
        return self

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        for view, encode in self.encoders:
            view.encodekey = encode
        del os.environ[WITNESS_VARIABLE]
        self.variables.update(read_notes())
        self.modules.update(name.partition(".")[0] for name in sys.modules)
        self.modules.discard("__main__")


def read_notes() -> "list[bytes]":
    with open(NOTES_FD, "rb", closefd=False) as notes:
        notes.seek(0)
        return notes.read().split(b"\0")[:-1]


def say(is_yes: bool, contents: bytes) -> None:
    """Returns when the init process wants us to go on."""
    os.write(CHANNEL_FD, (b"y" if is_yes else b"n") + contents)
    if not os.read(CHANNEL_FD, 1) or not is_yes:
        os._exit(1)


def preload(modules: "list[str]") -> Watch:
    if sys.version_info < (3, 9):  # noqa: UP036
        raise DiffersError("a standby needs Python 3.9 or later")
    if not read_notes():
        raise DiffersError("this Python is linked statically, so its use of variables is unseen")
    with Watch() as watch:
        for name in modules:
            try:
                __import__(name)
            except BaseException as error:
                raise DiffersError(
                    f"cannot import {name}: {type(error).__name__}: {error}"
                ) from error
    return watch


def read_request() -> "list[list[bytes]]":
    words, lists = iter(read_notes()), []
    for count in words:
        lists.append([next(words) for _ in range(int(count))])
    return lists


def change_variables(old: "list[bytes]", new: "list[bytes]") -> None:
    """Those that the imports have set stay as they are."""
    for entry in set(old).difference(new):
        os.environb.pop(entry.partition(b"=")[0], None)
    kept = set(old)
    os.environb.update(entry.partition(b"=")[::2] for entry in new if entry not in kept)


def check_shadows(folder: str, entries: "set[str]", watch: Watch) -> None:
    for name in sorted({entry.partition(".")[0] for entry in entries} & watch.modules):
        spec: ModuleSpec | None = IMPORT_SYSTEM.PathFinder.find_spec(name, [folder])
        if spec is None or name in sys.builtin_module_names:
            continue
        # A plain folder gives way to any real module, wherever that is on the path.
        if spec.origin or not getattr(sys.modules.get(name), "__file__", None):
            place = spec.origin or os.path.join(folder, name)
            raise DiffersError(f"{place} would change what `import {name}` has already found")


def has_plugins(distribution: str) -> bool:
    try:
        with open(os.path.join(distribution, "entry_points.txt"), encoding="utf-8") as lines:
            return any(line[0] == "[" and line.strip() not in SCRIPT_GROUPS for line in lines)
    except OSError:
        return False


def check_installed(layer: str, entries: "set[str]", watch: Watch) -> None:
    check_shadows(layer, entries, watch)
    for entry in sorted(entries):
        if entry.endswith(".pth"):
            raise DiffersError(f"its packages bring {entry}, which Python reads as it starts")
        if "importlib.metadata" in sys.modules and has_plugins(os.path.join(layer, entry)):
            raise DiffersError(f"{entry} offers plugins, which the imports may have looked for")


def compile_main(source: "str | bytes", name: str) -> "CodeType":
    try:
        return compile(source, name, "exec", dont_inherit=True)
    except Exception as error:
        raise DiffersError(f"{name} does not compile") from error


def prepare_script(script: str, main: "dict[str, Any]") -> "CodeType":
    path = os.path.join(os.getcwd(), script)
    if not os.path.isfile(path) or not os.access(path, os.R_OK) or path.endswith(".pyc"):
        raise DiffersError(f"{script} is not a file of source")
    loader = IMPORT_SYSTEM.SourceFileLoader("__main__", path)
    main.update(__file__=path, __cached__=None, __loader__=loader)
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    return compile_main(loader.get_data(path), path)


def prepare_command(command: "list[str]", main: "dict[str, Any]") -> "CodeType | str":
    """The code to run, or the name of a module. The server sends no other forms than these."""
    sys.executable = os.path.join(os.path.dirname(sys.executable), os.path.basename(command[0]))
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[:] = command
    words = command[2 if command[1] == "-u" else 1 :]
    if words[0] not in ("-m", "-c"):
        sys.argv[:] = words
        return prepare_script(words[0], main)
    sys.argv[:] = [words[0], *words[2:]]
    if words[0] == "-m":
        if words[1] in sys.modules:
            raise DiffersError(f"{words[1]} has been imported already")
        sys.path.insert(0, os.getcwd())
        return words[1]
    if sys.version_info >= (3, 13):
        raise DiffersError("from 3.13 on, only Python itself can show -c in a traceback")
    sys.path.insert(0, "")
    return compile_main(words[1], "<string>")


def new_main() -> "dict[str, Any]":
    module = sys.modules["__main__"] = type(sys)("__main__")
    loader = sys.modules["_frozen_importlib"].BuiltinImporter
    vars(module).update(PRISTINE_MAIN, __doc__=None, __loader__=loader)
    del vars(module)["__file__"]
    vars(module).pop("__cached__", None)
    return vars(module)


def wait_for_command(main: "dict[str, Any]") -> "CodeType | str":
    modules = sys.argv[1:]
    del sys.argv[1:], os.environ["LD_PRELOAD"]
    sys.path_importer_cache.pop(sys.path.pop(0), None)
    for fd in (CHANNEL_FD, NOTES_FD):
        os.set_inheritable(fd, False)
    version = "python{}.{}".format(*sys.version_info)
    layer = os.path.join(sys.prefix, "lib", version, "site-packages")
    at_first = set(os.listdir(layer))
    watch = preload(modules)
    say(True, b"".join(name + b"\0" for name in watch.variables))

    old, new, command = read_request()
    change_variables(old, new)
    sys.path_importer_cache.pop(layer, None)
    check_installed(layer, set(os.listdir(layer)) - at_first, watch)
    program = prepare_command([os.fsdecode(word) for word in command], main)
    folder = sys.path[0] or os.getcwd()
    check_shadows(folder, set(os.listdir(folder)), watch)
    say(True, ", ".join(modules).encode())
    os.close(CHANNEL_FD)
    os.close(NOTES_FD)
    return program


def hide_our_frame() -> None:
    """The interpreter still reports the exception and chooses the exit status."""
    hook = sys.excepthook

    def report(
        kind: "type[BaseException]", error: BaseException, trace: "TracebackType | None"
    ) -> None:
        sys.excepthook = hook
        sys.last_traceback = error.__traceback__ = trace and trace.tb_next
        hook(kind, error, error.__traceback__)

    sys.excepthook = report


# At the top level, so that only one frame of ours lies under the job's.
if __name__ == "__main__":
    job_globals = new_main()
    try:
        job = wait_for_command(job_globals)
    except (DiffersError, OSError) as reason:
        say(False, str(reason)[:400].encode(errors="replace"))
    try:
        if isinstance(job, str):
            __import__("runpy")._run_module_as_main(job)
        else:
            exec(job, job_globals)
    except SystemExit:
        raise
    except BaseException:
        hide_our_frame()
        raise
    finally:
        del job_globals, job  # so that its objects end when they would have
