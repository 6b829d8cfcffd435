//! The `OpenStackAnsibleEE` resource. Its CRD is generated from these types.
//!
//! What is only copied into the pod stays JSON, so that no field of a newer Kubernetes is lost.

use std::collections::BTreeMap;

#[cfg(test)]
use k8s_openapi::api::core::v1 as core;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::results::Results;

/// What to run. A change runs the playbook again, except where a field says otherwise.
#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// A path in the image, or namespace.collection.playbook. It wins over playbookContents.
    pub playbook: String,
    /// The playbook itself: a YAML list of plays.
    pub playbook_contents: String,
    /// The runner image. The default is in the Reconciler's config.
    pub image: String,
    /// Replaces the command, which is: ansible-runner run /runner -p PLAYBOOK.
    pub args: Vec<String>,
    /// The name of the container.
    pub name: String,
    /// Variables of the container.
    #[cfg_attr(test, schemars(with = "Vec<core::EnvVar>"))]
    pub env: Vec<Value>,
    /// A ConfigMap of further variables, if it exists. Its coming or going runs the playbook again.
    pub env_config_map_name: String,
    /// Whether a further attempt is made in the same pod, or in a new one.
    #[cfg_attr(test, schemars(extend("enum" = ["OnFailure", "Never"])))]
    pub restart_policy: String,
    /// How many further attempts follow a failed one. A change applies to the next run.
    pub backoff_limit: i32,
    /// If false, the Job is deleted ten minutes after its end. A change causes no run.
    pub preserve_jobs: bool,
    /// It has no effect.
    pub uid: i64,
    /// An inventory, in YAML.
    pub inventory: String,
    /// Further options of ansible-playbook.
    pub cmd_line: String,
    /// Extra variables, of any type. Text is not evaluated as a template.
    pub extra_vars: Map<String, Value>,
    /// Volumes, and where to mount them.
    pub extra_mounts: Vec<Mounts>,
    /// NetworkAttachmentDefinitions of this namespace. A change applies to the next run.
    pub network_attachments: Vec<String>,
    /// They run before the playbook.
    #[cfg_attr(test, schemars(with = "Vec<core::Container>"))]
    pub init_containers: Vec<Value>,
    /// The pod's ServiceAccount.
    pub service_account_name: String,
    /// The pod's DNS settings, in place of the cluster's.
    #[cfg_attr(test, schemars(with = "Option<core::PodDNSConfig>"))]
    pub dns_config: Option<Value>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            playbook: String::new(),
            playbook_contents: String::new(),
            image: String::new(),
            args: Vec::new(),
            name: "openstackansibleee".into(),
            env: Vec::new(),
            env_config_map_name: "openstack-aee-default-env".into(),
            restart_policy: "Never".into(),
            backoff_limit: 6,
            preserve_jobs: true,
            uid: 1001,
            inventory: String::new(),
            cmd_line: String::new(),
            extra_vars: Map::new(),
            extra_mounts: Vec::new(),
            network_attachments: Vec::new(),
            init_containers: Vec::new(),
            service_account_name: String::new(),
            dns_config: None,
        }
    }
}

#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Mounts {
    /// Volumes of the pod.
    #[cfg_attr(test, schemars(with = "Vec<core::Volume>"))]
    pub volumes: Vec<Value>,
    /// Mounts of the container.
    #[cfg_attr(test, schemars(with = "Vec<core::VolumeMount>"))]
    pub mounts: Vec<Value>,
    /// If given, the entry is used only if this has All or Compute.
    #[serde(default)]
    pub propagation: Vec<String>,
    /// A label for people to read.
    #[expect(dead_code, reason = "it is there for the CRD")]
    pub extra_vol_type: Option<String>,
}

/// How the run of the present spec stands.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Failed is also what it reads between two attempts.
    #[serde(rename = "JobStatus")]
    pub job_status: JobStatus,
    /// Ready, JobReady, NetworkAttachmentsReady and TasksSucceeded.
    pub conditions: Vec<Condition>,
    /// The hash of the present inputs under "input", and of the last that succeeded under "ansibleee".
    pub hash: BTreeMap<String, String>,
    /// The generation that this status is about.
    pub observed_generation: Option<i64>,
    /// It is never filled.
    pub network_attachments: Option<BTreeMap<String, Vec<String>>>,
    pub ansible_result: Option<Results>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum JobStatus {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What it is about.
    #[serde(rename = "type")]
    pub name: String,
    /// True, False or Unknown.
    pub status: String,
    /// One CamelCase word.
    #[serde(default)]
    pub reason: String,
    /// Error, Warning or Info, if the status is False.
    pub severity: Option<String>,
    /// For people to read.
    #[serde(default)]
    pub message: String,
    /// When any of the other fields last changed.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub last_transition_time: String,
}
