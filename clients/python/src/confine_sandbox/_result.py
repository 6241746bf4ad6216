"""What happened to a command, and how that is read from confine's JSON."""

import base64
import json
import traceback
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

Status = Literal["disabled", "error", "timeout", "blocked", "nonzero", "ok"]
Backend = Literal["namespace", "landlock", "userspace", "disabled"]

_VERSION = 1
_T = TypeVar("_T")


@dataclass(frozen=True)
class Reason:
    """Why a run is ``disabled`` or in ``error``."""

    code: str
    message: str
    hint: str = ""


@dataclass(frozen=True)
class Denial:
    """One kind of refusal on one target. The target comes from the command: escape it before display."""

    op: str
    target: str
    count: int
    tolerated: bool
    hint: str
    why: str = ""


@dataclass(frozen=True)
class Usage:
    """What the whole tree used."""

    wall_ms: int = 0
    cpu_ms: int = 0
    peak_memory_bytes: int = 0
    memory_method: str = "none"


@dataclass(frozen=True, kw_only=True)
class Result:
    """What happened to one command. ``started`` is false only if it certainly never began."""

    status: Status
    reason: Reason | None = None
    started: bool = False
    exit_code: int | None = None
    signal: str | None = None
    stdout: bytes = b""
    stderr: bytes = b""
    truncated: bool = False
    timed_out: bool = False
    denied: bool = False
    denials: tuple[Denial, ...] = ()
    denial_source: str = "stderr"
    unsupported: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    usage: Usage = Usage()
    backend: Backend = "disabled"


def failure(status: Literal["disabled", "error"], reason: Reason, *, started: bool = False) -> Result:
    """Return the result of a call for which confine gave none."""
    stderr = b"" if started else reason.message.encode(errors="backslashreplace")
    return Result(status=status, reason=reason, started=started, stderr=stderr)


def describe(error: BaseException) -> str:
    """Return an exception as text, even if its own ``__str__`` fails."""
    return "".join(traceback.format_exception_only(error)).strip()


def parse(output: bytes) -> Result:
    """Read one result, and raise if ``output`` is anything else."""
    data = json.loads(output)
    if data["version"] != _VERSION:
        raise ValueError(f"its version is not {_VERSION}")
    if data["status"] not in get_args(Status) or data["backend"] not in get_args(Backend):
        raise ValueError("its status or backend is unknown")
    reason, usage = data["reason"], data["usage"]
    return Result(
        status=data["status"],
        reason=None if reason is None else Reason(reason["code"], reason["message"], reason["hint"]),
        started=_typed(data["started"], bool),
        exit_code=None if data["exitCode"] is None else _typed(data["exitCode"], int),
        signal=None if data["signal"] is None else _typed(data["signal"], str),
        stdout=_stream(data, "stdout"),
        stderr=_stream(data, "stderr"),
        truncated=_typed(data["truncated"], bool),
        timed_out=_typed(data["timedOut"], bool),
        denied=_typed(data["denied"], bool),
        denials=tuple(
            Denial(each["op"], each["target"], each["count"], each["tolerated"], each["hint"], each.get("why", ""))
            for each in _typed(data["denials"], list)
        ),
        denial_source=_typed(data["denialSource"], str),
        unsupported=tuple(_typed(data["unsupported"], list)),
        warnings=tuple(_typed(data["warnings"], list)),
        usage=Usage(usage["wallMs"], usage["cpuMs"], usage["peakMemoryBytes"], usage["memoryMethod"]),
        backend=data["backend"],
    )


def _stream(data: dict[str, Any], name: str) -> bytes:
    if exact := data.get(name + "Base64"):
        return base64.b64decode(exact, validate=True)
    return _typed(data[name], str).encode()


def _typed(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"want {kind.__name__}, got {type(value).__name__}")
    return value
