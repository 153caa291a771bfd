"""Writes the tables in src/platform/schema/generated from Google's installed Python packages.

    build/venv/bin/python scripts/generate-schema.py [--out FOLDER]

The packages build their descriptors at import, without services or options. So the methods come
from each gRPC transport's source, the HTTP rules from the REST transport, what an operation carries
from the client's source, and a field's behaviour from the words that open its documentation.
src/platform/schema/tables.h describes the rows.
"""

import argparse
import ast
import functools
import inspect
import pkgutil
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

Descriptor = Any  # protobuf has no type annotations
Variable = tuple[str, int, int]  # the field, and how many segments lie before it and after it

OUT = Path(__file__).resolve().parents[1] / "src/platform/schema/generated"
PACKAGES = [
    "google-cloud-aiplatform",
    "google-cloud-logging",
    "google-cloud-resource-manager",
    "googleapis-common-protos",
    "grpc-google-iam-v1",
]
V1, BETA = "google.cloud.aiplatform.v1.", "google.cloud.aiplatform.v1beta1."

# Fields that only v1beta1 has, and that we serve all the same. The others are refused by name.
ADOPTED = {
    f"{BETA}DedicatedResources.initial_replica_count",
    f"{BETA}DedicatedResources.scale_to_zero_spec",
    f"{BETA}DeployedModel.enable_container_logging",
    f"{BETA}PipelineJob.RuntimeConfig.default_runtime",
}

# Modules with whole descriptors, which are taken as they are.
PLAIN_MODULES = [
    "google.cloud.location.locations_pb2",
    "google.iam.v1.iam_policy_pb2",
    "google.longrunning.operations_proto_pb2",
    "google.rpc.error_details_pb2",
    "google.rpc.status_pb2",
]
WELL_KNOWN_MODULES = [
    f"google.protobuf.{name}_pb2"
    for name in ("any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers")
]
FORMS = {
    "google.protobuf.Any": "FORM_ANY",
    "google.protobuf.Duration": "FORM_DURATION",
    "google.protobuf.FieldMask": "FORM_MASK",
    "google.protobuf.ListValue": "FORM_COLLECTION",
    "google.protobuf.Struct": "FORM_COLLECTION",
    "google.protobuf.Timestamp": "FORM_TIMESTAMP",
    "google.protobuf.Value": "FORM_VALUE",
}

# enum field_flag
LIST, MAP, PRESENCE, REQUIRED, OUTPUT_ONLY, IMMUTABLE, NULL = (1 << bit for bit in range(7))
BEHAVIOURS = {
    "required": REQUIRED,
    "output only": OUTPUT_ONLY,
    "immutable": IMMUTABLE,
    "identifier": IMMUTABLE,
    "optional": 0,
    "input only": 0,
}


class Rule(NamedTuple):
    http_method: str
    template: str
    body: str = ""


# Vertex AI lists some 200 paths for each method of Operations, which these cover. Logging's
# package has no REST transport.
OWN_RULES = {
    "google.longrunning.Operations/GetOperation": [Rule("GET", "/v1/{name=**/operations/*}")],
    "google.longrunning.Operations/ListOperations": [Rule("GET", "/v1/{name=**}/operations")],
    "google.longrunning.Operations/DeleteOperation": [Rule("DELETE", "/v1/{name=**/operations/*}")],
    "google.longrunning.Operations/CancelOperation": [
        Rule("POST", "/v1/{name=**/operations/*}:cancel", "*")
    ],
    "google.longrunning.Operations/WaitOperation": [
        Rule("POST", "/v1/{name=**/operations/*}:wait", "*")
    ],
    "google.logging.v2.LoggingServiceV2/DeleteLog": [Rule("DELETE", "/v2/{log_name=*/*/logs/*}")],
    "google.logging.v2.LoggingServiceV2/ListLogEntries": [Rule("POST", "/v2/entries:list", "*")],
    "google.logging.v2.LoggingServiceV2/ListLogs": [
        Rule("GET", "/v2/{parent=*/*}/logs"),
        Rule("GET", "/v2/{parent=*/*/locations/*/buckets/*/views/*}/logs"),
    ],
    "google.logging.v2.LoggingServiceV2/ListMonitoredResourceDescriptors": [
        Rule("GET", "/v2/monitoredResourceDescriptors")
    ],
    "google.logging.v2.LoggingServiceV2/TailLogEntries": [Rule("POST", "/v2/entries:tail", "*")],
    "google.logging.v2.LoggingServiceV2/WriteLogEntries": [Rule("POST", "/v2/entries:write", "*")],
}


@dataclass
class Method:
    request: Descriptor
    response: Descriptor
    is_streaming: bool
    operation: tuple[Descriptor, ...] = ()  # its response and its metadata
    rules: list[Rule] = field(default_factory=list)

    def types(self) -> list[Descriptor]:
        return [self.request, self.response, *self.operation]


@dataclass
class Api:
    """Everything is keyed by its full name."""

    types: dict[str, Descriptor] = field(default_factory=dict)
    enums: dict[str, Descriptor] = field(default_factory=dict)
    methods: dict[str, Method] = field(default_factory=dict)
    behaviours: dict[str, int] = field(default_factory=dict)

    def add_type(self, message: Descriptor) -> None:
        if message.full_name in self.types:
            return
        self.types[message.full_name] = message
        for member in message.fields:
            if member.message_type:
                self.add_type(member.message_type)
            if member.enum_type:
                self.enums[member.enum_type.full_name] = member.enum_type

    def add_method(self, name: str, method: Method) -> None:
        self.methods[name] = method
        for message in method.types():
            self.add_type(message)

    def add_file(self, file: Descriptor) -> None:
        for message in file.message_types_by_name.values():
            self.add_type(message)
        for service in file.services_by_name.values():
            for m in service.methods:
                is_streaming = m.client_streaming or m.server_streaming
                self.add_method(
                    f"{service.full_name}/{m.name}",
                    Method(m.input_type, m.output_type, is_streaming),
                )


# Reading the packages


def descriptor_of(message_class: Any) -> Descriptor:
    return (message_class.pb() if hasattr(message_class, "pb") else message_class).DESCRIPTOR


def named_in(module: ModuleType, expression: ast.expr) -> Descriptor:
    """The message that a dotted name stands for in the module's source."""
    return descriptor_of(functools.reduce(getattr, ast.unparse(expression).split("."), module))


def calls_in(module: ModuleType, pattern: str) -> Iterator[tuple[str, str, ast.Call]]:
    """Each call of a function whose name matches: the method that makes it, the name, the call."""
    classes = [n for n in ast.parse(inspect.getsource(module)).body if isinstance(n, ast.ClassDef)]
    for function in (n for c in classes for n in c.body if isinstance(n, ast.FunctionDef)):
        for node in ast.walk(function):
            if isinstance(node, ast.Call) and re.fullmatch(pattern, getattr(node.func, "attr", "")):
                yield function.name, getattr(node.func, "attr", ""), node


def http_rules(service: str, method: str) -> list[Rule]:
    module = import_module(f"{service}.transports.rest_base")
    transport = next(c for name, c in vars(module).items() if name.endswith("RestTransport"))
    stub = getattr(transport, f"_Base{method}")
    options = stub._get_http_options() if hasattr(stub, "_get_http_options") else []
    return [
        Rule(o["method"].upper(), o["uri"].replace("/v1beta1", "/v1", 1), o.get("body", ""))
        for o in options
        if not o["uri"].startswith("/ui/")
    ]


def add_service(api: Api, service: str) -> None:
    """`service` is the name of a generated client's Python package."""
    client = import_module(f"{service}.client")
    operations = {
        function: (named_in(client, call.args[2]), named_in(client, call.keywords[0].value))
        for function, _, call in calls_in(client, "from_gapic")
    }
    transport = import_module(f"{service}.transports.grpc")
    for function, kind, call in calls_in(transport, "(unary|stream)_(unary|stream)"):
        name = ast.literal_eval(call.args[0]).lstrip("/")
        if name not in api.methods:
            codecs: list[Any] = [keyword.value for keyword in call.keywords]
            request, response = (named_in(transport, codec.value) for codec in codecs[:2])
            method = Method(request, response, kind != "unary_unary", operations.get(function, ()))
            api.add_method(name, method)
        is_vertex = "aiplatform" in service
        if name in OWN_RULES:
            api.methods[name].rules = OWN_RULES[name]
        elif is_vertex or not name.startswith(("google.longrunning.", "google.iam.")):
            api.methods[name].rules += http_rules(service, name.partition("/")[2])


def message_classes(holder: Any) -> Iterator[Any]:
    for value in vars(holder).values():
        if isinstance(value, type) and hasattr(value, "pb"):
            yield value
            yield from message_classes(value)


def add_behaviours(api: Api, message_class: Any) -> None:
    """From entries such as `name (str):`, followed by a line that starts `Output only.`"""
    labels = "|".join(BEHAVIOURS).replace(" ", r"\s+")
    entry = rf"^ +(\w+) \(.*\):\n((?:\s*(?:{labels})\.)+)"
    for name, words in re.findall(entry, message_class.__doc__ or "", re.MULTILINE | re.IGNORECASE):
        flags = {BEHAVIOURS[" ".join(label.lower().split())] for label in words.split(".")[:-1]}
        api.behaviours[f"{descriptor_of(message_class).full_name}.{name}"] = sum(flags)


def add_package(api: Api, package: str, only_service: str | None = None) -> None:
    services = import_module(f"{package}.services")
    for service in pkgutil.iter_modules(services.__path__):
        if only_service in (None, service.name):
            add_service(api, f"{package}.services.{service.name}")
    for message_class in message_classes(import_module(f"{package}.types")):
        add_behaviours(api, message_class)
        if not only_service:
            api.add_type(descriptor_of(message_class))


def api_of_modules(modules: Iterable[str]) -> Api:
    api = Api()
    for module in modules:
        api.add_file(import_module(module).DESCRIPTOR)
    return api


def read_packages() -> tuple[Api, Api]:
    """What we serve, and Vertex AI's v1beta1."""
    api, beta = api_of_modules(WELL_KNOWN_MODULES + PLAIN_MODULES), api_of_modules(PLAIN_MODULES)
    add_package(api, "google.cloud.aiplatform_v1")
    add_package(api, "google.cloud.logging_v2", "logging_service_v2")
    add_package(api, "google.cloud.resourcemanager_v3", "projects")
    add_package(beta, "google.cloud.aiplatform_v1beta1")
    for owner, _, name in (path.rpartition(".") for path in ADOPTED):
        if message := beta.types[owner].fields_by_name[name].message_type:
            api.add_type(message)
    return api, beta


# The two versions


def shape_of(member: Descriptor) -> tuple[Any, ...]:
    target = member.message_type or member.enum_type
    return member.type, member.is_repeated, target and target.full_name.replace(BETA, V1)


def holders_of_adopted(api: Api) -> set[str]:
    """The types that have an adopted field, at any depth."""
    holders = {path.rpartition(".")[0].replace(BETA, V1) for path in ADOPTED}
    while more := {
        name
        for name, message in api.types.items()
        if name not in holders
        and any(f.message_type and f.message_type.full_name in holders for f in message.fields)
    }:
        holders |= more
    return holders


def check_twins(api: Api, beta: Api) -> None:
    """The tables can say that v1beta1 renumbers, lacks or adds a field, and nothing else."""
    clashes = []
    for name, message in api.types.items():
        if twin := beta.types.get(name.replace(V1, BETA)):
            for member in message.fields:
                other = twin.fields_by_name.get(member.name)
                if other and shape_of(other) != shape_of(member):
                    clashes.append(member.full_name)
    for name, enum in api.enums.items():
        if twin := beta.enums.get(name.replace(V1, BETA)):
            pairs = ((ours, theirs) for ours in enum.values for theirs in twin.values)
            aliased = enum.GetOptions().allow_alias
            if not aliased and any((a.name == b.name) != (a.number == b.number) for a, b in pairs):
                clashes.append(name)
    for name, method in api.methods.items():
        if other := beta.methods.get(name.replace(V1, BETA)):
            names = [t.full_name.replace(BETA, V1) for t in other.types()]
            if names != [t.full_name for t in method.types()]:
                clashes.append(name)
    if clashes:
        raise SystemExit(f"v1beta1 cannot stand for v1 in: {', '.join(clashes)}")


# Writing the tables


def proto_name(python_name: str) -> str:
    """The packages put an underscore after names that Python has taken, such as `type`."""
    return python_name.removesuffix("_")


def is_map_entry(message: Descriptor) -> bool:
    return bool(message and message.GetOptions().map_entry)


def form_of(message: Descriptor) -> str:
    is_wrapper = message.file.name == "google/protobuf/wrappers.proto"
    return FORMS.get(message.full_name, "FORM_WRAPPER" if is_wrapper else "FORM_OBJECT")


def oneof_of(member: Descriptor) -> int:
    oneof = member.containing_oneof
    if not oneof or len(oneof.fields) == 1:
        return 0
    return 1 + [o.name for o in member.containing_type.oneofs].index(oneof.name)


class Tables:
    def __init__(self, api: Api, beta: Api) -> None:
        self.api, self.beta = api, beta
        self.rows: dict[str, list[str]] = {}
        self.offsets: dict[str, int] = {}
        self.text_size = 0
        self.type_index = {name: i for i, name in enumerate(sorted(api.types))}
        self.enum_index = {name: i for i, name in enumerate(sorted(api.enums))}
        self.holders = holders_of_adopted(api)
        self.text("")
        for name in self.type_index:
            self.add_type(api.types[name])
        for name in self.enum_index:
            self.add_enum(api.enums[name])
        for name in sorted(api.methods):
            self.add_method(name, api.methods[name])
        self.add_rules()

    def text(self, text: str) -> int:
        if text not in self.offsets:
            self.offsets[text] = self.text_size
            self.text_size += len(text) + 1
            self.rows.setdefault("texts", []).append(f'"{text}\\0"')
        return self.offsets[text]

    def add(self, table: str, *cells: int | str) -> None:
        self.rows.setdefault(table, []).append("{" + ",".join(map(str, cells)) + "},")

    def count(self, table: str) -> int:
        return len(self.rows.get(table, []))

    def names(self, member: Descriptor) -> tuple[int, int]:
        return self.text(member.json_name), self.text(proto_name(member.name))

    def add_type(self, message: Descriptor) -> None:
        name = message.full_name
        twin = self.beta.types.get(name.replace(V1, BETA)) if name.startswith(V1) else None
        added = [f for f in twin.fields if f.name not in message.fields_by_name] if twin else []
        count = len(message.fields) + sum(f.full_name in ADOPTED for f in added)
        marks = [int(bool(twin)), 1] if name in self.holders else [int(bool(twin))]
        self.add("types", self.text(name), self.count("fields"), count, form_of(message), *marks)
        for member in message.fields:
            other = twin.fields_by_name.get(member.name) if twin else member
            self.add_field(member, member.number, other.number if other else 0)
        for other in added:
            if other.full_name in ADOPTED:
                self.add_field(other, 0, other.number)
            else:
                self.add_beta_field(other, self.type_index[name])

    def add_beta_field(self, member: Descriptor, owner: int) -> None:
        zero = ""
        if member.enum_type:
            zero = member.enum_type.values[0].name
        elif member.cpp_type in (member.CPPTYPE_INT64, member.CPPTYPE_UINT64):
            zero = "0"
        cells = self.text(zero), member.number, owner, int(member.has_presence)
        self.add("beta_fields", *self.names(member), *cells)

    def add_field(self, member: Descriptor, number: int, beta_number: int) -> None:
        flags = self.api.behaviours.get(member.full_name, 0)
        if member.is_repeated:
            flags |= MAP if is_map_entry(member.message_type) else LIST
        elif member.has_presence:
            flags |= PRESENCE
        target = 0
        if member.message_type:
            target = self.type_index[member.message_type.full_name]
        elif member.enum_type:
            target = self.enum_index[member.enum_type.full_name]
            flags |= NULL if member.enum_type.full_name == "google.protobuf.NullValue" else 0
        numbers = f"{{{number},{beta_number}}}"
        self.add(
            "fields", *self.names(member), numbers, target, member.type, oneof_of(member), flags
        )

    def add_enum(self, enum: Descriptor) -> None:
        self.add("enums", self.text(enum.full_name), self.count("enum_values"), len(enum.values))
        for value in enum.values:
            self.add("enum_values", self.text(value.name), value.number)

    def add_method(self, name: str, method: Method) -> None:
        types: list[int | str] = [self.type_index[t.full_name] for t in method.types()]
        types += ["NO_TYPE"] * (4 - len(types))
        self.add("methods", self.text(name), *types, int(method.is_streaming))

    def add_rules(self) -> None:
        rows: dict[tuple[str, str, str, tuple[int, int], str], tuple[int, str, list[Variable]]] = {}
        for index, name in enumerate(sorted(self.api.methods)):
            twin = self.beta.methods.get(name.replace(V1, BETA))
            for rule in self.api.methods[name].rules + (twin.rules if twin else []):
                path, _, verb = rule.template.partition(":")
                segments, variables = parse_template(path)
                anchor = [s for s in segments if not s.startswith("*")][-1]
                wildcards = segments.count("**"), segments.count("*")
                # Of two methods with one path, the first has it.
                rows.setdefault(
                    (anchor, verb, rule.http_method, wildcards, "/".join(segments)),
                    (index, proto_name(rule.body), variables),
                )
        for (anchor, verb, http_method, _, pattern), (index, body, variables) in sorted(
            rows.items()
        ):
            texts = map(self.text, (anchor, verb, http_method, pattern, body))
            self.add("rules", *texts, index, self.count("variables"), len(variables))
            for path, first, after in variables:
                self.add("variables", self.text(path), first, after)


def parse_template(path: str) -> tuple[list[str], list[Variable]]:
    """Its segments and its variables."""
    segments: list[str] = []
    spans = []
    for name, pattern, literal in re.findall(r"/(?:\{([\w.]+)=?([^}]*)\}|([^/]+))", path):
        first = len(segments)
        segments += (literal or pattern or "*").split("/")
        if name:
            spans.append((".".join(map(proto_name, name.split("."))), first, len(segments)))
    if "**" in segments and not (len(spans) == 1 and segments.count("**") == 1):
        raise SystemExit(f"{path}: ** must be in the only variable")
    return segments, [(name, first, len(segments) - end) for name, first, end in spans]


def write_tables(api: Api, beta: Api, folder: Path) -> None:
    versions = [f"{package} {metadata.version(package)}" for package in PACKAGES]
    header = [
        "/* Written by scripts/generate-schema.py; do not edit. From the descriptors in:",
        *(f" *   {version}" for version in versions),
        " * They are Copyright Google LLC, under the Apache License, Version 2.0. */",
    ]
    folder.mkdir(parents=True, exist_ok=True)
    for table, rows in (Tables(api, beta).rows | {"source": [f'"{versions[0]}"']}).items():
        (folder / f"{table}.inc").write_text("\n".join([*header, *rows, ""]), encoding="ascii")


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the tables of Google's descriptors.")
    parser.add_argument("--out", type=Path, default=OUT, metavar="FOLDER")
    folder = parser.parse_args().out
    api, beta = read_packages()
    check_twins(api, beta)
    write_tables(api, beta, folder)


if __name__ == "__main__":
    main()
