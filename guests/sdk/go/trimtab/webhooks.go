package trimtab

import (
	"encoding/json"
	"strings"

	types "go.bytecodealliance.org/pkg/wit/types"

	exports "trimtab.dev/sdk/internal/wit/export_trimtab_reconciler_webhooks"
	webhooks "trimtab.dev/sdk/internal/wit/trimtab_reconciler_webhooks"
)

// Validator is made by [Validate] or [ValidateDelete].
type Validator func(object, old string) error

// Validate makes a webhook of a function that refuses a creation or an update by returning an error. On creation,
// old is nil.
func Validate[T any](validate func(cx *Context, object, old *T) error) Validator {
	return func(text, former string) error {
		var object, old *T
		if err := decode("["+text+","+former+"]", &[]any{&object, &old}); err != nil {
			return err
		}
		return validate(&Context{}, object, old)
	}
}

// ValidateDelete makes a webhook of a function that refuses a deletion by returning an error.
func ValidateDelete[T any](validate func(cx *Context, object *T) error) Validator {
	return Validate(func(cx *Context, object, _ *T) error { return validate(cx, object) })
}

// Warn warns whoever made the request, in a webhook. In a run, it records a Warning Event.
func (cx *Context) Warn(message string) {
	cx.Event("Warning", message, Warning())
}

func (c Controller) webhooks() []string {
	names := []string{}
	for at, defined := range []bool{c.Mutate != nil, c.Validate != nil, c.ValidateDelete != nil, c.Convert != nil} {
		if defined {
			names = append(names, []string{"mutate", "validate", "validateDelete", "convert"}[at])
		}
	}
	return names
}

func serveWebhooks(build builder) {
	exports.Mutate = func(object string, old types.Option[string], context string) types.Result[string, webhooks.Refusal] {
		return review(build, context, func(controller Controller) (string, error) {
			both := objects("[" + object + "," + old.SomeOr("null") + "]")
			mutated, err := controller.Mutate(&Context{}, both[0], both[1])
			return mustEncode(mutated), err
		})
	}
	exports.Validate = func(object string, old types.Option[string], context string) types.Result[types.Unit, webhooks.Refusal] {
		return review(build, context, func(controller Controller) (types.Unit, error) {
			return types.Unit{}, controller.Validate(object, old.SomeOr("null"))
		})
	}
	exports.ValidateDelete = func(object, context string) types.Result[types.Unit, webhooks.Refusal] {
		return review(build, context, func(controller Controller) (types.Unit, error) {
			return types.Unit{}, controller.ValidateDelete(object, "null")
		})
	}
	exports.Convert = func(text, apiVersion, context string) types.Result[string, webhooks.Refusal] {
		return review(build, context, func(controller Controller) (_ string, err error) {
			all := objects(text)
			for at := range all {
				if all[at], err = controller.Convert(all[at], apiVersion); err != nil {
					return "", err
				}
			}
			return mustEncode(all), nil
		})
	}
}

func review[T any](build builder, context string, use func(Controller) (T, error)) types.Result[T, webhooks.Refusal] {
	defer reportPanic()
	var result T
	controller, _, err := choose(build, context)
	if err == nil {
		result, err = use(controller)
	}
	if err != nil {
		return types.Err[T](webhooks.Refusal{Reason: valid(causeOf(err).Reason), Message: valid(err.Error())})
	}
	return types.Ok[T, webhooks.Refusal](result)
}

// objects keeps each number as a json.Number, since a float64 would round a large one.
func objects(text string) (all []Map) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&all); err != nil {
		panic(err)
	}
	return all
}
