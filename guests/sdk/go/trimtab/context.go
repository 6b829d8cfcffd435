package trimtab

import (
	"encoding/json"
	"log/slog"
	"slices"
	"strings"

	types "go.bytecodealliance.org/pkg/wit/types"

	cluster "trimtab.dev/sdk/internal/wit/trimtab_reconciler_cluster"
	report "trimtab.dev/sdk/internal/wit/trimtab_reconciler_report"
	wit "trimtab.dev/sdk/internal/wit/trimtab_reconciler_types"
)

// Context is the cluster as the Reconciler's ServiceAccount sees it. What a run reads is watched for it.
//
// Each parameter called into is a pointer that the answer is decoded into, or nil. A refusal is an [*Error].
// The file wit/reconciler.wit says what each call and option means.
type Context struct{}

// Get reads an object, and reports whether it exists.
func (*Context) Get(kind Kind, name string, into any, options ...Option) (bool, error) {
	return optional(cluster.Get(target(kind, name, options)), into)
}

// List reads all that match into a slice, sorted by namespace and name.
func (*Context) List(kind Kind, into any, options ...Option) error {
	var all []string
	for more := options; ; {
		page, err := answer(cluster.List(kind.wit(), encodeOptions(more)))
		if err != nil {
			return err
		}
		all = append(all, page.Items...)
		if page.Next.IsNone() {
			return decodeAll(all, into)
		}
		more = append(slices.Clip(options), Option{"continue", page.Next.Some()})
	}
}

// Page asks the server for one page, untracked. It takes and returns the token of the next, or "".
func (*Context) Page(kind Kind, limit int, next string, into any, options ...Option) (string, error) {
	options = append(slices.Clip(options), Live(), Option{"limit", limit}, Option{"continue", next})
	page, err := answer(cluster.List(kind.wit(), encodeOptions(options)))
	if err != nil {
		return "", err
	}
	return page.Next.SomeOr(""), decodeAll(page.Items, into)
}

// Children reads this object's children of one kind into a slice, wherever they are.
func (*Context) Children(kind Kind, into any) error {
	children, err := answer(cluster.Children(kind.wit(), ""))
	if err != nil {
		return err
	}
	return decodeAll(children, into)
}

// Ensure makes a child exist as given, and gives the live object. It sends nothing if nothing would change.
func (*Context) Ensure(child, into any, options ...Option) error {
	return decoded(cluster.Ensure(mustEncode(child), encodeOptions(options)), into)
}

// Keep spares a child from pruning.
func (*Context) Keep(kind Kind, name string, options ...Option) error {
	_, err := answer(cluster.Keep(target(kind, name, options)))
	return err
}

// Apply is a server-side apply of any object.
func (*Context) Apply(object, into any, options ...Option) error {
	return decoded(cluster.Apply(mustEncode(object), encodeOptions(options)), into)
}

// Create creates an object, or posts to its subresource.
func (*Context) Create(object, into any, options ...Option) error {
	return decoded(cluster.Create(mustEncode(object), encodeOptions(options)), into)
}

// Replace replaces an object whole.
func (*Context) Replace(object, into any, options ...Option) error {
	return decoded(cluster.Replace(mustEncode(object), encodeOptions(options)), into)
}

// Patch patches an object, by default with a merge patch.
func (*Context) Patch(kind Kind, name string, patch, into any, options ...Option) error {
	patched, rest := target(kind, name, options)
	return decoded(cluster.Patch(patched, mustEncode(patch), rest), into)
}

// Delete deletes an object. One that does not exist is no error.
func (*Context) Delete(kind Kind, name string, options ...Option) error {
	_, err := answer(cluster.Delete(target(kind, name, options)))
	return err
}

// Discovered says how a kind is served.
type Discovered struct {
	Resource            string
	Namespaced          bool
	Verbs, Subresources []string
}

// Discover returns nil if the kind is not served.
func (*Context) Discover(kind Kind) (found *Discovered, err error) {
	_, err = optional(cluster.Discover(kind.wit(), ""), &found)
	return found, err
}

// ServerVersion returns the API server's /version.
func (*Context) ServerVersion() (version Map, err error) {
	err = decoded(cluster.ServerVersion(), &version)
	return version, err
}

// TakeWarnings returns the API server's warnings about this run's writes, since the last call.
func (*Context) TakeWarnings() []string {
	return cluster.TakeWarnings()
}

// Event records an Event on the object.
func (*Context) Event(reason, message string, options ...Option) {
	report.Event(valid(reason), valid(message), encodeOptions(options))
}

// Log writes to the host's log. The fields may be nil.
func (*Context) Log(level slog.Level, message string, fields Map) {
	encoded := ""
	if len(fields) > 0 {
		encoded = mustEncode(fields)
	}
	// slog's levels are four apart.
	report.Log(report.Level(min(max(level-slog.LevelDebug, 0)/4, 3)), valid(message), encoded)
}

// target also returns the options that are left once the namespace is taken out.
func target(kind Kind, name string, options []Option) (wit.Target, string) {
	namespace, rest := types.None[string](), []Option(nil)
	for _, option := range options {
		if text, ok := option.value.(string); ok && option.name == "namespace" {
			namespace = types.Some(valid(text))
		} else {
			rest = append(rest, option)
		}
	}
	return wit.Target{Kind: kind.wit(), Namespace: namespace, Name: valid(name)}, encodeOptions(rest)
}

func answer[T any](result types.Result[T, wit.Error]) (value T, err error) {
	if result.IsOk() {
		return result.Ok(), nil
	}
	refusal := result.Err()
	details := json.RawMessage(refusal.Details.SomeOr("null"))
	return value, &Error{Reason: refusal.Reason, Message: refusal.Message, Code: int(refusal.Code), Details: details}
}

func decoded(result types.Result[string, wit.Error], into any) error {
	text, err := answer(result)
	if err != nil {
		return err
	}
	return decode(text, into)
}

func optional(result types.Result[types.Option[string], wit.Error], into any) (bool, error) {
	found, err := answer(result)
	if err != nil || found.IsNone() {
		return false, err
	}
	return true, decode(found.Some(), into)
}

func decodeAll(items []string, into any) error {
	return decode("["+strings.Join(items, ",")+"]", into)
}

func decode(text string, into any) error {
	if into == nil {
		return nil
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return Terminal("InvalidData", "%v", err)
	}
	return nil
}

// mustEncode panics on a value that is no JSON, such as a channel, since that is a bug.
func mustEncode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// valid is for text that goes to the host as it is, which traps on bytes that are not UTF-8.
func valid(text string) string {
	return strings.ToValidUTF8(text, "\uFFFD")
}
