// Package export_trimtab_reconciler_guest is what the generated exports call. The SDK fills it in.
package export_trimtab_reconciler_guest

import (
	types "go.bytecodealliance.org/pkg/wit/types"

	guest "trimtab.dev/sdk/internal/wit/trimtab_reconciler_guest"
)

var (
	Describe = func(string) types.Result[string, string] {
		return types.Err[string]("it has no module; call trimtab.Serve in an init function")
	}
	Reconcile, Finalize func(object, context string) guest.Outcome
)
