// usage: controller-runtime NAMESPACE [elect]   or   controller-runtime webhook PORT CERTIFICATE-FOLDER
package main

import (
	"context"
	"os"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Item is the kind that every contestant reconciles.
type Item struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              struct {
		Value uint64 `json:"value"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	} `json:"status"`
}

// ItemList is a list of Items.
type ItemList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Item `json:"items"`
}

func (item *Item) DeepCopyObject() runtime.Object {
	copied := *item
	item.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

func (list *ItemList) DeepCopyObject() runtime.Object {
	copied := ItemList{TypeMeta: list.TypeMeta, ListMeta: *list.ListMeta.DeepCopy()}
	for at := range list.Items {
		copied.Items = append(copied.Items, *list.Items[at].DeepCopyObject().(*Item))
	}
	return &copied
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var item Item
	if err := r.Get(ctx, request.NamespacedName, &item); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: item.Name, Namespace: item.Namespace}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, child, func() error {
		child.Data = map[string]string{"value": strconv.FormatUint(item.Spec.Value, 10)}
		return ctrl.SetControllerReference(&item, child, r.Scheme())
	})
	if err != nil || item.Status.ObservedGeneration == item.Generation {
		return ctrl.Result{}, err
	}
	item.Status.ObservedGeneration = item.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &item)
}

func run(namespace string, elects bool) error {
	config := ctrl.GetConfigOrDie()
	config.QPS = -1
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Cache:                         cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics:                       metrics.Options{BindAddress: "0"},
		LeaderElection:                elects,
		LeaderElectionID:              "items",
		LeaderElectionNamespace:       namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).For(&Item{}).Owns(&corev1.ConfigMap{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 16}).Complete(reconciler{manager.GetClient()})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func main() {
	ctrl.SetLogger(zap.New())
	version := schema.GroupVersion{Group: "test.trimtab.dev", Version: "v1"}
	scheme.Scheme.AddKnownTypes(version, &Item{}, &ItemList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)
	var err error
	if os.Args[1] == "webhook" {
		err = serveWebhook(os.Args[2], os.Args[3])
	} else {
		err = run(os.Args[1], len(os.Args) > 2)
	}
	if err != nil {
		ctrl.Log.Error(err, "stopped")
		os.Exit(1)
	}
}
