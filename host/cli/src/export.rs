//! Fetches a recording or a stored revision from the host. The answer comes in parts through the Reconciler's status,
//! which others can read, so it is encrypted to a key made for this one request. Its size is limited both before and
//! after decompression.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use kube::api::PostParams;
use serde_json::{Value, json};
use trimtab_api::{ExportRequest, Parcel, ReconcilerStatus, Wanted};
use trimtab_modules::sealing::Recipient;

use crate::{
    objects::{api_for, plainly},
    reconciler::{Handle, Reconciler},
    replay::MAX_FILE,
};

pub async fn fetch(handle: &Handle, reconciler: &Reconciler, wanted: Wanted, timeout: Duration) -> Result<Vec<u8>> {
    let (recipient, key) = Recipient::generate();
    let mut request = ExportRequest { key, wanted, token: String::new(), part: 0 };
    if let Wanted::Run { .. } = request.wanted {
        request.token = token(handle, reconciler, &request).await?;
    }
    let sealed =
        handle.asking(ExportRequest::ANNOTATION, collect(handle, request, timeout)).await?.context("interrupted")?;
    let packed = recipient.open(&sealed).context("someone else has asked the host at the same time; try again")?;
    let mut content = Vec::new();
    GzDecoder::new(&*packed).take(MAX_FILE.0 as u64 + 1).read_to_end(&mut content)?;
    ensure!(content.len() <= MAX_FILE.0, "the host's answer is over the limit of {MAX_FILE}");
    Ok(content)
}

async fn collect(handle: &Handle, mut request: ExportRequest, timeout: Duration) -> Result<Vec<u8>> {
    let mut sealed = Vec::new();
    loop {
        let is_next = |parcel: &Parcel| parcel.part == request.part as i64 || !parcel.refusal.is_empty();
        let answer = |status: ReconcilerStatus| status.parcel.filter(|it| it.order == request.key && is_next(it));
        let parcel = handle.ask((ExportRequest::ANNOTATION, &json!(request).to_string()), timeout, answer).await?;
        ensure!(parcel.refusal.is_empty(), "{}", parcel.refusal);
        BASE64_STANDARD.decode_vec(&parcel.data, &mut sealed).context("the host's answer is damaged")?;
        request.part += 1;
        if request.part as i64 >= parcel.parts || parcel.data.is_empty() || sealed.len() > MAX_FILE.0 {
            return Ok(sealed);
        }
    }
}

/// Gets a token of the Reconciler's ServiceAccount. Its audience is this request alone, so others may see it.
async fn token(handle: &Handle, reconciler: &Reconciler, request: &ExportRequest) -> Result<String> {
    let (spec, uid) = (&reconciler.spec, reconciler.object.metadata.uid.as_deref().unwrap_or_default());
    let namespace = reconciler.namespace_for(&spec.service_account_namespace);
    let accounts = api_for(&handle.client, "v1", "ServiceAccount", namespace);
    let token_request = json!({
        "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest",
        "spec": {"audiences": [request.audience(uid)], "expirationSeconds": 600},
    });
    let (account, params) = (&spec.service_account_name, PostParams::default());
    let issued = accounts.create_subresource::<_, Value>("token", account, &params, &token_request).await;
    let issued = issued.map_err(plainly).context(
        "a recording holds what the guest has read, so it takes the right to make a token of its ServiceAccount",
    )?;
    Ok(issued["status"]["token"].as_str().unwrap_or_default().into())
}
