"""Run untrusted code confined, or not at all."""

from ._api import available, run, run_async
from ._request import Policy
from ._result import Backend, Denial, Reason, Result, Status, Usage

__all__ = ["Backend", "Denial", "Policy", "Reason", "Result", "Status", "Usage", "available", "run", "run_async"]
