package main

import (
	_ "embed"

	"trimtab.dev/sdk/trimtab"
)

//go:embed crd.yaml
var crd string

var greetingKind = trimtab.Kind{APIVersion: "__NAME__.example.org/v1", Kind: "Greeting", Plural: "greetings"}

type spec struct {
	Who string `json:"who"`
}

type status struct {
	ObservedGeneration int64 `json:"observedGeneration"`
}

// The host calls what init has registered, and never main.
func init() { trimtab.Serve(module) }
func main() {}

func module(struct{}) (trimtab.Module, error) {
	greetings := trimtab.Controller{
		Name:      "greeting",
		For:       greetingKind,
		Reconcile: trimtab.Reconcile(reconcile),
		Owns:      []trimtab.Kind{trimtab.ConfigMap},
	}
	return trimtab.Module{
		Name: "__NAME__", Version: "0.1.0", CRDs: []string{crd}, Controllers: []trimtab.Controller{greetings},
	}, nil
}

// reconcile says what should exist. The host writes what differs, and deletes children that are no longer ensured.
func reconcile(cx *trimtab.Context, greeting *trimtab.Object[spec, status]) (trimtab.Outcome, error) {
	err := cx.Ensure(trimtab.Map{
		"apiVersion": "v1",
		"kind":       "ConfigMap",
		"metadata":   trimtab.Metadata{Name: greeting.Metadata.Name},
		"data":       map[string]string{"message": "Hello, " + greeting.Spec.Who + "!"},
	}, nil)
	if err != nil {
		return trimtab.Outcome{}, err
	}
	return trimtab.Outcome{Status: status{greeting.Metadata.Generation}}, nil
}
