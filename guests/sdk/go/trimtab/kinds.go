package trimtab

import (
	"strings"

	wit "trimtab.dev/sdk/internal/wit/trimtab_reconciler_types"
)

// Kind is a Kubernetes kind at one version.
type Kind struct {
	APIVersion, Kind string
	// Plural is its name in RBAC rules.
	Plural string
}

// Kinds that many guests use.
var (
	ConfigMap      = Kind{"v1", "ConfigMap", "configmaps"}
	Deployment     = Kind{"apps/v1", "Deployment", "deployments"}
	Job            = Kind{"batch/v1", "Job", "jobs"}
	Namespace      = Kind{"v1", "Namespace", "namespaces"}
	Pod            = Kind{"v1", "Pod", "pods"}
	Role           = Kind{"rbac.authorization.k8s.io/v1", "Role", "roles"}
	RoleBinding    = Kind{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"}
	Secret         = Kind{"v1", "Secret", "secrets"}
	Service        = Kind{"v1", "Service", "services"}
	ServiceAccount = Kind{"v1", "ServiceAccount", "serviceaccounts"}
)

// Map is any JSON object, such as a manifest.
type Map = map[string]any

// Object is a custom resource. Any type that encoding/json reads serves as well, those of k8s.io/api included.
type Object[Spec, Status any] struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Spec     `json:"spec,omitzero"`
	Status     Status   `json:"status,omitzero"`
}

// Metadata is that of any object.
type Metadata struct {
	Name              string            `json:"name,omitempty"`
	GenerateName      string            `json:"generateName,omitempty"`
	Namespace         string            `json:"namespace,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	Generation        int64             `json:"generation,omitempty"`
	CreationTimestamp string            `json:"creationTimestamp,omitempty"`
	DeletionTimestamp string            `json:"deletionTimestamp,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
	OwnerReferences   []OwnerReference  `json:"ownerReferences,omitempty"`
}

// OwnerReference names an object that another depends on.
type OwnerReference struct {
	APIVersion         string `json:"apiVersion"`
	Kind               string `json:"kind"`
	Name               string `json:"name"`
	UID                string `json:"uid"`
	Controller         bool   `json:"controller,omitempty"`
	BlockOwnerDeletion bool   `json:"blockOwnerDeletion,omitempty"`
}

func (k Kind) group() string {
	if group, _, found := strings.Cut(k.APIVersion, "/"); found {
		return group
	}
	return ""
}

func (k Kind) wit() wit.Kind {
	return wit.Kind{ApiVersion: k.APIVersion, Kind: k.Kind}
}
