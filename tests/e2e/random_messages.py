"""Seeded random protobuf messages of any type, and a type with every kind of field."""

import math
import struct

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor as Field

INTEGER_RANGES = {
    Field.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    Field.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: (0, 2**32 - 1),
    Field.CPPTYPE_UINT64: (0, 2**64 - 1),
}
WORDS = ["", "a", "census", 'q"\\/', "\n\t\x7f", "São Paulo", "😀", "NaN", "1", "x" * 200]
WELL_KNOWN = ["any", "duration", "field_mask", "struct", "timestamp", "wrappers"]


def new(descriptor):
    return message_factory.GetMessageClass(descriptor)()


def is_map(field):
    return field.message_type and field.message_type.GetOptions().map_entry


class Maker:
    def __init__(self, rng, is_usable=lambda field: True, packable=(), shunned=()):
        """`packable` are the types that an Any may hold; `shunned` names enums' values to avoid."""
        self.rng, self.is_usable, self.packable = rng, is_usable, packable
        self.shunned = shunned

    def message(self, descriptor):
        message = new(descriptor)
        self.fill(message, depth=5)
        return message

    def real(self, code, finite=False):
        rng = self.rng
        (any_bits,) = struct.unpack(code, rng.randbytes(struct.calcsize(code)))
        edges = [0.0, 2.0, 0.1, -1e-40, 2.0**53, 1e20, math.inf, -math.inf, math.nan]
        value = rng.choice([any_bits, rng.uniform(-9, 9), rng.choice(edges)])
        return value if math.isfinite(value) or not finite else 1.5

    def scalar(self, field):
        rng = self.rng
        if field.cpp_type in INTEGER_RANGES:
            low, high = INTEGER_RANGES[field.cpp_type]
            return rng.choice([low, high, 0, 1, max(low, -1), rng.randint(low, high)])
        match field.type:
            case Field.TYPE_ENUM if field.enum_type.name == "NullValue":
                return 0
            case Field.TYPE_ENUM:
                named = [v.number for v in field.enum_type.values if v.name not in self.shunned]
                return rng.choice([*named, -7, 9999])
            case Field.TYPE_BOOL:
                return rng.random() < 0.5
            case Field.TYPE_STRING:
                return rng.choice(WORDS)
            case Field.TYPE_BYTES:
                return rng.randbytes(rng.randrange(7))
        return self.real("f" if field.type == Field.TYPE_FLOAT else "d")

    def fill(self, message, depth):
        """The well-known types take only values that Python can write as JSON, and as we do."""
        rng = self.rng
        match message.DESCRIPTOR.full_name.removeprefix("google.protobuf."):
            case "Timestamp":
                message.seconds = rng.randint(-62135596800, 253402300799)
                message.nanos = rng.choice([1000, 999999999, 123456000, 7])
            case "Duration":
                sign = rng.choice([-1, 1])
                message.seconds = sign * rng.choice([0, 600, 315576000000])
                message.nanos = sign * rng.choice([0, 500000000, 1000, 7])
            case "FieldMask":
                message.paths.extend(rng.sample(["name", "labels.team", "etag"], rng.randrange(3)))
            case "Value":
                self.fill_value(message, depth)
            case "Any":
                if self.packable:
                    content = new(rng.choice(self.packable))
                    self.fill(content, depth - 1)
                    message.Pack(content)
            case _:
                fields = [f for f in message.DESCRIPTOR.fields if self.is_usable(f)]
                for field in fields:
                    if depth > 0 and rng.random() < 0.17 * depth:
                        self.fill_field(message, field, depth - 1)

    def fill_value(self, value, depth):
        kind = self.rng.choice(value.DESCRIPTOR.fields)
        if kind.message_type:
            self.fill_field(value, kind, depth)
        elif kind.name == "number_value":
            value.number_value = self.real("d", finite=True)
        elif kind.name == "string_value":
            value.string_value = self.rng.choice([*WORDS, "a\0b"])
        else:
            setattr(value, kind.name, self.scalar(kind))

    def fill_field(self, message, field, depth):
        held = getattr(message, field.name)
        for _ in range(self.rng.randrange(4) if field.is_repeated else 1):
            if is_map(field):
                key, value = field.message_type.fields
                if value.message_type:
                    self.fill(held[self.scalar(key)], depth)
                else:
                    held[self.scalar(key)] = self.scalar(value)
            elif field.is_repeated and field.message_type:
                self.fill(held.add(), depth)
            elif field.is_repeated:
                held.append(self.scalar(field))
            elif field.message_type:
                held.SetInParent()
                self.fill(held, depth)
            else:
                setattr(message, field.name, self.scalar(field))


def sample_type():
    """Google's APIs leave some kinds of field unused; this has them all, in every position."""
    proto = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sample.proto", package="test", syntax="proto3")
    file.dependency.extend(f"google/protobuf/{name}.proto" for name in WELL_KNOWN)
    colours = file.enum_type.add(name="Colour").value
    for name, number in {"NONE": 0, "RED": 1, "INFRARED": -1}.items():
        colours.add(name=name, number=number)
    sample = file.message_type.add(name="Sample")
    sample.oneof_decl.add(name="choice")

    def add(name, **more):
        return sample.field.add(name=name, number=1 + 5000 * len(sample.field), **more)

    def add_map(name, key, value):
        entry = sample.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        entry.field.add(name="key", number=1, **key)
        entry.field.add(name="value", number=2, **value)
        add(name, label=proto.LABEL_REPEATED, type_name=f".test.Sample.{entry.name}")

    keys = "int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string"
    scalars = [*keys.split(), "float", "double", "bytes"]
    kinds = {name: {"type": proto.Type.Value(f"TYPE_{name.upper()}")} for name in scalars}
    kinds["colour"] = {"type": proto.TYPE_ENUM, "type_name": ".test.Colour"}
    kinds["null"] = {"type": proto.TYPE_ENUM, "type_name": ".google.protobuf.NullValue"}
    for name, kind in kinds.items():
        sample.oneof_decl.add(name=f"_maybe_{name}")
        add(f"maybe_{name}", proto3_optional=True, oneof_index=len(sample.oneof_decl) - 1, **kind)
        if name not in ("string", "bytes"):
            add(f"unpacked_{name}", label=proto.LABEL_REPEATED, **kind).options.packed = False

    pool = descriptor_pool.Default()
    for path in file.dependency:
        for name, message in pool.FindFileByName(path).message_types_by_name.items():
            kinds[f"of{name.lower()}"] = {"type_name": f".{message.full_name}"}
    for name, kind in kinds.items():
        add(f"one_{name}", **kind)
        add(f"many_{name}", label=proto.LABEL_REPEATED, **kind)
        add_map(f"map_{name}", kinds[name if name in keys.split() else "string"], kind)
    for name, kind in kinds.items():
        add(f"either_{name}", oneof_index=0, **kind)
    return pool.AddSerializedFile(file.SerializeToString()).message_types_by_name["Sample"]
