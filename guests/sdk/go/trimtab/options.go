package trimtab

import "time"

// Option changes one call. The host refuses one that does not go with the call.
type Option struct {
	name  string
	value any
}

// InNamespace names a namespace other than that of the object being reconciled. It is for calls that
// take a kind; an object has its own.
func InNamespace(name string) Option { return Option{"namespace", name} }

// As acts as another ServiceAccount, for any read or plain write. A read is then live.
func As(namespace, name string) Option {
	return Option{"as", Map{"namespace": namespace, "name": name}}
}

// Live asks the server, untracked, for Get and List.
func Live() Option { return Option{"live", true} }

// Subresource is for Get and the plain writes.
func Subresource(name string) Option { return Option{"subresource", name} }

// AllNamespaces is for List.
func AllNamespaces() Option { return Option{"allNamespaces", true} }

// LabelSelector is for List, such as "tier=web,!off".
func LabelSelector(selector string) Option { return Option{"labelSelector", selector} }

// FieldSelector is for List, such as "spec.nodeName=a".
func FieldSelector(selector string) Option { return Option{"fieldSelector", selector} }

// CreateOnly has Ensure never change the child.
func CreateOnly() Option { return Option{"update", "Never"} }

// Recreate has Ensure delete the child and make it anew when it is to change.
func Recreate() Option { return Option{"update", "Recreate"} }

// ApplyOrRecreate has Ensure recreate the child only if the API server refuses to change it.
func ApplyOrRecreate() Option { return Option{"update", "ApplyOrRecreate"} }

// CreateOnlyFields has Ensure set the fields at these JSON pointers, such as "/spec/replicas", only at creation.
func CreateOnlyFields(pointers ...string) Option {
	return Option{"createOnlyFields", append([]string{}, pointers...)}
}

// Retain has the child of Ensure outlive its parent.
func Retain() Option { return Option{"retain", true} }

// Prunable lets the child of Ensure be pruned or recreated although data goes with it, as with a PersistentVolumeClaim.
func Prunable() Option { return Option{"prunable", true} }

// TakeFrom names other objects whose child that of Ensure may have been.
func TakeFrom(parents ...string) Option { return Option{"takeFrom", append([]string{}, parents...)} }

// DryRun is for the plain writes and Delete.
func DryRun() Option { return Option{"dryRun", true} }

// FieldManager is a suffix to the Reconciler's own, for the plain writes.
func FieldManager(suffix string) Option { return Option{"fieldManager", suffix} }

// Force has Apply take fields from other managers.
func Force() Option { return Option{"force", true} }

// JSONPatch says that the patch is a list of operations, and not a merge patch.
func JSONPatch() Option { return Option{"type", "Json"} }

// StrategicPatch says that the patch is a strategic merge patch.
func StrategicPatch() Option { return Option{"type", "Strategic"} }

// IfUID is a precondition of Delete.
func IfUID(uid string) Option { return Option{"uid", uid} }

// IfVersion is a precondition of Delete.
func IfVersion(resourceVersion string) Option { return Option{"resourceVersion", resourceVersion} }

// Propagation is "Background", "Foreground" or "Orphan", for Delete.
func Propagation(policy string) Option { return Option{"propagation", policy} }

// HTTP2 has Send speak HTTP/2 alone, even without TLS.
func HTTP2() Option { return Option{"http2", true} }

// Timeout bounds the whole exchange of Send.
func Timeout(limit time.Duration) Option { return Option{"timeoutMs", max(0, limit.Milliseconds())} }

// CA has Send trust these PEM certificates in place of the host's.
func CA(pem string) Option { return Option{"ca", pem} }

// ClientCertificate is for Send, in PEM.
func ClientCertificate(pem string) Option { return Option{"clientCertificate", pem} }

// ClientKey goes with ClientCertificate.
func ClientKey(pem string) Option { return Option{"clientKey", pem} }

// Warning makes an Event one of that type.
func Warning() Option { return Option{"type", "Warning"} }

// FieldPath says which part of the object an Event is about.
func FieldPath(path string) Option { return Option{"fieldPath", path} }

func encodeOptions(options []Option) string {
	all := Map{}
	for _, option := range options {
		all[option.name] = option.value
	}
	return mustEncode(all)
}
