//! Downloads a [sealed](crate::sealing) module from another replica. Its certificate is not checked, since a replica
//! may sign its own: the seal keeps the module secret, and its digest shows it to be whole.

use std::time::Duration;

use reqwest::{Client, Response, StatusCode, redirect};
use trimtab_core::{limits::Bytes, text};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(30);
/// More than a seal adds.
const SEAL: usize = 1024;

/// An answer whose body is yet to be read.
pub struct Download(Response, usize);

impl Download {
    /// `None` if the replica does not have it.
    pub async fn begin(url: &str, max_size: Bytes) -> Result<Option<Self>, String> {
        crate::tls::install_provider();
        let builder =
            Client::builder().no_proxy().redirect(redirect::Policy::none()).tls_danger_accept_invalid_certs(true);
        let client = builder.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build().map_err(explain)?;
        let response = client.get(url).send().await.map_err(explain)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let response = response.error_for_status().map_err(explain)?;
        let size = response.content_length().and_then(|it| it.try_into().ok()).filter(|it| *it <= max_size.0 + SEAL);
        Ok(Some(Self(response, size.ok_or("it is over --max-module-size")?)))
    }

    /// No more than this is read.
    pub fn size(&self) -> usize {
        self.1
    }

    /// The sealed module.
    pub async fn finish(mut self) -> Result<Vec<u8>, String> {
        let mut sealed = Vec::with_capacity(self.1);
        while let Some(chunk) = self.0.chunk().await.map_err(explain)? {
            sealed.extend_from_slice(&chunk);
        }
        Ok(sealed)
    }
}

fn explain(error: reqwest::Error) -> String {
    text::chain(&error.without_url())
}
