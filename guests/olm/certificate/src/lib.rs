//! Issues and renews a Service's serving certificate, in a guest.
//!
//! The Secret is the only state. It holds an authority that lasts for many renewals, so that clients
//! need not learn a new one each time.

mod issue;

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use trimtab_sdk::{jobs::hash, prelude::*, time, value::text};

use self::issue::Key;

const RECORD: &str = "olm.trimtab.dev/certificate";
const YEAR: Duration = Duration::from_secs(365 * 86_400);
const AUTHORITY_LIFETIME: Duration = YEAR.saturating_mul(20);
const END_OF_PEM: &str = "-----END CERTIFICATE-----\n";

/// How long a certificate is valid. It is renewed after two thirds of that.
#[derive(Clone, Copy)]
pub struct Lifetime(Duration);

impl Lifetime {
    /// The error is about a config's `certificateLifetime`.
    pub fn new(time: Duration) -> Result<Self> {
        let is_sound = (Duration::from_secs(10)..=10 * YEAR).contains(&time);
        let refusal = || Error::terminal("InvalidConfig", "certificateLifetime must be between 10s and 3650d");
        is_sound.then_some(Self(time)).ok_or_else(refusal)
    }
}

/// What clients and status need to know of a certificate.
pub struct Serving {
    /// The PEM certificates that clients must trust.
    pub authorities: String,
    /// It changes with each renewal.
    pub fingerprint: String,
    /// When it was issued.
    pub issued_at: String,
    /// When it is to be renewed.
    pub renew_at: SystemTime,
}

impl Serving {
    /// When the guest must run again.
    pub fn renew_in(&self) -> Duration {
        self.renew_at.duration_since(SystemTime::now()).unwrap_or_default()
    }
}

/// Whether [`ensure`] has made this Secret.
pub fn is_issued_here(secret: &Value) -> bool {
    secret["metadata"]["annotations"][RECORD].is_string()
}

/// Keeps a TLS Secret with this `metadata` for `service` in `namespace`.
pub fn ensure(
    cx: &Context,
    metadata: Value,
    (namespace, service): (&str, &str),
    lifetime: Lifetime,
    options: Ensure,
) -> Result<Serving> {
    let live: Option<Value> = cx.api(Kind::SECRET).get(text(&metadata["name"]))?;
    let names = ["", ".svc", ".svc.cluster.local"].map(|zone| format!("{service}.{namespace}{zone}"));
    let stored = Stored::current(live.as_ref().and_then(Stored::read), &names, lifetime, SystemTime::now())?;
    let mut secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls",
        "stringData": stored.files,
    });
    secret["metadata"]["annotations"][RECORD] = json!(json!(stored.record).to_string());
    cx.ensure_with(secret, options)?;
    Ok(Serving {
        renew_at: stored.record.renew_at(),
        authorities: stored.file("ca.crt").into(),
        fingerprint: stored.record.checksum,
        issued_at: stored.record.issued_at,
    })
}

/// What would otherwise take a parser of certificates to learn.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    names: Vec<String>,
    issued_at: String,
    seconds: u32,
    authority_expires_at: String,
    /// Of the files.
    checksum: String,
}

impl Record {
    fn renew_at(&self) -> SystemTime {
        time::parse(&self.issued_at).unwrap_or(SystemTime::UNIX_EPOCH)
            + Duration::from_secs(self.seconds.into()) * 2 / 3
    }
}

struct Stored {
    files: BTreeMap<String, String>,
    record: Record,
}

impl Stored {
    /// `None` if anyone has meddled with it.
    fn read(secret: &Value) -> Option<Self> {
        let record: Record = serde_json::from_str(text(&secret["metadata"]["annotations"][RECORD])).ok()?;
        let file = |name: &str| {
            Some((name.to_owned(), String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][name])).ok()?).ok()?))
        };
        let files: BTreeMap<_, _> =
            ["tls.crt", "tls.key", "ca.crt", "ca.key"].into_iter().map(file).collect::<Option<_>>()?;
        (record.checksum == hash(&json!(files))).then_some(Self { files, record })
    }

    fn file(&self, name: &str) -> &str {
        self.files.get(name).map_or("", String::as_str)
    }

    fn current(old: Option<Self>, names: &[String], Lifetime(lifetime): Lifetime, now: SystemTime) -> Result<Self> {
        let seconds = u32::try_from(lifetime.as_secs()).unwrap_or(u32::MAX);
        let old = match old {
            Some(it) if it.record.names == names && it.record.seconds == seconds && now < it.record.renew_at() => {
                return Ok(it);
            }
            old => old,
        };
        let lasting = old.as_ref().and_then(|old| {
            let expires = time::parse(&old.record.authority_expires_at).filter(|expires| *expires >= now + lifetime)?;
            Some((Key::from_pem(old.file("ca.key"))?, old.file("ca.crt").to_owned(), expires))
        });
        let (authority, authorities, expires) = match lasting {
            Some(lasting) => lasting,
            None => {
                let (key, expires) = (Key::generate(), now + AUTHORITY_LIFETIME);
                // Pods go on serving the former one's certificate for a while.
                let former = old.as_ref().and_then(|old| old.file("ca.crt").split_inclusive(END_OF_PEM).next());
                let authorities = issue::authority(&key, now..expires)? + former.unwrap_or_default();
                (key, authorities, expires)
            }
        };
        let key = Key::generate();
        let certificate = issue::server(&key, names, now..now + lifetime, &authority)?;
        let files = [
            ("tls.crt", certificate),
            ("tls.key", key.to_pem()?),
            ("ca.crt", authorities),
            ("ca.key", authority.to_pem()?),
        ];
        let files = BTreeMap::from(files.map(|(name, text)| (name.to_owned(), text)));
        let (issued_at, authority_expires_at) = (time::format(now), time::format(expires));
        let record =
            Record { names: names.into(), issued_at, seconds, authority_expires_at, checksum: hash(&json!(files)) };
        Ok(Self { files, record })
    }
}

#[cfg(test)]
mod tests {
    use rustls::{
        RootCertStore,
        client::verify_server_cert_signed_by_trust_anchor,
        pki_types::{CertificateDer, UnixTime, pem::PemObject},
        server::ParsedCertificate,
    };

    use super::*;

    #[allow(deprecated)]
    fn is_trusted(certificate: &str, authorities: &str, at: SystemTime) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities.as_bytes()).flatten());
        let certificate = CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap();
        let (parsed, at) =
            (ParsedCertificate::try_from(&certificate).unwrap(), at.duration_since(SystemTime::UNIX_EPOCH));
        let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots,
            &[],
            UnixTime::since_unix_epoch(at.unwrap()),
            algorithms,
        )
        .is_ok()
    }

    #[test]
    fn renewals_keep_the_authority_until_it_nears_its_end_and_then_trust_both() {
        let start = SystemTime::now();
        let at = |old, years: u32| {
            Stored::current(old, &["a.b.svc".into()], Lifetime(3 * YEAR), start + years * YEAR).unwrap()
        };
        let first = at(None, 0);
        let [certificate, authority] = ["tls.crt", "ca.crt"].map(|name| first.file(name).to_owned());
        assert!(is_trusted(&certificate, &authority, start) && !is_trusted(&certificate, &authority, start + 4 * YEAR));
        let kept = at(Some(first), 1);
        assert_eq!(kept.file("tls.crt"), certificate);

        let renewed = at(Some(kept), 16);
        let certificate = renewed.file("tls.crt").to_owned();
        assert!(renewed.file("ca.crt") == authority && is_trusted(&certificate, &authority, start + 18 * YEAR));

        let last = at(Some(renewed), 18);
        assert!(!is_trusted(last.file("tls.crt"), &authority, start + 18 * YEAR));
        assert!([&certificate, last.file("tls.crt")].iter().all(|it| is_trusted(
            it,
            last.file("ca.crt"),
            start + 18 * YEAR
        )));
    }
}
