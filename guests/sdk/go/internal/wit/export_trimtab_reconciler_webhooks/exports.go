// Package export_trimtab_reconciler_webhooks is what the generated exports call. The SDK fills it in.
package export_trimtab_reconciler_webhooks

import (
	types "go.bytecodealliance.org/pkg/wit/types"

	webhooks "trimtab.dev/sdk/internal/wit/trimtab_reconciler_webhooks"
)

var (
	Mutate         func(object string, old types.Option[string], context string) types.Result[string, webhooks.Refusal]
	Validate       func(object string, old types.Option[string], context string) types.Result[types.Unit, webhooks.Refusal]
	ValidateDelete func(object, context string) types.Result[types.Unit, webhooks.Refusal]
	Convert        func(objects, apiVersion, context string) types.Result[string, webhooks.Refusal]
)
