"""msgspec Structs as protobuf messages, and back. Fields are matched by name.

Nested Structs, lists, tuples and dicts go to messages, repeated fields and maps; datetime to Timestamp; a date to a
string; a free-form dict to google.protobuf.Struct; a small frame to Arrow bytes; "some_word" to an enum's
PREFIX_SOME_WORD. None goes to an unset field, and an unset `optional` field comes back as the Struct's default.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import PurePath
from typing import Any, TypeVar

import msgspec
from google.protobuf import json_format
from google.protobuf.message import Message
from msgspec import inspect

from aislemap.batching import grouped
from aislemap.errors import BadInputError

T = TypeVar("T")
MessageT = TypeVar("MessageT", bound=Message)
_Convert = Callable[[Any], Any]
_TIMESTAMP = "google.protobuf.Timestamp"
_FREE_FORM = ("google.protobuf.Struct", "google.protobuf.Value", "google.protobuf.ListValue")


def to_message(value: object, kind: type[MessageT], **more: object) -> MessageT:
    """`value` is a Struct or a dict; `more` gives further fields, which may hold Structs too."""
    fields = msgspec.to_builtins([value, more], builtin_types=(bytes, datetime), enc_hook=_encode_other)
    try:
        return kind(**_written(kind.DESCRIPTOR, fields[0] | fields[1]))
    except ValueError as error:  # its text would quote the value
        raise BadInputError(f"a value does not fit its field of {kind.DESCRIPTOR.name}") from error


def from_message(message: Message, shape: type[T]) -> T:
    """Fields that the Struct lacks are passed over."""
    try:
        return msgspec.convert(_read(message, shape), shape, dec_hook=_decode_other)
    except (msgspec.ValidationError, ValueError, OverflowError) as error:
        raise BadInputError(f"{message.DESCRIPTOR.name}: {error}") from error


def from_messages(messages: Iterable[Message], shape: type[T]) -> list[T]:
    return [from_message(message, shape) for message in messages]


def batches(values: Iterable[T], size: Callable[[T], int], limit: int = 1 << 20) -> Iterator[list[T]]:
    """Lists for the messages of a stream, where each value takes a few bytes beside its own size."""
    return grouped(values, lambda value: size(value) + 8, limit)


def _encode_other(value: Any) -> object:
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "tolist"):  # NumPy
        return value.tolist()
    if hasattr(value, "write_ipc_stream"):
        from aislemap.rpc.frames import to_arrow

        return to_arrow(value)
    raise TypeError(f"{type(value).__name__} cannot be sent")


def _decode_other(kind: type, value: Any) -> object:
    if issubclass(kind, PurePath):
        return kind(value)
    from aislemap.rpc.frames import from_arrow

    return from_arrow(value)


def _written(descriptor: Any, fields: dict[str, Any]) -> dict[str, Any]:
    if unknown := fields.keys() - descriptor.fields_by_name.keys():
        raise TypeError(f"{descriptor.name} lacks the fields {sorted(unknown)}")
    for name, write in _writers(descriptor):
        if fields.get(name) is not None:
            fields[name] = write(fields[name])
    return fields


@cache
def _writers(descriptor: Any) -> list[tuple[str, _Convert]]:
    """The fields that a message's constructor does not take as they are."""

    def writer(field: Any) -> _Convert | None:
        if field.enum_type:
            numbers = {word: number for number, word in _words(field.enum_type).items()}
            return lambda word: numbers.get(word, word)
        if not field.message_type or field.message_type.full_name in (_TIMESTAMP, *_FREE_FORM):
            return None
        return lambda fields: _written(field.message_type, fields)

    return [(field.name, _each(field, write)) for field in descriptor.fields if (write := writer(_element(field)))]


def _read(message: Any, shape: Any) -> dict[str, Any]:
    fields = {}
    for name, read, may_be_unset, required in _readers(message.DESCRIPTOR, shape):
        value = getattr(message, name)
        value = None if may_be_unset and not message.HasField(name) else read(value) if read else value
        if value is not None or required:
            fields[name] = value
    return fields


@cache
def _readers(descriptor: Any, shape: Any) -> list[tuple[str, _Convert | None, bool, bool]]:
    def reader(field: Any, wanted: inspect.Type) -> _Convert | None:
        if field.enum_type:
            words = _words(field.enum_type)
            return lambda number: words.get(number, number) if number else None
        if not field.message_type:
            return None
        if field.message_type.full_name == _TIMESTAMP:
            return lambda time: time.ToDatetime(UTC)
        if field.message_type.full_name in _FREE_FORM:
            return json_format.MessageToDict
        inner = _struct_within(wanted)
        return lambda message: _read(message, inner)

    readers = []
    struct: Any = inspect.type_info(shape)
    for wanted in struct.fields:
        if field := descriptor.fields_by_name.get(wanted.encode_name):
            read = reader(_element(field), wanted.type)
            if field.is_repeated:
                read = _each(field, read) if read else dict if _is_map(field) else list
            readers.append((field.name, read, field.has_presence, wanted.required))
    return readers


def _struct_within(wanted: Any) -> Any:
    """The Struct in a type such as `list[Struct] | None`."""
    if hasattr(wanted, "fields"):
        return wanted.cls
    inner = [getattr(wanted, name) for name in ("item_type", "value_type", "type") if hasattr(wanted, name)]
    return next(filter(None, map(_struct_within, [*inner, *getattr(wanted, "types", ())])), None)


def _words(enum: Any) -> dict[int, str]:
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    return {value.number: value.name.removeprefix(prefix).lower() for value in enum.values}


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _element(field: Any) -> Any:
    return field.message_type.fields_by_name["value"] if _is_map(field) else field


def _each(field: Any, convert: _Convert) -> _Convert:
    if _is_map(field):
        return lambda values: {key: convert(value) for key, value in values.items()}
    return (lambda values: [convert(value) for value in values]) if field.is_repeated else convert
