//! Turns OpenShift's TLS security profile into the lifecycle server's TLS settings.
//!
//! The server never offers more than the profile allows, and a warning Event names what it cannot offer. A
//! cluster with no profile gets Intermediate.

use olm_api::{
    items, text,
    tls::{TLS12_SUITES, TLS13_SUITES},
};
use trimtab_sdk::prelude::*;

pub const API_SERVER: Kind = Kind::new("config.openshift.io/v1", "APIServer", "apiservers");
const TLS12: &str = "VersionTLS12";
const TLS13: &str = "VersionTLS13";

/// The ciphers of the Intermediate profile other than those of TLS 1.3, in the profile's order.
const INTERMEDIATE: &str = "ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 ECDHE-ECDSA-AES256-GCM-SHA384 \
    ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-CHACHA20-POLY1305 ECDHE-RSA-CHACHA20-POLY1305";
/// The ciphers that the Old profile adds.
const OLD: &str = "ECDHE-ECDSA-AES128-SHA256 ECDHE-RSA-AES128-SHA256 ECDHE-ECDSA-AES128-SHA ECDHE-RSA-AES128-SHA \
    ECDHE-ECDSA-AES256-SHA ECDHE-RSA-AES256-SHA AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-SHA256 AES128-SHA AES256-SHA DES-CBC3-SHA";

#[derive(Debug)]
pub struct TlsSettings {
    pub min_version: &'static str,
    /// By their IANA names. If none is of TLS 1.3, the server offers all three of those.
    pub suites: Vec<String>,
    /// What the profile allows but the server does not support.
    lacking: Vec<String>,
}

/// While the cluster has no APIServer kind, the host repeats the run periodically in case it appears.
pub fn tls_settings(cx: &Context, is_ecdsa: bool) -> Result<TlsSettings> {
    let settings: Option<Value> =
        if cx.discover(API_SERVER)?.is_some() { cx.api(API_SERVER).get("cluster")? } else { None };
    let tls =
        TlsSettings::of(&settings.unwrap_or_default()["spec"]["tlsSecurityProfile"], is_ecdsa).map_err(|why| {
            Error::terminal(
                "InvalidTLSProfile",
                format_args!("correct the tlsSecurityProfile of APIServer cluster: {why}"),
            )
        })?;
    if !tls.lacking.is_empty() {
        let message = format!(
            "the lifecycle server starts at {}, and cannot offer these of the TLS profile: {}",
            tls.min_version,
            tls.lacking.join(", ")
        );
        cx.warning("TLSProfileNarrowed", &message);
    }
    Ok(tls)
}

impl TlsSettings {
    fn of(profile: &Value, is_ecdsa: bool) -> Result<Self, String> {
        let usual = || TLS13_SUITES.into_iter().chain(INTERMEDIATE.split(' '));
        let (min_version, ciphers): (_, Vec<_>) = match text(&profile["type"]) {
            "Modern" => (TLS13, Vec::new()),
            "Old" => ("VersionTLS10", usual().chain(OLD.split(' ')).collect()),
            "Custom" if profile["custom"].is_null() => {
                return Err("its type is Custom, but it has no custom block".into());
            }
            "Custom" => (
                text(&profile["custom"]["minTLSVersion"]),
                items(&profile["custom"]["ciphers"]).iter().map(text).collect(),
            ),
            _ => (TLS12, usual().collect()),
        };
        let newer = Vec::from_iter(ciphers.iter().filter(|it| TLS13_SUITES.contains(it)).map(|it| it.to_string()));
        let mut lacking = match min_version {
            TLS13 => return Ok(Self { min_version: TLS13, suites: newer, lacking: Vec::new() }),
            TLS12 | "" => Vec::new(),
            "VersionTLS10" | "VersionTLS11" => vec![min_version.to_owned()],
            other => return Err(format!("its minTLSVersion {other:?} is unknown")),
        };
        let is_offered = |name: &str| TLS12_SUITES.contains(&name) || TLS13_SUITES.contains(&name);
        lacking
            .extend(ciphers.iter().filter(|cipher| !is_offered(&iana_name(cipher))).map(|cipher| cipher.to_string()));
        let suites = Vec::from_iter(ciphers.into_iter().map(iana_name).filter(|name| is_offered(name)));
        // With no list at all, the server would offer every suite that it has.
        if !suites.iter().any(|name| TLS12_SUITES.contains(&name.as_str())) {
            lacking.push("TLS 1.2, for which no cipher is left".into());
            return Ok(Self { min_version: TLS13, suites: newer, lacking });
        }
        if is_ecdsa && !suites.iter().any(|name| name.contains("ECDSA")) {
            lacking.push("TLS 1.2, whose ciphers there all need an RSA certificate".into());
        }
        Ok(Self { min_version: TLS12, suites, lacking })
    }
}

/// Converts an OpenSSL name. It is exact only for supported suites, and maps no other cipher onto one of them.
fn iana_name(cipher: &str) -> String {
    let Some((signature, rest)) = cipher.strip_prefix("ECDHE-").and_then(|rest| rest.split_once('-')) else {
        return cipher.into();
    };
    let rest = rest.replace("AES", "AES_").replace("POLY1305", "POLY1305_SHA256").replace('-', "_");
    format!("TLS_ECDHE_{signature}_WITH_{rest}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_offered_is_named_and_nothing_takes_its_place() {
        let of = |profile: Value| TlsSettings::of(&profile, true).unwrap();
        let (usual, old) = (of(Value::Null), of(json!({"type": "Old"})));
        assert_eq!((usual.min_version, usual.suites.len(), usual.lacking.len()), (TLS12, 9, 0));
        assert_eq!((old.min_version, &old.suites, old.lacking.len()), (TLS12, &usual.suites, 13));

        let custom =
            |ciphers: &[&str]| of(json!({"type": "Custom", "custom": {"minTLSVersion": TLS12, "ciphers": ciphers}}));
        let mixed = custom(&["ECDHE-RSA-CHACHA20-POLY1305", "DHE-RSA-AES128-GCM-SHA256", TLS12_SUITES[0]]);
        assert_eq!(mixed.suites, [TLS12_SUITES[5], TLS12_SUITES[0]]);
        assert_eq!(mixed.lacking, ["DHE-RSA-AES128-GCM-SHA256"]);
        for none_left in [custom(&[]), custom(&["AES128-SHA", TLS13_SUITES[0]])] {
            assert!(none_left.min_version == TLS13 && !none_left.lacking.is_empty());
        }
        assert!(TlsSettings::of(&json!({"type": "Custom"}), true).is_err());
    }

    #[test]
    fn the_suites_of_tls_13_follow_the_profile_and_ciphers_that_the_certificate_cannot_serve_are_named() {
        let custom = |least: &str, ciphers: &[&str], is_ecdsa| {
            TlsSettings::of(
                &json!({"type": "Custom", "custom": {"minTLSVersion": least, "ciphers": ciphers}}),
                is_ecdsa,
            )
            .unwrap()
        };
        for least in [TLS12, TLS13] {
            assert_eq!(custom(least, &[TLS13_SUITES[1]], true).suites, [TLS13_SUITES[1]]);
        }
        let lacking = |is_ecdsa| custom(TLS12, &["ECDHE-RSA-AES128-GCM-SHA256"], is_ecdsa).lacking.len();
        assert_eq!([lacking(true), lacking(false)], [1, 0]);
    }
}
