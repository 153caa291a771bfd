"""The schema layer against Google's own Python packages.

The probe gets tables made from the installed packages, so that it is compared with what it was told
however new they are. One test ties those tables to the committed ones.
"""

import base64
import copy
import importlib.util
import json
import pkgutil
import random
import re
import subprocess
from importlib import import_module, metadata

import pytest
from google.protobuf import json_format

from harness import PROGRAM, ROOT
from random_messages import Maker, new, sample_type

GENERATED = "platform/schema/generated"
V1, BETA = "google.cloud.aiplatform.v1.", "google.cloud.aiplatform.v1beta1."

# Rules of Google's that contradict the method they are listed for.
SLIPS = r"ListOperations .*:wait|DeleteOperation .*/operations"


class Schema:
    def __init__(self):
        spec = importlib.util.spec_from_file_location("gen", ROOT / "scripts/generate-schema.py")
        self.generator = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.generator)
        self.api, self.beta = self.generator.read_packages()
        self.sample = sample_type()

    def is_served(self, field):
        """Those of v1, and the few that we have adopted from v1beta1."""
        name = field.containing_type.full_name
        twin = self.api.types.get(name) or self.api.types[name.replace(BETA, V1)]
        return field.name in twin.fields_by_name or field.full_name in self.generator.ADOPTED

    def is_in_beta(self, field):
        name = field.containing_type.full_name
        twin = self.beta.types.get(name.replace(V1, BETA))
        return field.name in twin.fields_by_name if name.startswith(V1) else True

    def beta_enum_values(self):
        """The names that only v1beta1 has. To us their numbers have no name."""
        twins = [
            (e, self.beta.enums.get(n.replace(V1, BETA), e)) for n, e in self.api.enums.items()
        ]
        return {v.name for e, twin in twins for v in twin.values if v.name not in e.values_by_name}

    def types(self, prefix):
        """Those that we serve, as the version with that prefix has them."""
        names = [name.replace(V1, prefix) for name in sorted(self.api.types)]
        found = [self.beta.types.get(name) or self.api.types.get(name) for name in names]
        return [t for t in found if t and not t.GetOptions().map_entry]

    def messages(self, prefix, seed, with_any=True):
        types = self.types(prefix)
        shared = [t for t in types if not t.full_name.startswith(prefix)]
        packable = types + 9 * shared if with_any else ()
        shunned = self.beta_enum_values() if prefix == BETA else ()
        maker = Maker(random.Random(seed), self.is_served, packable, shunned)
        return [maker.message(descriptor) for descriptor in types]

    def samples(self, count, with_any=True):
        packable = [t for t in self.types(V1) if t.full_name.startswith("google.protobuf.")]
        maker = Maker(random.Random(count), packable=packable if with_any else ())
        return [maker.message(self.sample) for _ in range(count)]


@pytest.fixture(scope="module")
def schema():
    return Schema()


@pytest.fixture(scope="module")
def probe(schema, tmp_path_factory):
    """Takes a list of the tasks that codec_probe.c describes, and returns their results."""
    folder = tmp_path_factory.mktemp("probe")
    api = copy.copy(schema.api)
    api.types, api.enums = dict(api.types), dict(api.enums)
    api.add_type(schema.sample)
    schema.generator.write_tables(api, schema.beta, folder / GENERATED)

    cache = (PROGRAM.parent / "CMakeCache.txt").read_text()
    sanitizers = re.findall(r"^TRAINYARD_SANITIZE:STRING=(.+)$", cache, re.MULTILINE)
    compiler = ["cc", "-D_GNU_SOURCE", *(f"-fsanitize={names}" for names in sanitizers)]
    sources = [ROOT / "tests/e2e/codec_probe.c", ROOT / "src/platform/schema/tables.c"]
    archives = [PROGRAM.parent / "libschema.a", PROGRAM.parent / "libbase.a"]
    libraries = ["-ljansson", "-lutf8proc", "-lxxhash", "-lz", "-lm"]
    options = [f"-I{folder}", f"-I{ROOT / 'src'}", "-o", folder / "probe"]
    subprocess.run([*compiler, *options, *sources, *archives, *libraries], check=True)

    def run(tasks):
        lines = "".join(json.dumps(task) + "\n" for task in tasks)
        done = subprocess.run(
            folder / "probe", input=lines, stdout=subprocess.PIPE, text=True, check=True
        )
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def name_of(message):
    return message.DESCRIPTOR.full_name


def decoding(name, data):
    return ["decode", name, base64.b64encode(data).decode()]


def as_dict(message):
    return json_format.MessageToDict(message)


def as_text(message, rng):
    """In one of the ways that clients write JSON."""
    text = json_format.MessageToJson(
        message,
        preserving_proto_field_name=rng.random() < 0.5,
        use_integers_for_enums=rng.random() < 0.5,
        always_print_fields_with_no_presence=rng.random() < 0.5,
        ensure_ascii=rng.random() < 0.5,
    )
    return text.replace('_":', '":')  # Python's own name for `type` is `type_`


def check_both_directions(probe, messages):
    rng = random.Random(0)
    expected = [as_dict(m) for m in messages]
    decoded = probe(decoding(name_of(m), m.SerializeToString()) for m in messages)
    read = probe(["read", name_of(m), as_text(m, rng)] for m in messages)
    encoded = probe(["encode", name_of(m), d] for m, d in zip(messages, decoded, strict=True))
    for i, message in enumerate(messages):
        assert decoded[i] == expected[i], name_of(message)
        assert read[i] == expected[i], name_of(message)
        assert isinstance(encoded[i], str), encoded[i]
        parsed = type(message).FromString(base64.b64decode(encoded[i]))
        assert as_dict(parsed) == expected[i], name_of(message)


def test_the_committed_tables_are_what_the_generator_writes(schema, tmp_path):
    committed = ROOT / "src" / GENERATED
    header = (committed / "source.inc").read_text()
    for package, version in re.findall(r"^ \*   (\S+) (\S+)$", header, re.MULTILINE):
        if (installed := metadata.version(package)) != version:
            pytest.skip(f"the tables are from {package} {version}, and {installed} is installed")
    schema.generator.check_twins(schema.api, schema.beta)
    schema.generator.write_tables(schema.api, schema.beta, tmp_path)
    names = {path.name for path in [*committed.iterdir(), *tmp_path.iterdir()]}
    assert [n for n in names if (committed / n).read_text() != (tmp_path / n).read_text()] == []


@pytest.mark.parametrize("prefix", [V1, BETA])
def test_random_messages_of_every_type_agree_with_python(schema, probe, prefix):
    messages = schema.messages(prefix, seed=1)
    assert len(messages) > 1000
    check_both_directions(probe, messages)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(2, 22))
def test_many_more_random_messages_agree_with_python(schema, probe, seed):
    check_both_directions(probe, schema.messages([V1, BETA][seed % 2], seed) + schema.samples(seed))


def test_every_kind_of_field_agrees_with_python(schema, probe):
    check_both_directions(probe, schema.samples(60))


def test_joined_messages_merge_as_in_python(schema, probe):
    firsts = schema.messages(V1, seed=2, with_any=False) + schema.samples(30, with_any=False)
    seconds = schema.messages(V1, seed=3, with_any=False) + schema.samples(31, with_any=False)[1:]
    joined = [
        (type(a), a.SerializeToString() + b.SerializeToString())
        for a, b in zip(firsts, seconds, strict=True)
    ]
    results = probe(decoding(kind.DESCRIPTOR.full_name, data) for kind, data in joined)
    for (kind, data), result in zip(joined, results, strict=True):
        try:
            expected = as_dict(kind.FromString(data))
        except (ValueError, json_format.Error):  # seconds and nanos of opposite signs
            assert "not a valid Duration" in result["refused"]
        else:
            assert result == expected, kind.DESCRIPTOR.full_name


def test_a_v1beta1_client_can_read_every_answer(schema, probe):
    """Strictly, as it reads an operation, and with the fields that only v1 has left out."""
    twins = {name.replace(BETA, V1) for name in schema.beta.types if name.startswith(BETA)}
    vertex = [t for t in schema.types(V1) if t.full_name in twins]
    maker = Maker(random.Random(4), packable=vertex)
    tasks = [(t.full_name.replace(V1, BETA), as_dict(maker.message(t))) for t in vertex]
    answers = probe(["answer", *task] for task in tasks)
    encoded = probe(["encode", *task] for task in tasks)
    for (name, _), answer, data in zip(tasks, answers, encoded, strict=True):
        over_rest = json_format.ParseDict(answer, new(schema.beta.types[name]))
        over_grpc = type(over_rest).FromString(base64.b64decode(data))
        assert as_dict(over_grpc) == as_dict(over_rest), name
        size = over_grpc.ByteSize()
        over_grpc.DiscardUnknownFields()
        assert over_grpc.ByteSize() == size, name
        assert V1 not in json.dumps(answer)

    shared = Maker(random.Random(5), schema.is_in_beta)
    wholes = [as_dict(shared.message(t)) for t in vertex]
    names = [t.full_name.replace(V1, BETA) for t in vertex]
    assert probe(["answer", *task] for task in zip(names, wholes, strict=True)) == wholes


def test_each_field_that_only_v1beta1_has_is_refused_by_name(schema, probe):
    fields = [f for t in schema.types(BETA) for f in t.fields if not schema.is_served(f)]
    assert fields
    maker, tasks = Maker(random.Random(6)), []
    for field in fields:
        message = new(field.containing_type)
        while not message.ByteSize():
            maker.fill_field(message, field, depth=3)
        tasks.append(decoding(name_of(message), message.SerializeToString()))
        tasks.append(["read", name_of(message), json.dumps({field.json_name: "x"})])
    for i, result in enumerate(probe(tasks)):
        assert result["refused"].startswith(f"{fields[i // 2].json_name}: only v1beta1 has")


def paths_that_clients_send(package):
    """For each HTTP rule: the method, its HTTP method, a path, and the fields that this sets."""
    for service in pkgutil.iter_modules(import_module(f"{package}.services").__path__):
        module = import_module(f"{package}.services.{service.name}.transports.rest_base")
        (transport,) = (c for name, c in vars(module).items() if name.endswith("RestTransport"))
        for name, stub in vars(transport).items():
            for rule in getattr(stub, "_get_http_options", list)():
                uri = rule["uri"].replace("**", "*").replace("*", "id-7")
                uri = re.sub(r"\{([\w.]+)\}", r"{\1=id-7}", uri)
                fields = dict(re.findall(r"\{([\w.]+)=([^}]*)\}", uri))
                path = re.sub(r"\{[\w.]+=([^}]*)\}", r"\1", uri)
                method = name.removeprefix("_Base")
                if not re.fullmatch(SLIPS, f"{method} {path}"):
                    yield method, rule["method"].upper(), path, fields


@pytest.mark.parametrize(
    "package", ["google.cloud.aiplatform_v1", "google.cloud.aiplatform_v1beta1"]
)
def test_every_path_that_the_clients_send_finds_its_method(schema, probe, package):
    served = {name.partition("/")[2] for name in schema.api.methods}
    cases = {case[:3]: case[3] for case in paths_that_clients_send(package) if case[0] in served}
    assert len(cases) > 500
    results = probe(["route", http_method, path] for _, http_method, path in cases)
    wrong = []
    for ((method, _, path), fields), result in zip(cases.items(), results, strict=True):
        found = result and result[0].partition("/")[2]
        if found != method or any(f'"{v}"' not in json.dumps(result) for v in fields.values()):
            wrong.append((method, path, result))
    assert not wrong, "\n".join(map(str, wrong))
