"""The exports of a guest, for a compiled one and for a script alike."""

import json
import random
import sys
import traceback
from abc import abstractmethod
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, TypeVar

from componentize_py_types import Err
from trimtab import Context, Controller, Failure, Module, Object, Outcome, converged, failed
from trimtab.context import milliseconds
from wit_world import exports
from wit_world.exports import guest, webhooks
from wit_world.imports import report

_T = TypeVar("_T")


class Hooks(exports.Guest, exports.Webhooks):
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
        except Failure as error:
            raise Err(str(error)) from None
        except ValueError as error:
            # It is how a config is refused, and may as well be a bug.
            raise Err(self.trace(error).removeprefix("ValueError: ")) from None
        except Exception as error:  # noqa: BLE001
            raise Err(self.trace(error)) from None

    def reconcile(self, object: str, context: str) -> guest.Outcome:
        def run(controller: Controller, call: Object) -> guest.Outcome:
            if call.get("cause") is None:
                return _to_wit(controller.reconcile(Context(), json.loads(object)))
            finalize = controller.finalize
            return _to_wit(finalize(Context(), json.loads(object), call["cause"]) if finalize else converged())

        try:
            return self._call(context, run)
        except Failure as failure:
            return _to_wit(failed(failure))

    def finalize(self, object: str, context: str) -> guest.Outcome:
        return self.reconcile(object, context)

    def mutate(self, object: str, old: str | None, context: str) -> str:
        arguments = Context(), json.loads(object), json.loads(old or "null")
        return self._webhook("mutate", context, lambda mutate: json.dumps(_returned("mutate", mutate(*arguments))))

    def validate(self, object: str, old: str | None, context: str) -> None:
        arguments = Context(), json.loads(object), json.loads(old or "null")
        self._webhook("validate", context, lambda validate: _silent(validate(*arguments)))

    def validate_delete(self, object: str, context: str) -> None:
        self._webhook("validate_delete", context, lambda validate: _silent(validate(Context(), json.loads(object))))

    def convert(self, objects: str, api_version: str, context: str) -> str:
        def convert_all(convert: Callable[[Object, str], Object]) -> str:
            return json.dumps([_returned("convert", convert(it, api_version)) for it in json.loads(objects)])

        return self._webhook("convert", context, convert_all)

    def trace(self, error: BaseException) -> str:
        """Innermost first, since the host cuts a long message short."""
        frames = [(it.f_code, line) for it, line in traceback.walk_tb(error.__traceback__)]
        own = ((code, line) for code, line in reversed(frames) if self.shows(code.co_filename))
        places = (f" at {code.co_name} ({PurePosixPath(code.co_filename).name}:{line})" for code, line in own)
        cause = f", from {type(error.__cause__).__name__}: {error.__cause__}" if error.__cause__ else ""
        return f"{type(error).__name__}: {error}{''.join(places)}{cause}"

    def _webhook(self, name: str, context: str, use: Callable[[Any], _T]) -> _T:
        try:
            return self._call(context, lambda controller, _: use(getattr(controller, name)))
        except Failure as failure:
            raise Err(webhooks.Refusal(failure.reason, failure.message)) from None

    def _call(self, context: str, use: Callable[[Controller, Object], _T]) -> _T:
        """Anything but a `Failure` ends it as a crash."""
        self.begin()
        try:
            call = json.loads(context)
            return use(
                next(it for it in self.module(call["config"]).controllers if it.name == call["controller"]), call
            )
        except Failure:
            raise
        except BaseException as error:
            _flush()
            report.abort(self.trace(error))
            raise
        finally:
            _flush()


def _returned(name: str, result: object) -> Object:
    if not isinstance(result, dict):
        raise TypeError(f"{name} returned {result!r}; return the object")
    return result


def _silent(result: object) -> None:
    """An author who returns False means to refuse."""
    if result is not None:
        raise TypeError(f"a validation returned {result!r}; raise Failure to refuse, and call cx.warn to warn")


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
