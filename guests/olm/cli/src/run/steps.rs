//! Shows each step, and what it is waiting for, so that a failure or a timeout can name both.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};

use crate::{cluster::Refusal, log};

const POLL: Duration = Duration::from_millis(250);
/// A wait that is shorter than this is not worth a line.
const BRIEF: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Steps {
    step: RefCell<String>,
    awaited: RefCell<String>,
}

pub enum Look {
    Done,
    /// For this. It may be empty.
    Waiting(String),
}

impl Steps {
    /// `step` is a phrase such as "Creating X". Naming the present one again does nothing.
    pub fn begin(&self, step: String) {
        if *self.step.borrow() != step {
            log(&step);
            self.step.replace(step);
            self.awaited.take();
        }
    }

    /// Looks again and again. A cluster that does not answer is waited for too.
    pub async fn wait(&self, mut look: impl AsyncFnMut() -> Result<Look>) -> Result<()> {
        let mut unsaid_since = None;
        loop {
            let awaited = match look().await {
                Ok(Look::Done) => return Ok(()),
                Ok(Look::Waiting(awaited)) => awaited,
                Err(error) if error.downcast_ref().is_some_and(Refusal::is_passing) => format!("{error:#}"),
                Err(error) => return Err(error),
            };
            if self.awaited.replace(awaited.clone()) != awaited {
                unsaid_since = (!awaited.is_empty()).then(Instant::now);
            }
            if unsaid_since.take_if(|since| since.elapsed() >= BRIEF).is_some() {
                log(format_args!("  {awaited}"));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn within(&self, time: Duration, work: impl Future<Output = Result<()>>) -> Result<()> {
        let done = tokio::time::timeout(time, work).await;
        let (mut step, awaited) = (self.step.take(), self.awaited.take());
        step.get_mut(..1).into_iter().for_each(str::make_ascii_lowercase);
        done.map(|done| done.with_context(|| format!("failed while {step}"))).unwrap_or_else(|_| {
            let (time, why) = (humantime::format_duration(time), if awaited.is_empty() { String::new() } else { format!(": {awaited}") });
            Err(anyhow!("timed out after {time} while {step}{why}. It is safe to run this again, perhaps with a longer --timeout"))
        })
    }
}

/// What to suspect when an object has no status at all.
pub fn no_word_from(guest: &str) -> String {
    format!("no word yet from the {guest} guest (`trimtab status -A` shows whether it runs)")
}
