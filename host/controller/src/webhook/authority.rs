//! The certificate authorities that the API server trusts the host by, and when each takes over. Times are in seconds
//! since 1970.
//!
//! A new one is made when the newest is halfway through its life. It is trusted from then on, and signs only from halfway
//! to the end of the one before, by when every configuration has it.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};

/// How far the API server's clock may be from the host's.
const SKEW: u64 = 3600;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Authority {
    /// Both are PEM.
    pub certificate: String,
    pub key: String,
    pub created: u64,
    /// When the host stops using it.
    pub expires: u64,
}

impl Authority {
    fn new(created: u64, lifetime: Duration) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        let new = Self {
            certificate: String::new(),
            key: key.serialize_pem(),
            created,
            expires: created + lifetime.as_secs(),
        };
        Ok(Self { certificate: new.parameters().self_signed(&key)?.pem(), ..new })
    }

    fn parameters(&self) -> CertificateParams {
        let mut parameters = self.valid_as_long(CertificateParams::default());
        parameters.distinguished_name.push(DnType::CommonName, format!("trimtab-webhooks@{}", self.created));
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        parameters
    }

    fn valid_as_long(&self, mut parameters: CertificateParams) -> CertificateParams {
        let at = |seconds| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds);
        (parameters.not_before, parameters.not_after) =
            (at(self.created.saturating_sub(SKEW)), at(self.expires + SKEW));
        parameters
    }

    /// A server's certificate, with a key that is never stored.
    pub fn issue(&self, host: &str) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>), rcgen::Error> {
        let (mut parameters, key) =
            (self.valid_as_long(CertificateParams::new([host.to_owned()])?), KeyPair::generate()?);
        parameters.distinguished_name.push(DnType::CommonName, "trimtab");
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = parameters.signed_by(&key, &Issuer::new(self.parameters(), KeyPair::from_pem(&self.key)?))?;
        Ok((certificate.into(), PrivateKeyDer::Pkcs8(key.serialize_der().into())))
    }
}

/// `all`, oldest first, without those that have expired and with a new one if that is due.
pub(super) fn renewed(all: &[Authority], now: u64, lifetime: Duration) -> Result<Vec<Authority>, rcgen::Error> {
    let mut all = Vec::from_iter(all.iter().filter(|it| it.expires > now).cloned());
    if all.last().is_none_or(|newest| now >= renewal(newest)) {
        all.push(Authority::new(now, lifetime)?);
    }
    Ok(all)
}

/// `all` with a new one that replaces the others within `time`.
pub(super) fn replaced(
    all: &[Authority],
    now: u64,
    time: Duration,
    lifetime: Duration,
) -> Result<Vec<Authority>, rcgen::Error> {
    let ending = all.iter().map(|it| Authority { expires: it.expires.min(now + time.as_secs()), ..it.clone() });
    Ok(ending.filter(|it| it.expires > now).chain([Authority::new(now, lifetime)?]).collect())
}

fn renewal(authority: &Authority) -> u64 {
    authority.created.midpoint(authority.expires)
}

fn takeover(pair: &[Authority]) -> u64 {
    pair[1].created.midpoint(pair[0].expires)
}

pub(super) fn signer(all: &[Authority], now: u64) -> Option<&Authority> {
    all.windows(2).find(|pair| now < takeover(pair)).map(|pair| &pair[0]).or(all.last())
}

/// When there is next something to renew, or another signer.
pub(super) fn next_change(all: &[Authority], now: u64) -> Option<u64> {
    let times = all.iter().map(|it| it.expires).chain(all.windows(2).map(takeover)).chain(all.last().map(renewal));
    times.filter(|at| *at > now).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIFETIME: Duration = Duration::from_secs(100);

    /// When each authority that is trusted was made, and when the signer was.
    fn at(all: &[Authority], now: u64) -> (Vec<u64>, u64) {
        (all.iter().map(|it| it.created).collect(), signer(all, now).unwrap().created)
    }

    #[test]
    fn an_authority_is_trusted_for_a_quarter_of_its_life_before_it_signs_and_after() {
        let (mut all, mut now, mut seen) = (Vec::new(), 0, Vec::new());
        while now <= 125 {
            all = renewed(&all, now, LIFETIME).unwrap();
            seen.push((now, at(&all, now)));
            now = next_change(&all, now).unwrap();
        }
        let expected = [
            (0, (vec![0], 0)),
            (50, (vec![0, 50], 0)),
            (75, (vec![0, 50], 50)),
            (100, (vec![50, 100], 50)),
            (125, (vec![50, 100], 100)),
        ];
        assert_eq!(seen, expected);
    }

    #[test]
    fn one_that_is_made_late_or_on_demand_still_waits_before_it_signs() {
        let first = renewed(&[], 0, LIFETIME).unwrap();
        let late = renewed(&first, 90, LIFETIME).unwrap();
        assert_eq!([at(&late, 94).1, at(&late, 95).1], [0, 90]);
        let forced = replaced(&first, 10, Duration::from_secs(20), LIFETIME).unwrap();
        assert_eq!([at(&forced, 19).1, at(&forced, 20).1], [0, 10]);
        assert_eq!(at(&renewed(&forced, 30, LIFETIME).unwrap(), 30), (vec![10], 10));
    }
}
