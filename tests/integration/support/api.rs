use std::{path::Path, sync::LazyLock};

use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::runtime::Runtime;

use super::*;

pub const APPLY: &str = "application/apply-patch+yaml";
pub const MERGE: &str = "application/merge-patch+json";
pub const JSON: &str = "application/json";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A blocking client in one namespace, which knows kinds by their bare names.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub namespace: String,
}

pub fn api_version(kind: &str) -> &'static str {
    match kind {
        "ConfigMap"
        | "Endpoints"
        | "Event"
        | "Namespace"
        | "Node"
        | "PersistentVolume"
        | "PersistentVolumeClaim"
        | "Pod"
        | "ResourceQuota"
        | "Secret"
        | "Service"
        | "ServiceAccount" => "v1",
        "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v2",
        "NetworkPolicy" => "networking.k8s.io/v1",
        "ValidatingWebhookConfiguration"
        | "MutatingWebhookConfiguration"
        | "ValidatingAdmissionPolicy"
        | "ValidatingAdmissionPolicyBinding" => "admissionregistration.k8s.io/v1",
        "APIServer" => "config.openshift.io/v1",
        "Lease" => "coordination.k8s.io/v1",
        "CronJob" | "Job" => "batch/v1",
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "Reconciler" | "ClusterReconciler" => "trimtab.dev/v1alpha1",
        "OpenStackAnsibleEE" => "ansibleee.openstack.org/v1beta1",
        "CatalogSource" | "ClusterServiceVersion" | "InstallPlan" | "Subscription" => "operators.coreos.com/v1alpha1",
        "OperatorGroup" => "operators.coreos.com/v1",
        "Database" => "example.trimtab.dev/v2",
        "Website" => "example.trimtab.dev/v1",
        _ => "test.trimtab.dev/v1",
    }
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Self {
        let client = RUNTIME.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig).unwrap();
            let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
            config.try_into().unwrap()
        });
        Self { client, namespace: "default".into() }
    }

    /// A client for a namespace that this creates.
    pub fn new_namespace(&self, name: &str) -> Self {
        self.apply(json!({"kind": "Namespace", "metadata": {"name": name}}));
        self.in_namespace(name)
    }

    pub fn in_namespace(&self, name: &str) -> Self {
        Self { client: self.client.clone(), namespace: name.into() }
    }

    /// `name` may be empty, and may go on with a subresource or a query.
    pub fn path(&self, kind: &str, name: &str) -> String {
        let root = if api_version(kind) == "v1" { "/api" } else { "/apis" };
        let is_namespaced = kind == CSV
            || !(kind.starts_with("Cluster")
                || kind.ends_with("Configuration")
                || kind.starts_with("Validating")
                || matches!(kind, "Namespace" | "Node" | "PersistentVolume" | "APIServer" | CRD));
        let namespace = if is_namespaced && !self.namespace.is_empty() {
            format!("/namespaces/{}", self.namespace)
        } else {
            String::new()
        };
        let plural = format!("{}s", kind.to_lowercase().trim_end_matches('s')).replace("policys", "policies");
        format!("{root}/{}{namespace}/{plural}/{name}", api_version(kind))
    }

    pub fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> (u16, Value) {
        self.send_as("", method, path, content_type, body)
    }

    pub fn send_as(&self, user: &str, method: &str, path: &str, content_type: &str, body: &Value) -> (u16, Value) {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("Content-Type", content_type);
        let request = if user.is_empty() { request } else { request.header("Impersonate-User", user) };
        RUNTIME.block_on(async {
            let response = self.client.send(request.body(body.into()).unwrap()).await.unwrap();
            let code = response.status().as_u16();
            (code, serde_json::from_slice(&response.into_body().collect_bytes().await.unwrap()).unwrap_or_default())
        })
    }

    /// The status of the answer, and its body as it comes.
    pub fn stream(&self, request: http::Request<Vec<u8>>) -> Option<(u16, impl Iterator<Item = Vec<u8>> + use<>)> {
        let response = RUNTIME.block_on(self.client.send(request.map(Into::into))).ok()?;
        let (code, mut body) = (response.status().as_u16(), response.into_body());
        let next =
            move || Some(RUNTIME.block_on(http_body_util::BodyExt::frame(&mut body))?.ok()?.into_data().ok()?.into());
        Some((code, std::iter::from_fn(next)))
    }

    /// Applies `object`, whose `apiVersion` may be left out, to `suffix` of its path.
    pub fn try_apply(&self, mut object: Value, suffix: &str, manager: &str) -> (u16, Value) {
        let kind = text(&object["kind"]);
        object["apiVersion"] = json!(api_version(&kind));
        let name = format!("{}{suffix}?fieldManager={manager}&force=true", text(&object["metadata"]["name"]));
        self.send("PATCH", &self.path(&kind, &name), APPLY, &object)
    }

    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        accepted(self.try_apply(object, "", "test"))
    }

    #[track_caller]
    pub fn create(&self, mut object: Value, manager: &str) -> Value {
        let kind = text(&object["kind"]);
        object["apiVersion"] = json!(api_version(&kind));
        accepted(self.send("POST", &self.path(&kind, &format!("?fieldManager={manager}")), JSON, &object))
    }

    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        accepted(self.send("PATCH", &self.path(kind, &format!("{name}?fieldManager=someone")), MERGE, &patch))
    }

    /// Null if it does not exist.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        match self.send("GET", &self.path(kind, name), JSON, &Value::Null) {
            (404, _) => Value::Null,
            answer => accepted(answer),
        }
    }

    pub fn exists(&self, kind: &str, name: &str) -> bool {
        !self.get(kind, name).is_null()
    }

    /// The value at `pointer` in an object.
    pub fn field(&self, kind: &str, name: &str, pointer: &str) -> Value {
        self.get(kind, name).pointer(pointer).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn uid(&self, kind: &str, name: &str) -> String {
        self.field(kind, name, "/metadata/uid").as_str().expect("the object exists").to_owned()
    }

    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.list_where(kind, "")
    }

    /// Those that match a field selector.
    pub fn list_where(&self, kind: &str, fields: &str) -> Vec<Value> {
        serde_json::from_value(self.get(kind, &format!("?fieldSelector={fields}"))["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.delete_with(kind, name, "Background");
    }

    #[track_caller]
    pub fn delete_with(&self, kind: &str, name: &str, propagation: &str) {
        accepted(self.send("DELETE", &self.path(kind, name), JSON, &json!({"propagationPolicy": propagation})));
    }

    /// Each version of one object from now on.
    pub fn watch(&self, kind: &str, name: &str) -> impl Iterator<Item = Value> + use<> {
        self.watch_where(kind, &format!("metadata.name={name}"))
    }

    /// The same of all that match a field selector, which may be empty.
    pub fn watch_where(&self, kind: &str, fields: &str) -> impl Iterator<Item = Value> + use<> {
        let path =
            self.path(kind, &format!("?watch=true&resourceVersion=0&timeoutSeconds=3600&fieldSelector={fields}"));
        let stream = RUNTIME.block_on(self.client.request_stream(http::Request::get(path).body(Vec::new()).unwrap()));
        let mut lines = Box::pin(futures::AsyncBufReadExt::lines(stream.unwrap()));
        std::iter::from_fn(move || {
            let line =
                RUNTIME.block_on(async { tokio::time::timeout(DEADLINE, futures::StreamExt::next(&mut lines)).await });
            Some(serde_json::from_str::<Value>(&line.ok()??.ok()?).ok()?["object"].take())
        })
    }

    /// The messages of the Events about the object `name`.
    pub fn events(&self, name: &str, reason: &str) -> Vec<String> {
        let events = self.list("Event").into_iter();
        let about = events.filter(|event| event["involvedObject"]["name"] == name && event["reason"] == reason);
        about.map(|event| text(&event["message"])).collect()
    }

    /// Returns once the kind is served.
    pub fn add_crd(&self, crd: &Value) {
        self.apply(crd.clone());
        let [group, version, plural] = served_as(crd);
        let get = |path: &str| self.send("GET", &format!("/apis/{group}/{version}{path}"), JSON, &Value::Null);
        // Discovery and the objects are served apart, and either may be first.
        let is_discovered =
            || get("").1["resources"].as_array().is_some_and(|all| all.iter().any(|it| it["name"] == plural));
        eventually(|| (get(&format!("/{plural}")).0, is_discovered()), (200, true));
    }

    /// Returns once the API server knows that `user` has a right that mentions `word`, in this namespace.
    #[track_caller]
    pub fn await_right(&self, user: &str, word: &str) {
        let review = json!({"spec": {"namespace": self.namespace}});
        let path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
        eventually(
            || accepted(self.send_as(user, "POST", path, JSON, &review))["status"].to_string().contains(word),
            true,
        );
    }
}

/// The group, first version and plural of a CRD.
pub fn served_as(crd: &Value) -> [String; 3] {
    ["/group", "/versions/0/name", "/names/plural"].map(|it| text(crd["spec"].pointer(it).unwrap()))
}

#[track_caller]
pub fn accepted((code, body): (u16, Value)) -> Value {
    assert!(code < 300, "{code}: {}", body["message"]);
    body
}
