//! `trimtab run`: arguments, wiring and shutdown.

use std::{io::IsTerminal, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::{builder::RangedU64ValueParser, value_parser};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;
use trimtab_controller::{CacheLimits, Settings};
use trimtab_core::{Limits, budget::Budgets, limits::Bytes, shelf::Shelf};
use trimtab_modules::oci::Prefix;
use trimtab_sandbox::{CompileLimits, Sandbox};

use crate::{Format, connect::Connection, registry};

const CEILINGS: &str = "Ceilings on spec.limits";
const BUDGETS: &str = "Budgets";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: Connection,

    /// Where the host keeps each Reconciler's last good revision
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAME", default_value = "trimtab-system")]
    namespace: String,

    /// Serve only the Reconcilers of this namespace, and no ClusterReconcilers; may be repeated
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    watch_namespace: Vec<String>,

    /// Where pulled and compiled modules are kept [default: $XDG_CACHE_HOME/trimtab or ~/.cache/trimtab]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// A registry, or a path in one, that modules may be pulled from; may be repeated [default: none]
    #[arg(long, value_name = "PREFIX")]
    allow_registry: Vec<Prefix>,

    #[command(flatten)]
    access: registry::Access,

    /// A cosign.pub; with any, every module must be signed by one; may be repeated
    #[arg(long, value_name = "FILE")]
    trusted_key: Vec<PathBuf>,

    /// The ServiceAccount in --namespace that removes finalizers when a Reconciler's rights are gone
    #[arg(long, value_name = "NAME", default_value = "trimtab-janitor")]
    janitor: String,

    /// How often an object is reconciled when nothing asks for it
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration)]
    resync: Duration,

    /// How long the runs under way get to end, after SIGTERM or SIGINT
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = duration)]
    shutdown_grace: Duration,

    /// The form of the log; $RUST_LOG says what is in it
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,

    /// Memory for one run
    #[arg(long, help_heading = CEILINGS, value_name = "SIZE", default_value = "512Mi")]
    max_memory: Bytes,

    /// CPU time for one run
    #[arg(long, help_heading = CEILINGS, value_name = "TIME", default_value = "30s", value_parser = duration)]
    max_cpu_time: Duration,

    /// Time by the clock for one run
    #[arg(long, help_heading = CEILINGS, value_name = "TIME", default_value = "5m", value_parser = duration)]
    max_timeout: Duration,

    /// Runs at once, for one Reconciler and for one namespace
    #[arg(long, help_heading = CEILINGS, value_name = "N", default_value_t = 64, value_parser = count())]
    max_concurrency: usize,

    /// Runs at once, for the whole host
    #[arg(long, help_heading = BUDGETS, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(1..=4096))]
    max_instances: u32,

    /// Memory of all runs together
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE", default_value = "4Gi")]
    max_total_memory: Bytes,

    /// Memory of one namespace's runs together
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE", default_value = "1Gi")]
    max_namespace_memory: Bytes,

    /// Reconcilers in one namespace
    #[arg(long, help_heading = BUDGETS, value_name = "N", default_value_t = 50, value_parser = count())]
    max_reconcilers: usize,

    /// Children of one object
    #[arg(long, help_heading = BUDGETS, value_name = "N", default_value_t = 1000, value_parser = count())]
    max_children: usize,

    /// Writes for one object at once; a hundredth of them comes back each second
    #[arg(long, help_heading = BUDGETS, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    max_writes: u32,

    /// Writes a second for one namespace; further ones wait
    #[arg(long, help_heading = BUDGETS, value_name = "N", default_value_t = 500, value_parser = value_parser!(u32).range(1..))]
    max_write_rate: u32,

    /// Size of a module, uncompressed
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE", default_value_t = trimtab_modules::DEFAULT_MAX_SIZE)]
    max_module_size: Bytes,

    /// Time to compile a module
    #[arg(long, help_heading = BUDGETS, value_name = "TIME", default_value = "2m", value_parser = duration)]
    max_compile_time: Duration,

    /// Memory to compile a module
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE", default_value_t = CompileLimits::default().memory)]
    max_compile_memory: Bytes,

    /// Size of --cache-dir
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE", default_value = "2Gi")]
    max_cache_size: Bytes,

    /// Host calls in one run
    #[arg(long, help_heading = BUDGETS, value_name = "N", default_value_t = Budgets::default().calls, value_parser = count())]
    max_calls: usize,

    /// JSON that one run sends and receives
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE", default_value_t = Budgets::default().transfer)]
    max_transfer: Bytes,

    /// Watches of one Reconciler
    #[arg(long, help_heading = BUDGETS, value_name = "N", default_value_t = CacheLimits::default().watches, value_parser = count())]
    max_watches: usize,

    /// Cached objects of one Reconciler, as JSON
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE", default_value_t = CacheLimits::default().bytes)]
    max_cached: Bytes,
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1_000_000_000)
}

pub fn duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(
        !duration.is_zero() && duration <= Duration::from_secs(365 * 86_400),
        "it must be above zero, and at most a year"
    );
    Ok(duration)
}

impl Args {
    fn shelf(&self) -> Option<Shelf> {
        let user_cache = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let user_cache = user_cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let directory = self.cache_dir.clone().or_else(|| Some(user_cache?.join("trimtab")));
        Some(Shelf::new(directory?.join("modules"), self.max_cache_size))
    }

    fn sandbox(&self) -> Result<trimtab_sandbox::Settings> {
        Ok(trimtab_sandbox::Settings {
            total_memory: self.max_total_memory,
            tenant_memory: self.max_namespace_memory,
            instances: self.max_instances,
            compiler: crate::sandbox::compiler()?,
            compile_limits: CompileLimits { time: self.max_compile_time, memory: self.max_compile_memory },
            cache: self.shelf(),
        })
    }

    fn controller(&self) -> Result<Settings> {
        let keys = self.trusted_key.iter().map(|path| Ok(registry::read_keys(path)?.1));
        Ok(Settings {
            namespace: self.namespace.clone(),
            // Two supervisors for one Reconciler would both write for its objects.
            watch_namespaces: std::collections::BTreeSet::from_iter(self.watch_namespace.clone()).into_iter().collect(),
            resync: self.resync,
            ceilings: Limits {
                memory: self.max_memory,
                cpu_time: self.max_cpu_time,
                timeout: self.max_timeout,
                concurrency: self.max_concurrency,
            },
            budgets: Budgets { calls: self.max_calls, transfer: self.max_transfer },
            cache: CacheLimits { watches: self.max_watches, bytes: self.max_cached },
            runs_per_namespace: self.max_concurrency,
            max_module_size: self.max_module_size,
            write_rate: self.max_write_rate,
            writes_per_object: self.max_writes,
            children_per_object: self.max_children,
            reconcilers_per_namespace: self.max_reconcilers,
            janitor: self.janitor.clone(),
            registries: self.access.policy(Some(self.allow_registry.clone()))?,
            trusted_keys: keys.collect::<Result<Vec<_>>>()?.concat(),
            pulled: self.shelf(),
        })
    }
}

pub async fn run(args: Args) -> Result<()> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,kube_client=off"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match args.log_format {
        Format::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        Format::Json => logs.json().flatten_event(true).init(),
    }
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut signalled = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

    let settings = args.controller()?;
    let mut config = args.connection.config().await?;
    // kube would put this identity in place of each Reconciler's, and guests would get its rights.
    let impersonates = config.auth_info.impersonate.is_some() || config.auth_info.impersonate_groups.is_some();
    ensure!(
        !impersonates,
        "the kubeconfig impersonates someone, which the host must be free to do itself; remove `as` and `as-groups`"
    );
    // It would repeat a write after a 503 or 504, though the first may have been made.
    config.default_retry = false;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), server = %config.cluster_url, "starting");
    let client = kube::Client::try_from(config).context("cannot set up a client for the cluster")?;

    let shutdown = CancellationToken::new();
    let sandbox = Arc::new(Sandbox::new(args.sandbox()?)?);
    let mut host = tokio::spawn(trimtab_controller::run(client, sandbox, settings, shutdown.clone()));
    tokio::select! {
        () = signalled() => tracing::info!("stopping once the runs under way have ended"),
        ended = &mut host => bail!("the host ended by itself: {ended:?}"),
    }
    shutdown.cancel();
    tokio::select! {
        ended = host => Ok(ended?),
        () = signalled() => bail!("stopped by a second signal; the runs that were cut short are repeated at the next start"),
        () = tokio::time::sleep(args.shutdown_grace) => bail!("runs were still under way after --shutdown-grace; they are repeated at the next start"),
    }
}
