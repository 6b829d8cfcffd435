"""The exports of a guest, which call the `module` function of its `app.py`."""

import json
import random
import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import PurePosixPath

from componentize_py_types import Err
from trimtab import Context, Failure, Module, Object, Outcome, converged, failed
from trimtab.context import milliseconds
from wit_world import exports
from wit_world.exports import guest
from wit_world.imports import report

_module: Callable[[Object], Module] = import_module("app").module


class Guest(exports.Guest):
    def describe(self, config: str) -> str:
        try:
            return json.dumps(_module(json.loads(config)).describe())
        except (Failure, ValueError) as error:
            raise Err(str(error)) from None
        except Exception as error:  # noqa: BLE001
            raise Err(_trace(error)) from None

    def reconcile(self, object: str, context: str) -> guest.Outcome:
        # Every run starts from the memory of the build, and would draw the same numbers.
        random.seed()
        try:
            return _to_wit(_run(json.loads(object), json.loads(context)))
        except BaseException as error:
            _flush()
            report.abort(_trace(error))
            raise
        finally:
            _flush()

    def finalize(self, object: str, context: str) -> guest.Outcome:
        return self.reconcile(object, context)


def _run(object: Object, call: Object) -> Outcome:
    try:
        controller = next(it for it in _module(call["config"]).controllers if it.name == call["controller"])
        if call.get("cause") is None:
            return controller.reconcile(Context(), object)
        return controller.finalize(Context(), object, call["cause"]) if controller.finalize else converged()
    except Failure as failure:
        return failed(failure)


def _to_wit(outcome: Outcome) -> guest.Outcome:
    if not isinstance(outcome, Outcome):
        raise TypeError(f"the controller returned {outcome!r}; return converged() or progressing()")
    verdict: guest.Verdict
    match outcome.verdict:
        case "converged":
            verdict = guest.Verdict_Converged()
        case "progressing":
            verdict = guest.Verdict_Progressing()
        case failure:
            verdict = guest.Verdict_Failed(guest.Failure(failure.reason, failure.message, failure.terminal))
    status = None if outcome.status is None else json.dumps(outcome.status)
    return guest.Outcome(verdict, status, json.dumps({"requeueAfterMs": milliseconds(outcome.requeue_after)}))


def _trace(error: BaseException) -> str:
    """Innermost first, since the host cuts a long message short."""
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    places = (f" at {code.co_name} ({PurePosixPath(code.co_filename).name}:{line})" for code, line in reversed(frames))
    return f"{type(error).__name__}: {error}" + "".join(place for place in places if "(trimtab_entry.py:" not in place)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
