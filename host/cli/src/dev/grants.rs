//! Decides where a guest on the throwaway cluster may send HTTP requests. That cluster's host runs on the user's own
//! machine, so a destination that may be private is granted only if the user agrees or has passed `--yes`.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, anyhow};
use trimtab_core::{ControllerDescription, egress::Grant};

use crate::install::{agreed, rights};

/// What the user has seen and answered, so that a save does not repeat it.
#[derive(Default)]
pub struct Granted {
    rights: String,
    destinations: HashMap<String, bool>,
}

impl Granted {
    /// Shows what is new, and returns the destinations that `controller` gets.
    pub async fn review(&mut self, controller: &ControllerDescription, yes: bool) -> Result<Vec<String>> {
        let rights = rights::table(&controller.rules);
        if rights != self.rights {
            eprintln!("On the throwaway cluster it has these rights:\n\n{rights}");
            self.rights = rights;
        }
        let mut granted = Vec::new();
        for destination in BTreeSet::from_iter(&controller.egress) {
            if !self.destinations.contains_key(destination) {
                let grant: Grant = destination.parse().map_err(|why: String| anyhow!(why))?;
                let is_granted = !grant.may_be_private() || yes || ask(destination).await?;
                match is_granted {
                    true => eprintln!("It may send HTTP requests from this machine to {destination}."),
                    false => eprintln!("It may not reach {destination}. To allow that, start again with --yes."),
                }
                self.destinations.insert(destination.clone(), is_granted);
            }
            granted.extend(self.destinations[destination].then(|| destination.clone()));
        }
        Ok(granted)
    }
}

async fn ask(destination: &str) -> Result<bool> {
    eprintln!("It asks to send HTTP requests to {destination}, which may be this machine or a private network.");
    // A thread of its own, since an interrupted command would wait for a blocked thread of the runtime.
    let (sender, answer) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| sender.send(agreed()));
    answer.await?
}
