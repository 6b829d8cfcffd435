"""Write Trimtab guests in Python.

A guest is a file with a function `module(config) -> Module`. A script may have `reconcile`, `finalize` and the
webhooks instead.
A compiled guest must import all that it needs at the top of a file: that code runs once, when the guest is built, and
no file can be read afterwards.
"""

from . import kinds
from .context import Account, Context, Page, Response
from .errors import ApiError, Failure
from .helpers import child_name, with_condition
from .kinds import Kind, Object
from .module import Cause, Controller, Module, Outcome, Rule, converged, failed, progressing

__all__ = [
    "Account",
    "ApiError",
    "Cause",
    "Context",
    "Controller",
    "Failure",
    "Kind",
    "Module",
    "Object",
    "Outcome",
    "Page",
    "Response",
    "Rule",
    "child_name",
    "converged",
    "failed",
    "kinds",
    "progressing",
    "with_condition",
]
