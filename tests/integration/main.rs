//! Tests of the `trimtab` binary against a real API server. Run them with `make test`.
//!
//! Each has a namespace and a host process of its own, on a control plane that most of them share.

mod acting;
mod adoption;
mod agreement;
mod alone;
mod ansible;
mod api_server_facts;
mod authors;
mod bad_input;
mod children;
mod cluster_binaries;
mod cluster_scope;
mod compatibility;
mod conformance;
mod connections;
mod crds;
mod deploy;
mod egress;
mod ensure;
mod faults;
mod finalizers;
mod install;
mod kinds;
mod leaks;
mod lifecycle;
mod limits;
mod logs;
mod metrics;
mod namespaces;
mod node;
mod oci;
mod offline;
mod olm;
mod operations;
mod pruning;

mod reads;
mod removal;
mod replay;
mod replicas;
mod restore;
mod retain;
mod rights;
mod rollout;
mod scale;
mod scheduling;
mod signatures;
mod status;
mod support;
mod swap;
mod tenancy;
mod upgrade;
mod website;
