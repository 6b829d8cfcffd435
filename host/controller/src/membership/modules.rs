//! Replicas give each other the modules that they have pulled, so that a new one needs neither the registry nor a password
//! that has expired since.
//!
//! Each has its address and a public key in its Lease. A module is sealed to the key of the member that asks, so only a
//! replica can read it, and is checked against its digest, so the connection itself need not be trusted.

use async_trait::async_trait;
use trimtab_core::{
    Digest, background,
    limits::Bytes,
    memory::{Account, Charge},
};
use trimtab_modules::peer::Download;

use super::Replica;
use crate::config::Peers;

/// A module is held sealed and opened for a moment.
const COPIES: usize = 2;

impl Replica {
    /// The public key of the member that has this identity, which only those who may read the Leases know.
    pub fn key_of(&self, identity: &str) -> Option<String> {
        self.members.borrow().iter().find(|it| it.identity.as_str() == identity)?.key.clone()
    }

    /// What the other replicas serve at `path`, sealed for this one. With `digest`, only the first that has it.
    pub async fn ask_peers(
        &self,
        path: &str,
        (max_size, memory): (Bytes, &Account),
        digest: Option<Digest>,
    ) -> Vec<(Vec<u8>, Charge)> {
        // A peer serves one at a time.
        let (_turn, mut answers) = (self.fetching.lock().await, Vec::new());
        let others = Vec::from_iter(self.members.borrow().iter().filter(|it| it.identity != self.identity).cloned());
        for address in others.into_iter().filter_map(|member| member.address) {
            let fetch = async {
                let url = format!("{address}{path}/{}", self.identity.as_str());
                let Some(download) = Download::begin(&url, max_size).await? else { return Ok(None) };
                let charge = memory.reserve(COPIES * download.size()).map_err(|error| error.to_string())?;
                let (sealed, recipient) = (download.finish().await?, self.recipient.clone());
                let is_wanted = move |answer: &Vec<u8>| digest.is_none_or(|it| Digest::of(answer) == it);
                let open = move || recipient.open(&sealed).ok().filter(is_wanted);
                let answer = background::run(open).await.ok().flatten().ok_or("its answer is damaged")?;
                Ok::<_, String>(Some((answer, charge)))
            };
            match fetch.await {
                Ok(None) => {}
                Ok(Some(answer)) if digest.is_some() => return vec![answer],
                Ok(Some(answer)) => answers.push(answer),
                Err(error) => tracing::warn!(address, error, "another replica does not give what it is asked for"),
            }
        }
        answers
    }
}

#[async_trait]
impl Peers for Replica {
    async fn module(&self, digest: Digest, max_size: Bytes, memory: &Account) -> Option<(Vec<u8>, Charge)> {
        self.ask_peers(&format!("/modules/{digest}"), (max_size, memory), Some(digest)).await.pop()
    }
}
