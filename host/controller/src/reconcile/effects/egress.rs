//! The `http` import of a live run, and who has granted what it may reach: the spec of a ClusterReconciler, or the
//! annotation on a tenant's Namespace, which the tenant is assumed not to be able to write.

use trimtab_api::EGRESS_ANNOTATION;
use trimtab_core::{ApiError, HttpRequest, HttpResponse, Key, Reason, egress::Grants, options};
use trimtab_kube::{Resource, Result};

use super::Live;
use crate::services::HttpSender;

impl Live<'_> {
    pub(super) async fn send_http(&mut self, request: HttpRequest, options: options::Http) -> Result<HttpResponse> {
        let context = &self.reconciler.context;
        let remedy = match context.id.namespace() {
            Some(own) => {
                format!("an administrator can add it to the annotation {EGRESS_ANNOTATION} of Namespace {own}")
            }
            None => "add it to spec.egress".to_owned(),
        };
        let grants = match self.egress.clone() {
            Some(grants) => grants,
            None => self.egress.insert(self.grants_of_namespace().await?.into()).clone(),
        };
        let sender =
            HttpSender { grants: &grants, remedy: &remedy, lookups: &context.quota.lookups, limits: self.limits };
        // A request may have an effect, so it stops when the replica's writes do.
        let sent = self.reconciler.services.fence.pass(sender.send(request, options)).await;
        sent.unwrap_or_else(|| Err(ApiError::new(0, Reason::Unreachable, "this replica has lost its Lease")))
    }

    /// Read for each run that sends, so that a withdrawal takes effect at once.
    async fn grants_of_namespace(&self) -> Result<Grants> {
        let (context, namespaces) = (&self.reconciler.context, Resource::known("v1", "Namespace", "namespaces", false));
        let namespace = context.host.get(&namespaces, &Key::new("", context.reach()), None).await?;
        let listed = namespace.and_then(|it| it.annotations().remove(EGRESS_ANNOTATION)).unwrap_or_default();
        Grants::parse(listed.split(|c: char| c == ',' || c.is_whitespace())).map_err(|why| {
            let message =
                format!("have an administrator correct the Namespace's annotation {EGRESS_ANNOTATION}: {why}");
            ApiError::new(403, Reason::EgressDenied, message)
        })
    }
}
