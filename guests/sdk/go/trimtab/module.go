// Package trimtab is for writing Trimtab guests in Go.
//
// A guest is a main package that calls [Serve] from an init function. Its main function is never run.
package trimtab

import (
	"encoding/json"
	"path"
	"time"
)

// Module is what a guest is made of.
type Module struct {
	// Name is what "trimtab install" calls the objects that it makes.
	Name    string `json:"name"`
	Version string `json:"version"`
	// CRDs are YAML or JSON text.
	CRDs []string `json:"crds,omitempty"`
	// ConfigSchema is a JSON Schema, for people and tools.
	ConfigSchema Map          `json:"configSchema,omitempty"`
	Controllers  []Controller `json:"controllers"`
}

// Controller is the logic for one kind, and the rights that it asks for. It always asks to watch its kind and
// write its status.
type Controller struct {
	Name      string
	For       Kind
	Reconcile Hook
	// Finalize is optional. The host keeps a finalizer on the object until it converges.
	Finalize Hook
	// Mutate returns the object to store. On creation, old is nil. Like the other webhooks it is optional, can read
	// and cannot write. It takes a Map, so that no field is lost that a struct leaves out. A number is a json.Number.
	Mutate func(cx *Context, object, old Map) (Map, error)
	// Validate is asked about each creation and update, and ValidateDelete about each deletion.
	Validate, ValidateDelete Validator
	// Convert returns the object at another version of its kind. It takes a ClusterReconciler.
	Convert func(object Map, apiVersion string) (Map, error)
	// Owns are the kinds that it ensures, and Reads those that it gets or lists.
	Owns, Reads []Kind
	May         []Rule
	// Egress has the destinations of its HTTP requests, such as "api.example.org:443".
	Egress []string
	// LabelSelector, such as "tier=web", is one that objects must match whatever the Reconciler says.
	LabelSelector string
	// Limits has the form of a Reconciler's spec.limits, and is for where that is silent.
	Limits Map
}

// Rule asks for verbs on a kind, or on one of its subresources.
type Rule struct {
	Kind        Kind
	Subresource string
	Verbs       []string
	// Names, if there are any, limit it to those objects.
	Names []string
}

// Cause is why an object is being finalized.
type Cause string

// A deselected object lives on, but the Reconciler's selectors no longer match it.
const (
	Deleted    Cause = "Deleted"
	Deselected Cause = "Deselected"
)

// Outcome is how a run ends. With no error and no Progressing it has converged, and the children that it
// neither ensured nor kept are pruned. Its status is written even with an error.
type Outcome struct {
	// Progressing says that the run is waiting for something. Nothing is pruned.
	Progressing bool
	// Status has the fields that this Reconciler owns. Nil leaves the status alone.
	Status any
	// RequeueAfter has the object run again after this long, at the latest.
	RequeueAfter time.Duration
}

// Hook is made by [Reconcile] or [Finalize].
type Hook struct {
	run func(object string, cause Cause) (Outcome, error)
}

// Reconcile makes a hook of a function that takes each object as a T.
func Reconcile[T any](reconcile func(*Context, *T) (Outcome, error)) Hook {
	return Finalize(func(cx *Context, object *T, _ Cause) (Outcome, error) { return reconcile(cx, object) })
}

// Finalize makes a hook of a function that cleans up after an object.
func Finalize[T any](finalize func(*Context, *T, Cause) (Outcome, error)) Hook {
	return Hook{func(text string, cause Cause) (Outcome, error) {
		var object T
		if err := json.Unmarshal([]byte(text), &object); err != nil {
			return Outcome{}, Terminal("InvalidObject", "the module cannot read this object; correct it: %v", err)
		}
		return finalize(&Context{}, &object, cause)
	}}
}

// MarshalJSON gives the controller's part of the module's description.
func (c Controller) MarshalJSON() ([]byte, error) {
	var rules []Map
	ask := func(kind Kind, subresource string, verbs ...string) {
		resources := []string{path.Join(kind.Plural, subresource)}
		rules = append(rules, Map{"apiGroups": []string{kind.group()}, "resources": resources, "verbs": verbs})
	}
	for _, kind := range append([]Kind{c.For}, c.Reads...) {
		ask(kind, "", "get", "list", "watch")
	}
	ask(c.For, "status", "patch")
	// Some clusters demand this of whoever sets blockOwnerDeletion on a child.
	ask(c.For, "finalizers", "update")
	if c.Finalize.run != nil {
		ask(c.For, "", "patch")
	}
	for _, kind := range c.Owns {
		ask(kind, "", "get", "list", "watch", "create", "patch", "delete")
	}
	for _, rule := range c.May {
		ask(rule.Kind, rule.Subresource, rule.Verbs...)
		rules[len(rules)-1]["resourceNames"] = append([]string{}, rule.Names...)
	}
	return json.Marshal(Map{
		"name": c.Name, "for": Map{"apiVersion": c.For.APIVersion, "kind": c.For.Kind}, "labelSelector": c.LabelSelector,
		"finalizes": c.Finalize.run != nil, "rules": rules, "egress": append([]string{}, c.Egress...), "limits": c.Limits,
		"webhooks": c.webhooks(),
	})
}
