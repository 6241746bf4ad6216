"""Turns a call's arguments into the JSON that ``confine run --request`` reads, which judges their values."""

import base64
import difflib
import json
import math
import os
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import timedelta
from pathlib import PurePath
from typing import Literal, TypeAlias, TypedDict, TypeGuard

from ._result import Backend, describe

Text: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Texts: TypeAlias = Text | Sequence[Text] | Set[Text]
Numbers: TypeAlias = int | Sequence[int] | Set[int]
Input: TypeAlias = str | bytes | bytearray | memoryview
Limit: TypeAlias = float | str
Duration: TypeAlias = float | str | timedelta

# In base64 this fills the 256 MiB that confine reads.
_MAX_STDIN = 192 << 20


class Policy(TypedDict, total=False):
    """The keys of a policy file, in snake case. ``None`` is as if the key were absent."""

    dir: Text | None
    env: Mapping[str, Text | int | None] | Sequence[str] | None
    scratch: bool | None
    preset: Texts | None
    policy: Texts | None
    report: Text | None
    events: Text | None
    pass_fd: Numbers | None
    overlay: Text | None
    write: Texts | None
    read: Texts | None
    protect: Texts | None
    hide: Texts | None
    read_scope: Literal["host", "system"] | None
    private_tmp: bool | None
    allow_device: Texts | None
    allow_host: Texts | None
    allow_http: Texts | None
    secret: Texts | None
    ask: bool | None
    allow_port: Numbers | None
    publish: Numbers | None
    allow_socket: Texts | None
    ssh_agent: bool | None
    allow_network: bool | None
    max_cpu: Duration | None
    max_memory: Limit | None
    max_procs: Limit | None
    max_file_size: Limit | None
    max_address_space: Limit | None
    max_open_files: Limit | None
    max_output: Limit | None
    max_total_output: Limit | None
    max_stack: Limit | None
    observe: Literal["all", "exact", "writes", "off"] | None
    tolerate: Texts | None
    backend: Backend | None
    strict: bool | None


_OPTIONS = frozenset({"root", "stdin", "timeout", *Policy.__annotations__})


class InvalidError(Exception):
    """An argument cannot be part of a request. The message is for the caller."""


@dataclass(frozen=True)
class Request:
    """What confine gets on its standard input, and the descriptors that it inherits."""

    body: bytes
    descriptors: tuple[int, ...]


def encode(args: object, root: object, stdin: object, timeout: object, policy: Mapping[str, object]) -> Request:
    """Return the request, or raise ``InvalidError``."""
    for name in policy:
        if name not in _OPTIONS:
            nearest = difflib.get_close_matches(name, _OPTIONS, n=1, cutoff=0)[0]
            raise InvalidError(f"unknown option {name!r} (did you mean {nearest!r}?)")

    members: dict[str, object] = {"version": 1}
    descriptors: tuple[int, ...] = ()
    for name, value in {"args": args, "root": root, "stdin": stdin, "timeout": timeout, **policy}.items():
        if value is None and name not in ("args", "root"):
            continue
        try:
            if name == "stdin":
                members["stdinBase64"] = _input(value)
            elif name == "pass_fd":
                members["pass-fd"] = descriptors = _descriptors(value)
            else:
                members[name.replace("_", "-")] = _value(name, value)
        except InvalidError as error:
            raise InvalidError(f"{name}: {error}") from None
        except Exception as error:
            raise InvalidError(f"{name}: {describe(error)}") from None
    return Request(json.dumps(members, ensure_ascii=False).encode(), descriptors)


def _value(name: str, value: object) -> object:
    if name == "args":
        if isinstance(value, Set) or not _is_list(value):
            raise InvalidError(f'want a list such as ["sh", "-c", "echo hello"], got {type(value).__name__}')
        return [_text(arg) for arg in value]
    if name == "root":
        if value is None:
            raise InvalidError("name the one folder that the command may write to")
        if isinstance(value, PurePath) and not value.parts:
            raise InvalidError('an empty Path would be the current folder: if you mean that, pass "." or Path.cwd()')
        return _text(value)
    if name == "timeout" or name.startswith("max_"):
        return _limit(value, is_time=name in ("timeout", "max_cpu"))
    if name == "env" and isinstance(value, Mapping):
        return {_text(key): _scalar(each) for key, each in value.items() if each is not None}
    if _is_list(value):
        return [_scalar(each) for each in value]
    return _scalar(value)


def _is_list(value: object) -> TypeGuard[Collection[object]]:
    return isinstance(value, Sequence | Set) and not isinstance(value, Input)


def _limit(value: object, *, is_time: bool) -> object:
    if is_time and isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InvalidError(f"want a number or a string, got {type(value).__name__}")
    if not value > 0:
        raise InvalidError(f"want a positive number, or math.inf for no limit, got {value}")
    if value == math.inf:
        return "none"
    return int(value) if value == int(value) else value


def _scalar(value: object) -> object:
    return value if isinstance(value, int) else _text(value)


def _text(value: object) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise InvalidError(f"want a string or a path, got {type(value).__name__}")
    try:
        # Whatever the locale, the kernel gets the bytes that Python would give it. JSON carries only UTF-8.
        text = os.fsencode(value).decode()
    except UnicodeError:
        raise InvalidError("a value is not valid UTF-8") from None
    if "\0" in text:
        raise InvalidError("a value holds a NUL byte")
    return text


def _input(value: object) -> str:
    if not isinstance(value, Input):
        raise InvalidError(f"want bytes or a string, got {type(value).__name__}")
    data = value.encode() if isinstance(value, str) else bytes(value)
    if len(data) > _MAX_STDIN:
        raise InvalidError(f"it is larger than {_MAX_STDIN >> 20} MiB: put it in a file in the root")
    return base64.b64encode(data).decode()


def _descriptors(value: object) -> tuple[int, ...]:
    numbers = []
    for number in value if _is_list(value) else [value]:
        if not isinstance(number, int) or number < 3:
            raise InvalidError("want descriptors' numbers, from 3 up")
        # The pipe that carries the result could take the number of a closed one.
        os.fstat(number)
        numbers.append(number)
    return tuple(numbers)
