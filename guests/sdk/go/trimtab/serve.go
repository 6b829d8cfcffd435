package trimtab

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	types "go.bytecodealliance.org/pkg/wit/types"

	exports "trimtab.dev/sdk/internal/wit/export_trimtab_reconciler_guest"
	guest "trimtab.dev/sdk/internal/wit/trimtab_reconciler_guest"
	report "trimtab.dev/sdk/internal/wit/trimtab_reconciler_report"
	_ "trimtab.dev/sdk/internal/wit/wit_exports" // It declares the exports.
)

// Serve makes the program a guest. The function gets the Reconciler's spec.config before each call, and may
// refuse it. So does a field that Config lacks.
func Serve[Config any](module func(Config) (Module, error)) {
	build := func(text string) (Module, error) {
		var config Config
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&config); err != nil {
			return Module{}, err
		}
		return module(config)
	}
	exports.Describe = func(config string) types.Result[string, string] {
		defer reportPanic()
		built, err := build(config)
		if err != nil {
			return types.Err[string](valid(err.Error()))
		}
		return types.Ok[string, string](mustEncode(built))
	}
	exports.Reconcile = func(object, context string) guest.Outcome {
		defer reportPanic()
		return toWit(run(build, object, context))
	}
	exports.Finalize = exports.Reconcile
	serveWebhooks(build)
}

// builder makes the module for a config.
type builder = func(string) (Module, error)

func choose(build builder, context string) (Controller, Cause, error) {
	var call struct {
		Controller string
		Config     json.RawMessage
		Cause      Cause
	}
	if err := decode(context, &call); err != nil {
		return Controller{}, "", err
	}
	module, err := build(string(call.Config))
	if err != nil {
		return Controller{}, "", err
	}
	for _, controller := range module.Controllers {
		if controller.Name == call.Controller {
			return controller, call.Cause, nil
		}
	}
	return Controller{}, "", Terminal("UnknownController", "%s", call.Controller)
}

func run(build builder, object, context string) (Outcome, error) {
	controller, cause, err := choose(build, context)
	switch {
	case err != nil:
		return Outcome{}, err
	case cause == "":
		return controller.Reconcile.run(object, "")
	case controller.Finalize.run != nil:
		return controller.Finalize.run(object, cause)
	default:
		return Outcome{}, nil
	}
}

func causeOf(err error) *Error {
	cause := &Error{Reason: "Error"}
	errors.As(err, &cause)
	return cause
}

func toWit(outcome Outcome, err error) guest.Outcome {
	result := guest.Outcome{Verdict: guest.MakeVerdictConverged(), Status: types.None[string]()}
	if err != nil {
		cause := causeOf(err)
		failure := guest.Failure{Reason: valid(cause.Reason), Message: valid(err.Error()), Terminal: cause.Terminal}
		result.Verdict = guest.MakeVerdictFailed(failure)
	} else if outcome.Progressing {
		result.Verdict = guest.MakeVerdictProgressing()
	}
	if status := mustEncode(outcome.Status); status != "null" {
		result.Status = types.Some(status)
	}
	if outcome.RequeueAfter > 0 {
		result.Options = mustEncode(Map{"requeueAfterMs": outcome.RequeueAfter.Milliseconds()})
	}
	return result
}

// reportPanic gives the guest's own frames, innermost first, since the host cuts a long message short.
func reportPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	message, callers := fmt.Sprint(cause), make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "trimtab.dev/sdk/") {
			message += fmt.Sprintf(" at %s (%s:%d)", frame.Function, path.Base(frame.File), frame.Line)
		}
	}
	report.Abort(valid(message))
}
