//! Shares the host's memory out between its tenants.
//!
//! There is one rule: the tenant that holds the most may hold no more than is free. So there is always room for one that
//! holds less, however many others are greedy. When that room is taken, the largest tenant gives up its largest caches
//! and runs, until the rule holds again.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{ApiError, Failure, Reason, RunError, limits::Bytes};

/// What all tenants share. Clones are the same budget, and the default has no limit.
#[derive(Clone)]
pub struct MemoryBudget(Arc<Mutex<Ledger>>);

/// One tenant's part of a [`MemoryBudget`], or the host's own.
#[derive(Clone, Debug, Default)]
pub struct Account {
    budget: MemoryBudget,
    tenant: Option<Arc<str>>,
}

/// Memory that something holds, until this is dropped.
pub struct Charge {
    account: Account,
    bytes: usize,
    evict: Option<Evict>,
}

/// A tenant has asked for more than its share.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error(
    "its namespace has all of the host's memory that it may have now (--memory-limit); select fewer objects, lower \
     spec.limits, or ask an administrator for more"
)]
pub struct OverBudget;

/// It may be called under any lock, so it must only pass the word on.
type Evict = Arc<dyn Fn() + Send + Sync>;

struct Ledger {
    size: usize,
    used: usize,
    tenants: HashMap<Arc<str>, Tenant>,
}

#[derive(Default)]
struct Tenant {
    held: usize,
    /// By the address of the function.
    evictable: HashMap<usize, Evictable>,
}

struct Evictable {
    bytes: usize,
    /// `None` once it has been called.
    evict: Option<Evict>,
}

impl MemoryBudget {
    #[expect(missing_docs, reason = "the name says it")]
    pub fn new(size: Bytes) -> Self {
        Self(Arc::new(Mutex::new(Ledger { size: size.0, used: 0, tenants: HashMap::new() })))
    }

    /// Accounts of one name are the same.
    pub fn account(&self, tenant: &str) -> Account {
        Account { budget: self.clone(), tenant: Some(tenant.into()) }
    }

    /// For what the host holds for all tenants. It is never refused, and leaves them less.
    pub fn own_account(&self) -> Account {
        Account { budget: self.clone(), tenant: None }
    }

    /// Its size, and what each tenant holds.
    pub fn usage(&self) -> (Bytes, Vec<(Arc<str>, Bytes)>) {
        let ledger = self.ledger();
        (Bytes(ledger.size), ledger.tenants.iter().map(|(name, it)| (name.clone(), Bytes(it.held))).collect())
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for MemoryBudget {
    fn default() -> Self {
        Self::new(Bytes(usize::MAX))
    }
}

impl fmt::Debug for MemoryBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryBudget({})", Bytes(self.ledger().size))
    }
}

impl Account {
    /// Empty for the host's own.
    pub fn tenant(&self) -> &str {
        self.tenant.as_deref().unwrap_or_default()
    }

    /// The account of this tenant's webhooks, which its caches and runs must not crowd out.
    pub fn for_webhooks(&self) -> Self {
        self.tenant.as_ref().map_or_else(|| self.clone(), |tenant| self.budget.account(&format!("{tenant}/webhooks")))
    }

    /// A charge of nothing so far.
    pub fn charge(&self) -> Charge {
        Charge { account: self.clone(), bytes: 0, evict: None }
    }

    /// The same, for something that can be given up. `evict` is called once at most, and must see to that.
    pub fn evictable(&self, evict: impl Fn() + Send + Sync + 'static) -> Charge {
        Charge { account: self.clone(), bytes: 0, evict: Some(Arc::new(evict)) }
    }

    /// A charge of `bytes`, if the tenant may have them.
    pub fn reserve(&self, bytes: usize) -> Result<Charge, OverBudget> {
        let mut charge = self.charge();
        charge.grow(bytes).map(|()| charge)
    }

    /// The same, for what is only nice to have, and so must cost no other tenant anything.
    pub fn reserve_spare(&self, bytes: usize) -> Option<Charge> {
        let ledger = self.budget.ledger();
        let is_spare = ledger.used.saturating_add(bytes) <= ledger.size / 2;
        drop(ledger);
        is_spare.then(|| self.reserve(bytes).ok())?
    }
}

impl Charge {
    /// Call this before `bytes` more are allocated.
    pub fn grow(&mut self, bytes: usize) -> Result<(), OverBudget> {
        self.change(self.bytes.saturating_add(bytes), true)
    }

    /// Grows it to `bytes`, unless it has that much.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), OverBudget> {
        self.change(self.bytes.max(bytes), true)
    }

    /// For memory that is taken already, or has been given back.
    pub fn set(&mut self, bytes: usize) {
        let _ = self.change(bytes, false);
    }

    #[expect(missing_docs, reason = "the name says it")]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn change(&mut self, bytes: usize, may_refuse: bool) -> Result<(), OverBudget> {
        if bytes == self.bytes {
            return Ok(());
        }
        let (mut ledger, more) = (self.account.budget.ledger(), bytes.saturating_sub(self.bytes));
        let answer =
            self.account.tenant.as_ref().filter(|_| may_refuse).map_or(Answer::Yes, |it| ledger.answer(it, more));
        if answer == Answer::Yes {
            ledger.record(self, bytes);
            self.bytes = bytes;
        }
        let evicted = match answer {
            Answer::Yes if more > 0 => ledger.make_room(0),
            Answer::NotYet => ledger.make_room(more),
            _ => Vec::new(),
        };
        drop(ledger);
        evicted.iter().for_each(|evict| evict());
        if answer == Answer::Yes { Ok(()) } else { Err(OverBudget) }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Yes,
    /// A larger tenant must give some up first.
    NotYet,
    No,
}

impl Ledger {
    fn answer(&self, tenant: &str, more: usize) -> Answer {
        let wanted = self.tenants.get(tenant).map_or(0, |it| it.held).saturating_add(more);
        match self.size.checked_sub(self.used.saturating_add(more)) {
            Some(free) if wanted <= free => Answer::Yes,
            _ if self.tenants.values().all(|other| other.held < wanted) => Answer::No,
            Some(_) => Answer::Yes,
            None => Answer::NotYet,
        }
    }

    fn record(&mut self, charge: &Charge, bytes: usize) {
        self.used = self.used - charge.bytes + bytes;
        let Some(name) = &charge.account.tenant else { return };
        let tenant = self.tenants.entry(name.clone()).or_default();
        tenant.held = tenant.held - charge.bytes + bytes;
        match charge.evict.as_ref().map(|evict| (Arc::as_ptr(evict).addr(), evict)) {
            Some((id, _)) if bytes == 0 => drop(tenant.evictable.remove(&id)),
            Some((id, evict)) => {
                tenant.evictable.entry(id).or_insert(Evictable { bytes, evict: Some(evict.clone()) }).bytes = bytes
            }
            None => {}
        }
        if tenant.held == 0 {
            self.tenants.remove(name);
        }
    }

    /// Chooses what is to go, so that the rule holds with `more` taken. A tenant may be over it by half, or each small
    /// run of another would cost it a cache.
    fn make_room(&mut self, more: usize) -> Vec<Evict> {
        let (mut chosen, used) = (Vec::new(), self.used.saturating_add(more));
        if used <= self.size / 2 {
            return chosen;
        }
        let going =
            |it: &Tenant| it.evictable.values().filter(|it| it.evict.is_none()).map(|it| it.bytes).sum::<usize>();
        let (size, least_free) = (self.size, self.size.saturating_sub(used));
        let over = self.tenants.values_mut().filter(|it| it.held / 3 > least_free / 2);
        let mut over = Vec::from_iter(over.map(|it| (it.held - going(it), it)));
        let mut used = used - over.iter().map(|(staying, it)| it.held - staying).sum::<usize>();
        while let Some(at) = (0..over.len()).max_by_key(|at| over[*at].0)
            && over[at].0 / 3 > size.saturating_sub(used) / 2
        {
            let (staying, tenant) = &mut over[at];
            match tenant.evictable.values_mut().filter(|it| it.evict.is_some()).max_by_key(|it| it.bytes) {
                Some(largest) => {
                    (*staying, used) = (*staying - largest.bytes, used - largest.bytes);
                    chosen.extend(largest.evict.take());
                }
                None => drop(over.swap_remove(at)),
            }
        }
        chosen
    }
}

/// Roughly what `json` takes once it is parsed into values. Many small members take far more than their text.
pub fn parsed_size(json: &str) -> usize {
    let cost = |byte| match byte {
        b'{' => 640,
        b'[' | b',' | b':' => 64,
        _ => 1,
    };
    json.bytes().map(cost).sum()
}

impl From<OverBudget> for ApiError {
    fn from(error: OverBudget) -> Self {
        Self::new(413, Reason::BudgetExceeded, error.to_string())
    }
}

impl From<OverBudget> for Failure {
    fn from(error: OverBudget) -> Self {
        Self::transient(Reason::BudgetExceeded, error.to_string())
    }
}

impl From<OverBudget> for RunError {
    fn from(_: OverBudget) -> Self {
        Self::Crowded("its namespace's share of --memory-limit".into())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::*;

    const SIZE: usize = 1_000_000;

    /// Takes `bytes` if it may, and tells whether they have been asked back.
    fn cache(account: &Account, bytes: usize) -> Option<(Charge, Arc<AtomicBool>)> {
        let is_evicted = Arc::new(AtomicBool::new(false));
        let flag = is_evicted.clone();
        let mut charge = account.evictable(move || flag.store(true, Relaxed));
        charge.grow(bytes).ok().map(|()| (charge, is_evicted))
    }

    #[test]
    fn one_tenant_gets_half_and_all_of_it_comes_back() {
        let budget = MemoryBudget::new(Bytes(SIZE));
        let (account, own) = (budget.account("a"), budget.own_account());
        let half = account.reserve(SIZE / 2).unwrap();
        assert!(account.reserve(1).is_err() && own.reserve(2 * SIZE).is_ok());
        drop(half);
        assert_eq!(budget.ledger().used, 0);
        assert!(budget.usage().1.is_empty());
    }

    #[test]
    fn a_small_run_of_another_costs_the_largest_tenant_nothing() {
        let budget = MemoryBudget::new(Bytes(SIZE));
        let (_held, is_evicted) = cache(&budget.account("large"), SIZE / 2).unwrap();
        drop(budget.account("small").reserve(SIZE / 10).unwrap());
        assert!(!is_evicted.load(Relaxed));
        drop(budget.account("rival").reserve(SIZE / 4).unwrap());
        assert!(is_evicted.load(Relaxed));
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config::with_cases(32))]
        #[test]
        fn among_twenty_greedy_tenants_a_modest_one_is_never_refused_or_evicted(seed: u64, in_turn: bool) {
            let (budget, mut rng, mut held) = (MemoryBudget::new(Bytes(SIZE)), fastrand::Rng::with_seed(seed), Vec::new());
            let (_kept, is_evicted) = cache(&budget.account("modest"), SIZE / 200).unwrap();
            for step in 0..1000 {
                let greedy = if in_turn { step / 50 } else { rng.usize(..20) };
                held.extend(cache(&budget.account(&greedy.to_string()), rng.usize(..SIZE / 20)));
                assert!(budget.ledger().used <= SIZE);
                held.retain(|(_, is_evicted)| !is_evicted.load(Relaxed));
                assert!(budget.account("modest").reserve(SIZE / 200).is_ok() && !is_evicted.load(Relaxed));
            }
        }
    }
}
