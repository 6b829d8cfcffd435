"""The exports of a guest, for a compiled one and for a script alike."""

import json
import random
import sys
import traceback
from abc import abstractmethod
from pathlib import PurePosixPath

from componentize_py_types import Err
from trimtab import Context, Failure, Module, Object, Outcome, converged, failed
from trimtab.context import milliseconds
from wit_world import exports
from wit_world.exports import guest
from wit_world.imports import report


class Hooks(exports.Guest):
    @abstractmethod
    def module(self, config: Object) -> Module:
        """The author's function of that name."""

    @abstractmethod
    def shows(self, file: str) -> bool:
        """Whether a crash lists the frames in that file."""

    def begin(self) -> None:
        # Every run starts from the memory of the build, and would draw the same numbers.
        random.seed()

    def describe(self, config: str) -> str:
        try:
            return json.dumps(self.module(json.loads(config)).describe())
        except (Failure, ValueError) as error:
            raise Err(str(error)) from None
        except Exception as error:  # noqa: BLE001
            raise Err(self.trace(error)) from None

    def reconcile(self, object: str, context: str) -> guest.Outcome:
        self.begin()
        try:
            return _to_wit(self._run(json.loads(object), json.loads(context)))
        except BaseException as error:
            _flush()
            report.abort(self.trace(error))
            raise
        finally:
            _flush()

    def finalize(self, object: str, context: str) -> guest.Outcome:
        return self.reconcile(object, context)

    def trace(self, error: BaseException) -> str:
        """Innermost first, since the host cuts a long message short."""
        frames = [(it.f_code, line) for it, line in traceback.walk_tb(error.__traceback__)]
        own = ((code, line) for code, line in reversed(frames) if self.shows(code.co_filename))
        places = (f" at {code.co_name} ({PurePosixPath(code.co_filename).name}:{line})" for code, line in own)
        cause = f", from {type(error.__cause__).__name__}: {error.__cause__}" if error.__cause__ else ""
        return f"{type(error).__name__}: {error}{''.join(places)}{cause}"

    def _run(self, object: Object, call: Object) -> Outcome:
        try:
            controller = next(it for it in self.module(call["config"]).controllers if it.name == call["controller"])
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


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
