// The tour in Go. src/lib.rs is the same in Rust.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"trimtab.dev/sdk/trimtab"
)

type config struct{ Greeting string }

type spec struct{ Panic, Fail, URL, Sealed, Label string }

type status struct {
	Conditions trimtab.Conditions `json:"conditions"`
	Seen       trimtab.Map        `json:"seen"`
}

type puppet = trimtab.Object[spec, status]

var configMaps = trimtab.ConfigMap

func init() { trimtab.Serve(module) }
func main() {}

func module(config config) (trimtab.Module, error) {
	if config.Greeting == "" {
		return trimtab.Module{}, errors.New("greeting must not be empty")
	}
	touring := trimtab.Controller{
		Name: "tour",
		For:  trimtab.Kind{APIVersion: "test.trimtab.dev/v1", Kind: "Puppet", Plural: "puppets"},
		Reconcile: trimtab.Reconcile(func(cx *trimtab.Context, object *puppet) (trimtab.Outcome, error) {
			return tour(cx, object, config.Greeting)
		}),
		Finalize: trimtab.Finalize(func(cx *trimtab.Context, _ *puppet, cause trimtab.Cause) (trimtab.Outcome, error) {
			return trimtab.Outcome{}, cx.Apply(configMap("farewell", string(cause)), nil)
		}),
		Owns:   []trimtab.Kind{configMaps},
		May:    []trimtab.Rule{{Kind: configMaps, Verbs: []string{"update"}, Names: []string{"scratch"}}},
		Egress: []string{"127.0.0.1:*"},
	}
	rest := func(*trimtab.Context, *trimtab.Map) (trimtab.Outcome, error) { return trimtab.Outcome{}, nil }
	idle := trimtab.Controller{Name: "idle", For: trimtab.Secret, Reconcile: trimtab.Reconcile(rest)}
	guard := trimtab.Controller{
		Name: "guard", For: touring.For, Reconcile: idle.Reconcile, Reads: []trimtab.Kind{configMaps},
		Mutate: label, Validate: trimtab.Validate(check), ValidateDelete: trimtab.ValidateDelete(spare), Convert: rename,
	}
	return trimtab.Module{Name: "tour", Version: "1", Controllers: []trimtab.Controller{touring, idle, guard}}, nil
}

func configMap(name, text string) trimtab.Map {
	return trimtab.Map{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": trimtab.Metadata{Name: name}, "data": trimtab.Map{"text": text},
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func tour(cx *trimtab.Context, object *puppet, greeting string) (trimtab.Outcome, error) {
	if object.Spec.Panic != "" {
		panic(object.Spec.Panic)
	}
	if object.Spec.Fail != "" {
		return trimtab.Outcome{}, trimtab.Terminal("Refused", "%s", object.Spec.Fail)
	}
	child, status := trimtab.ChildName(object.Metadata.Name, "greeting"), object.Status
	must(cx.Ensure(configMap(child, greeting), nil, trimtab.Recreate()))
	if object.Spec.Sealed != "" {
		sealed := configMap("sealed", object.Spec.Sealed)
		sealed["immutable"] = true
		sealed["metadata"] = trimtab.Map{"name": "sealed", "labels": trimtab.Map{"first": object.Spec.Label}}
		must(cx.Ensure(sealed, nil, trimtab.ApplyOrRecreate(), trimtab.CreateOnlyFields("/metadata/labels/first")))
	}
	must(cx.Keep(configMaps, "absent"))
	if status.Seen == nil {
		status.Seen = plainCalls(cx, object.Spec.URL)
	}
	status.Conditions.Set(trimtab.Condition{
		Type: "Ready", Status: "True", Reason: "Toured", Message: "all seen", ObservedGeneration: object.Metadata.Generation,
	})
	cx.Event("Toured", "all seen")
	cx.Log(slog.LevelInfo, "toured", trimtab.Map{"child": child})
	fmt.Printf("drew %v;\n", rand.Float64())
	return trimtab.Outcome{Status: status, RequeueAfter: 200 * time.Millisecond}, nil
}

func plainCalls(cx *trimtab.Context, url string) trimtab.Map {
	var created trimtab.Map
	must(cx.Create(configMap("scratch", "created"), &created))
	created["data"] = trimtab.Map{"text": "replaced"}
	must(cx.Replace(created, nil))
	seen := trimtab.Map{"conflict": trimtab.Code(cx.Apply(configMap("scratch", "applied"), nil, trimtab.FieldManager("other")))}
	must(cx.Apply(configMap("scratch", "applied"), nil, trimtab.Force()))
	must(cx.Patch(configMaps, "scratch", trimtab.Map{"metadata": trimtab.Map{"labels": trimtab.Map{"tour": "yes"}}}, nil))
	removal := []trimtab.Map{{"op": "remove", "path": "/data"}}
	must(cx.Patch(configMaps, "scratch", removal, nil, trimtab.JSONPatch(), trimtab.DryRun()))
	must(cx.Patch(configMaps, "scratch", trimtab.Map{"misspelt": true}, nil, trimtab.StrategicPatch()))
	seen["warnings"] = cx.TakeWarnings()

	var labelled, byField, children []trimtab.Map
	must(cx.List(configMaps, &labelled, trimtab.LabelSelector("tour=yes")))
	must(cx.List(configMaps, &byField, trimtab.FieldSelector("metadata.name=scratch"), trimtab.Live()))
	must(cx.Children(configMaps, &children))
	next, err := cx.Page(configMaps, 1, "", nil)
	must(err)
	seen["labelled"], seen["byField"] = []any{labelled[0]["data"]}, len(byField)
	seen["children"], seen["hasNextPage"] = len(children), next != ""

	_, err = cx.Get(configMaps, "scratch", nil, trimtab.InNamespace("default"))
	seen["elsewhere"] = trimtab.Code(err)
	_, err = cx.Get(configMaps, "scratch", nil, trimtab.As("", "default"))
	seen["asAnother"] = trimtab.Code(err)
	seen["wrongUid"] = trimtab.Code(cx.Delete(configMaps, "scratch", trimtab.IfUID("other")))
	seen["deleted"] = cx.Delete(configMaps, "scratch", trimtab.Propagation("Background")) == nil
	seen["afterwards"], err = cx.Get(configMaps, "scratch", nil)
	must(err)

	served, err := cx.Discover(trimtab.Deployment)
	must(err)
	version, err := cx.ServerVersion()
	must(err)
	request := trimtab.Request{Method: "POST", URL: url, Header: map[string]string{"X-Note": "yes"}, Body: []byte("grüße")}
	response, err := cx.HTTP(request, trimtab.Timeout(20*time.Second))
	must(err)
	seen["namespaced"], seen["major"] = served.Namespaced, version["major"]
	seen["http"] = []any{response.Status, string(response.Body)}
	return seen
}

func label(cx *trimtab.Context, object, old trimtab.Map) (trimtab.Map, error) {
	var usual struct{ Data struct{ Text string } }
	_, err := cx.Get(configMaps, "usual", &usual)
	if spec := object["spec"].(trimtab.Map); spec["label"] == nil {
		spec["label"] = usual.Data.Text
		if old != nil {
			spec["label"] = old["spec"].(trimtab.Map)["label"]
		}
	}
	return object, err
}

func check(cx *trimtab.Context, object, old *puppet) error {
	if object.Spec.Fail != "" {
		return trimtab.Terminal("Refused", "%s", object.Spec.Fail)
	}
	if old != nil {
		cx.Warn("it was " + old.Spec.Label)
	}
	return nil
}

func spare(_ *trimtab.Context, object *puppet) error {
	if object.Spec.Sealed != "" {
		return trimtab.Terminal("Sealed", "it is sealed")
	}
	return nil
}

func rename(object trimtab.Map, apiVersion string) (trimtab.Map, error) {
	spec, from, to := object["spec"].(trimtab.Map), "tag", "label"
	if strings.HasSuffix(apiVersion, "v2") {
		from, to = to, from
	}
	spec[to] = spec[from]
	delete(spec, from)
	return object, nil
}
