//! The flags of `trimtab run`, and the settings of the controller and the sandbox that follow from them. The commands
//! that run a guest locally use the defaults of these flags, so that it meets the same limits as on a host.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{builder::RangedU64ValueParser, value_parser};
use hyper::Uri;
use trimtab_controller::{Settings, WebhookAddress, WebhookSettings};
use trimtab_core::{Limits, budget::Budgets, disk_cache::DiskCache, limits::Bytes, memory::MemoryBudget};
use trimtab_kube::CacheLimits;
use trimtab_modules::oci::Prefix;
use trimtab_sandbox::CompileLimits;

use super::{memory, telemetry::Format};
use crate::{connect::Connection, names::is_dns_label, registry};

const CEILINGS: &str = "Ceilings on spec.limits";
const WEBHOOKS: &str = "Webhooks";
const BUDGETS: &str = "Budgets";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub connection: Connection,

    /// Where the host keeps its Leases, and each Reconciler's last good revision
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAME", default_value = "trimtab-system", value_parser = name)]
    namespace: String,

    /// This replica's name, which no other running one may have [default: a random one]
    #[arg(long, env = "POD_NAME", value_name = "NAME", value_parser = name)]
    replica_name: Option<String>,

    /// The time within which a dead replica's Reconcilers pass to another
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = lease_time)]
    lease_time: Duration,

    /// Serve /metrics, /healthz and /readyz on HOST:PORT, or on :PORT of every address
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<String>,

    /// The address at which other replicas reach --listen, to get modules [default: that one's, or loopback]
    #[arg(long, env = "POD_IP", value_name = "IP")]
    advertise_address: Option<IpAddr>,

    /// Serve TLS from the tls.crt, tls.key and options.yaml here, and /metrics only to authorized callers
    #[arg(long, value_name = "DIR", requires = "listen")]
    pub tls_dir: Option<PathBuf>,

    /// Send traces to this collector, by OTLP over HTTP
    #[arg(long, env = "OTEL_EXPORTER_OTLP_ENDPOINT", value_name = "URL", value_parser = url)]
    pub otlp_endpoint: Option<Uri>,

    /// Serve only the Reconcilers of this namespace, and no ClusterReconcilers; may be repeated
    #[arg(long, value_name = "NAME", value_parser = name)]
    watch_namespace: Vec<String>,

    /// Where pulled and compiled modules are kept [default: $XDG_CACHE_HOME/trimtab or ~/.cache/trimtab]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// A registry, or a path in one, that modules may be pulled from; may be repeated [default: none]
    #[arg(long, value_name = "PREFIX")]
    allow_registry: Vec<Prefix>,

    #[command(flatten)]
    access: registry::Flags,

    /// A cosign.pub; with any, every module must be signed by one; may be repeated
    #[arg(long, value_name = "FILE")]
    trusted_key: Vec<PathBuf>,

    /// The ServiceAccount in --namespace that removes finalizers when a Reconciler's rights are gone
    #[arg(long, value_name = "NAME", default_value = "trimtab-janitor")]
    janitor: String,

    /// When a Reconciler or a namespace is deleted: how long to go on with a finalize that does not succeed
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    finalize_timeout: Duration,

    /// How often an object is reconciled when nothing asks for it
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration)]
    resync: Duration,

    /// How long the runs under way get to end, after SIGTERM or SIGINT
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = duration)]
    pub shutdown_grace: Duration,

    /// The form of the log; $RUST_LOG says what is in it
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: Format,

    /// Serve guests' admission and conversion webhooks over TLS on HOST:PORT, or on :PORT of every address
    #[arg(long, help_heading = WEBHOOKS, value_name = "ADDRESS")]
    pub webhook_listen: Option<String>,

    /// Where the API server reaches that, on any replica [default: that address, or loopback]
    #[arg(long, help_heading = WEBHOOKS, value_name = "URL", requires = "webhook_listen", value_parser = webhook_url)]
    webhook_url: Option<Uri>,

    /// In place of a URL: a Service in --namespace that leads there, with the same port
    #[arg(long, help_heading = WEBHOOKS, value_name = "NAME", requires = "webhook_listen", conflicts_with = "webhook_url", value_parser = name)]
    webhook_service: Option<String>,

    /// How long each of the certificates that the host makes for webhooks lasts
    #[arg(long, help_heading = WEBHOOKS, value_name = "TIME", default_value = "365d", value_parser = certificate_lifetime)]
    webhook_certificate_lifetime: Duration,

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

    /// Memory of the whole host, which it shares out between namespaces [default: its container's limit, or the machine's]
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE")]
    memory_limit: Option<Bytes>,

    /// Runs at once, for the whole host
    #[arg(long, help_heading = BUDGETS, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(1..=4096))]
    max_instances: u32,

    /// Memory of all runs together [default: only --memory-limit bounds it]
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE")]
    max_total_memory: Option<Bytes>,

    /// Memory of one namespace's runs together
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE", default_value = "1Gi")]
    max_namespace_memory: Bytes,

    /// Native code of one namespace's modules together
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE", default_value = "2Gi")]
    max_namespace_code: Bytes,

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

    /// Memory to compile a module [default: 3/16 of --memory-limit, up to 2Gi]
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE")]
    max_compile_memory: Option<Bytes>,

    /// Size of --cache-dir
    #[arg(long, help_heading = BUDGETS, value_name = "SIZE", default_value = "2Gi")]
    max_cache_dir_size: Bytes,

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
    let year = Duration::from_secs(365 * 86_400);
    ensure!(!duration.is_zero() && duration <= year, "it must be above zero, and at most a year");
    Ok(duration)
}

fn lease_time(text: &str) -> Result<Duration> {
    let seconds = duration(text)?.as_secs();
    ensure!((5..=3600).contains(&seconds), "it must be from 5s to 1h");
    Ok(Duration::from_secs(seconds))
}

fn name(text: &str) -> Result<String> {
    let is_valid = text.len() <= 245 && text.split('.').all(is_dns_label);
    ensure!(is_valid, "it takes up to 245 lower-case letters, digits and dashes");
    Ok(text.to_owned())
}

fn url(text: &str) -> Result<Uri> {
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.ok_or_else(|| anyhow::anyhow!("write a URL such as http://collector:4318"))
}

fn webhook_url(text: &str) -> Result<Uri> {
    let is_plain =
        |url: &Uri| url.scheme_str() == Some("https") && url.path() == "/" && !text.contains(['?', '#', '@']);
    text.parse::<Uri>().ok().filter(is_plain).context("write a URL with no path, such as https://host.example.org:9443")
}

fn certificate_lifetime(text: &str) -> Result<Duration> {
    let lifetime = duration(text)?;
    ensure!(lifetime >= Duration::from_secs(20), "it must be from 20s to a year");
    Ok(lifetime)
}

impl Args {
    fn disk_cache(&self) -> Option<DiskCache> {
        let user_cache = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let user_cache = user_cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let directory = self.cache_dir.clone().or_else(|| Some(user_cache?.join("trimtab")));
        Some(DiskCache::new(directory?.join("modules"), self.max_cache_dir_size))
    }

    /// For other replicas, of the server that listens at `bound`.
    pub fn url_of(&self, bound: SocketAddr) -> String {
        let own = Some(bound.ip()).filter(|ip| !ip.is_unspecified());
        let address =
            SocketAddr::new(self.advertise_address.or(own).unwrap_or(Ipv4Addr::LOCALHOST.into()), bound.port());
        format!("{}://{address}", if self.tls_dir.is_some() { "https" } else { "http" })
    }

    /// For the listener of webhooks at `bound`.
    pub fn webhooks_at(&self, bound: SocketAddr) -> Result<WebhookSettings> {
        let own = SocketAddr::new(
            Some(bound.ip()).filter(|ip| !ip.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into()),
            bound.port(),
        );
        let address = match (&self.webhook_service, &self.webhook_url) {
            (Some(service), _) => WebhookAddress::Service(service.clone(), bound.port()),
            (_, Some(url)) => WebhookAddress::Url(url.clone()),
            _ => WebhookAddress::Url(format!("https://{own}").parse()?),
        };
        Ok(WebhookSettings { address, certificate_lifetime: self.webhook_certificate_lifetime })
    }

    pub fn memory_limit(&self) -> Bytes {
        self.memory_limit.unwrap_or_else(memory::available)
    }

    fn shares(&self) -> Result<memory::Shares> {
        memory::split(self.memory_limit(), self.max_compile_memory, CompileLimits::default().memory)
    }

    pub fn sandbox(&self, settings: &Settings) -> Result<trimtab_sandbox::SandboxSettings> {
        Ok(trimtab_sandbox::SandboxSettings {
            total_memory: self.max_total_memory.unwrap_or(Bytes(usize::MAX)),
            tenant_memory: self.max_namespace_memory,
            tenant_code: self.max_namespace_code,
            instances: self.max_instances,
            compiler: crate::sandbox::compiler()?,
            compile_limits: CompileLimits { time: self.max_compile_time, memory: self.shares()?.compiler },
            cache: self.disk_cache(),
            interpreters: crate::sandbox::interpreter_folders(),
            own_memory: settings.memory.own_account(),
        })
    }

    pub fn controller(&self) -> Result<Settings> {
        let keys = self.trusted_key.iter().map(|path| Ok(registry::read_keys(path)?.1));
        Ok(Settings {
            namespace: self.namespace.clone(),
            replica_name: self.replica_name.clone().unwrap_or_else(|| format!("host-{:08x}", fastrand::u32(..))),
            address: None,
            lease_time: self.lease_time,
            // Deduplicated, since two supervisors for one Reconciler would both write for its objects.
            watch_namespaces: std::collections::BTreeSet::from_iter(self.watch_namespace.clone()).into_iter().collect(),
            resync: self.resync,
            ceilings: Limits {
                memory: self.max_memory,
                cpu_time: self.max_cpu_time,
                timeout: self.max_timeout,
                concurrency: self.max_concurrency,
            },
            memory: MemoryBudget::new(self.shares()?.tenants),
            budgets: Budgets { calls: self.max_calls, transfer: self.max_transfer },
            cache: CacheLimits { watches: self.max_watches, bytes: self.max_cached },
            runs_per_namespace: self.max_concurrency,
            max_module_size: self.max_module_size,
            write_rate: self.max_write_rate,
            writes_per_object: self.max_writes,
            children_per_object: self.max_children,
            reconcilers_per_namespace: self.max_reconcilers,
            finalize_timeout: self.finalize_timeout,
            janitor: self.janitor.clone(),
            registries: self.access.policy(Some(self.allow_registry.clone()))?,
            trusted_keys: keys.collect::<Result<Vec<_>>>()?.concat(),
            pulled: self.disk_cache(),
            webhooks: None,
        })
    }
}

/// The settings of a host that is given no flags, not even through environment variables.
pub fn default_settings() -> Result<Settings> {
    let command = <Args as clap::Args>::augment_args(clap::Command::new("run")).mut_args(|arg| arg.env(None));
    // A command has no tenants to share its memory between.
    let flags = command.try_get_matches_from(["run", "--memory-limit=1024Gi"])?;
    <Args as clap::FromArgMatches>::from_arg_matches(&flags)?.controller()
}
