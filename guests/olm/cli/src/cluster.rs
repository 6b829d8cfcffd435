//! A client for one namespace, with objects as JSON.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use kube::{
    Client, Config,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    config::{KubeConfigOptions, Kubeconfig},
    core::Request,
};
use olm_api::{is_name, name, text};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's own credentials]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The context of the kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

/// An API version, a kind, and whether that is namespaced.
#[derive(Clone, Copy)]
pub struct Kind(pub &'static str, pub &'static str, pub bool);

pub const CATALOG: Kind = Kind(olm_api::API_VERSION, "CatalogSource", true);
pub const CONFIG_MAP: Kind = Kind("v1", "ConfigMap", true);
pub const CRD: Kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", false);
pub const CSV: Kind = Kind(olm_api::API_VERSION, olm_api::csv::NAME, true);
pub const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment", true);
pub const GROUP: Kind = Kind("operators.coreos.com/v1", "OperatorGroup", true);
pub const NAMESPACE: Kind = Kind("v1", "Namespace", false);
pub const PLAN: Kind = Kind(olm_api::API_VERSION, "InstallPlan", true);
pub const POD: Kind = Kind("v1", "Pod", true);
pub const RECONCILER: Kind = Kind("trimtab.dev/v1alpha1", "ClusterReconciler", false);
pub const SERVICE: Kind = Kind("v1", "Service", true);
pub const SUBSCRIPTION: Kind = Kind(olm_api::API_VERSION, "Subscription", true);

/// What the API server has refused, or has not answered.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// Zero if no answer came.
    pub code: u16,
    message: String,
}

impl Refusal {
    /// Whether the same request may succeed with nobody's help.
    pub fn is_passing(&self) -> bool {
        matches!(self.code, 0 | 409 | 429 | 500..)
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => Self { code: 0, message: format!("cannot reach the cluster: {}", anyhow!(other).root_cause()) },
        }
    }
}

#[derive(Clone)]
pub struct Cluster {
    client: Client,
    pub namespace: String,
}

impl Cluster {
    pub async fn connect(connection: &Connection, namespace: Option<&str>) -> Result<Self> {
        let options = KubeConfigOptions { context: connection.context.clone(), ..KubeConfigOptions::default() };
        let config = match connection.kubeconfig.as_ref().map(Kubeconfig::read_from).transpose()? {
            Some(file) => Config::from_custom_kubeconfig(file, &options).await?,
            None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await.context("cannot find a cluster; pass --kubeconfig or set KUBECONFIG")?,
        };
        let namespace = namespace.unwrap_or(&config.default_namespace).to_owned();
        ensure!(
            is_name(&namespace),
            "{namespace:?} is not a valid namespace; it takes lower-case letters, digits and dashes"
        );
        Ok(Self { client: config.try_into()?, namespace })
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { client: self.client.clone(), namespace: namespace.into() }
    }

    fn at(&self, Kind(api_version, kind, is_namespaced): Kind) -> Request {
        let root = if api_version == "v1" { "api" } else { "apis" };
        let namespace = if is_namespaced { format!("/namespaces/{}", self.namespace) } else { String::new() };
        Request::new(format!("/{root}/{api_version}{namespace}/{}s", kind.to_lowercase()))
    }

    async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Value, Refusal> {
        Ok(self.client.request(request).await?)
    }

    /// Null if it does not exist.
    pub async fn get(&self, kind: Kind, name: &str) -> Result<Value> {
        if !is_name(name) {
            return Ok(Value::Null);
        }
        match self.send(self.at(kind).get(name, &GetParams::default())?).await {
            Err(refusal) if refusal.code == 404 => Ok(Value::Null),
            answer => Ok(answer?),
        }
    }

    pub async fn list(&self, kind: Kind, labels: &str) -> Result<Vec<Value>> {
        self.items(kind, self.at(kind).list(&ListParams::default().labels(labels))?).await
    }

    pub async fn list_metadata(&self, kind: Kind, labels: &str) -> Result<Vec<Value>> {
        self.items(kind, self.at(kind).list_metadata(&ListParams::default().labels(labels))?).await
    }

    async fn items(&self, kind: Kind, request: http::Request<Vec<u8>>) -> Result<Vec<Value>> {
        match self.send(request).await {
            Err(refusal) if refusal.code == 404 => {
                Err(anyhow!("the cluster does not serve {}; run `trimtab-olm install` first", kind.1))
            }
            answer => Ok(serde_json::from_value::<Option<_>>(answer?["items"].take())?.unwrap_or_default()),
        }
    }

    pub async fn create(&self, kind: Kind, object: Value) -> Result<Value> {
        Ok(self.send(self.at(kind).create(&PostParams::default(), typed(kind, object).to_string().into())?).await?)
    }

    pub async fn apply(&self, kind: Kind, object: Value) -> Result<Value> {
        let (object, how) = (typed(kind, object), PatchParams::apply("trimtab-olm").force());
        let applied = self.send(self.at(kind).patch(name(&object), &how, &Patch::Apply(&object))?).await;
        applied.with_context(|| format!("cannot write {} {}", kind.1, name(&object)))
    }

    /// Fails if `object` has been replaced by a namesake.
    pub async fn patch(&self, kind: Kind, object: &Value, mut patch: Value) -> Result<Value> {
        patch["metadata"]["uid"] = object["metadata"]["uid"].clone();
        Ok(self.send(self.at(kind).patch(name(object), &PatchParams::default(), &Patch::Merge(patch))?).await?)
    }

    /// A catalog's registry goes before it does. One that is gone already is no error.
    pub async fn delete(&self, kind: Kind, object: &Value) -> Result<()> {
        let only_this = Preconditions { uid: Some(text(&object["metadata"]["uid"]).into()), resource_version: None };
        let how = if kind.1 == CATALOG.1 { DeleteParams::foreground() } else { DeleteParams::background() };
        match self.send(self.at(kind).delete(name(object), &how.preconditions(only_this))?).await {
            Err(refusal) if ![404, 409].contains(&refusal.code) => Err(refusal.into()),
            _ => Ok(()),
        }
    }
}

fn typed(Kind(api_version, kind, _): Kind, mut object: Value) -> Value {
    (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
    object
}
