//! Decides where a guest's HTTP requests may go. Nothing here resolves a name or connects.
//!
//! Whatever is not granted is denied. An exact name may resolve to a private address, and a wildcard only to a public
//! one, unless the address is granted too. A loopback, link-local or metadata address needs a grant of a network that
//! holds nothing else. The caller must check a name before it resolves it, and connect only to addresses that it has
//! checked.

use std::{
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
};

use ipnet::IpNet;

/// One entry of `spec.egress`, or of a Namespace's annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    hosts: Hosts,
    /// `None` is every port.
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Named(String),
    /// The names with this suffix: `.example.org`, or nothing for all.
    Suffix(String),
    Network(IpNet),
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            if let Ok(network) = text.parse() {
                return Some(Self { hosts: Hosts::Network(network), port: None });
            }
            let (hosts, port) = text.rsplit_once(':')?;
            let port = if port == "*" { None } else { Some(port.parse().ok().filter(|port| *port != 0)?) };
            Some(Self { hosts: Hosts::parse(hosts)?, port })
        };
        parse().ok_or_else(|| {
            let text = crate::text::printable(text, 300);
            format!("{text:?} is not a destination; write HOST:PORT, *.DOMAIN:PORT, CIDR or CIDR:PORT")
        })
    }
}

impl Grant {
    /// Whether the grant may lead to an address that is not public.
    pub fn may_be_private(&self) -> bool {
        match &self.hosts {
            // Whoever owns the name can point it elsewhere at any time.
            Hosts::Named(_) => true,
            Hosts::Suffix(_) => false,
            // A wider network could hold a private range between two public ends.
            Hosts::Network(network) => {
                network.max_prefix_len() - network.prefix_len() > 8
                    || [network.network(), network.broadcast()].into_iter().any(|end| class(end) != Class::Public)
            }
        }
    }
}

impl Hosts {
    fn parse(text: &str) -> Option<Self> {
        let literal = match text.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']')?,
            // In `fd00::1:443` nobody can tell where the port starts.
            None if text.contains(':') => return None,
            None => text,
        };
        if let Some(network) = literal.parse().ok().or_else(|| literal.parse::<IpAddr>().ok().map(IpNet::from)) {
            return Some(Self::Network(network));
        }
        let name = text.to_ascii_lowercase();
        match name.strip_prefix('*') {
            Some(suffix) if suffix.is_empty() || suffix.strip_prefix('.').is_some_and(is_name) => {
                Some(Self::Suffix(suffix.to_owned()))
            }
            _ => is_name(&name).then_some(Self::Named(name)),
        }
    }

    /// The least public class of address that `name` may resolve to, or `None` if the name does not match.
    fn widest_class(&self, name: &str) -> Option<Class> {
        match self {
            Self::Named(own) => (own == name).then_some(Class::Private),
            // Whoever owns a name under a wildcard chooses its address, even a Service's.
            Self::Suffix(suffix) => name.ends_with(suffix).then_some(Class::Public),
            Self::Network(_) => None,
        }
    }

    fn include(&self, address: IpAddr) -> bool {
        match self {
            // `0.0.0.0/0` must not open the metadata service.
            Self::Network(network) => {
                let is_all_local =
                    network.prefix_len() >= 8 && is_local(network.network()) && is_local(network.broadcast());
                network.contains(&address) && (is_all_local || !is_local(address))
            }
            Self::Suffix(suffix) => suffix.is_empty() && class(address) == Class::Public,
            Self::Named(_) => false,
        }
    }
}

/// A last label that starts with a digit would be read as an address by the resolver.
fn is_name(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let has_word_last = text.rsplit('.').next().is_some_and(|last| !last.starts_with(|c: char| c.is_ascii_digit()));
    text.len() <= 253 && text.split('.').all(is_label) && has_word_last
}

/// All that one Reconciler has been granted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants(Vec<Grant>);

impl Grants {
    /// One malformed entry fails the whole list, since it may have been meant to narrow what is granted.
    pub fn parse<'a>(entries: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        entries.into_iter().filter(|entry| !entry.is_empty()).map(str::parse).collect::<Result<_, _>>().map(Self)
    }

    fn on_port(&self, port: u16) -> impl Iterator<Item = &Hosts> {
        self.0.iter().filter(move |grant| grant.port.is_none_or(|own| own == port)).map(|grant| &grant.hosts)
    }

    fn widest_class(&self, name: &str, port: u16) -> Option<Class> {
        let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        self.on_port(port).filter(|_| is_name(&name)).filter_map(|hosts| hosts.widest_class(&name)).max()
    }

    /// Whether `name` may be looked up. A lookup alone can carry data out.
    pub fn allow_name(&self, name: &str, port: u16) -> bool {
        self.widest_class(name, port).is_some()
    }

    /// Whether `address` may be connected to, when a URL has it or when `name` has resolved to it.
    pub fn allow_address(&self, name: Option<&str>, address: IpAddr, port: u16) -> bool {
        let is_included = self.on_port(port).any(|hosts| hosts.include(address));
        match name {
            Some(name) => self.widest_class(name, port).is_some_and(|widest| is_included || class(address) <= widest),
            None => is_included,
        }
    }
}

/// Classes of address, from the most public to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Public,
    Private,
    Local,
}

/// Whether `address` is this machine, or is link-local as the clouds' metadata services are.
pub fn is_local(address: IpAddr) -> bool {
    class(address) == Class::Local
}

fn class(address: IpAddr) -> Class {
    match address {
        IpAddr::V4(v4) => match v4.octets() {
            // The last two are the metadata services of Alibaba and Azure.
            [0 | 127, ..] | [169, 254, ..] | [100, 100, 100, 200] | [168, 63, 129, 16] => Class::Local,
            [100, 64..128, ..] | [192, 0, 0, _] | [198, 18..20, ..] | [224..=255, ..] => Class::Private,
            _ if v4.is_private() => Class::Private,
            _ => Class::Public,
        },
        IpAddr::V6(v6) => match v6.segments() {
            // Mapped, compatible and NAT64 addresses carry an IPv4 one. `::` and `::1` fall here too.
            [0, 0, 0, 0, 0, 0 | 0xffff, ..] | [0x64, 0xff9b, ..] => class(Ipv4Addr::from(v6.to_bits() as u32).into()),
            // The metadata and credential services of AWS and Google.
            [0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23 | 0x254] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254] => Class::Local,
            _ if v6.is_unicast_link_local() => Class::Local,
            [0x2000..0x4000, ..] => Class::Public,
            _ => Class::Private,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(grants: &str, name: Option<&str>, address: &str, port: u16) -> bool {
        Grants::parse(grants.split(' ')).unwrap().allow_address(name, address.parse().unwrap(), port)
    }

    #[test]
    fn a_name_is_matched_by_whole_labels_and_its_port() {
        let grants = Grants::parse(["API.example:443", "*.team.example:*"]).unwrap();
        assert!(grants.allow_name("api.Example.", 443) && grants.allow_name("a.b.team.example", 1));
        for (name, port) in [("api.example", 80), ("xapi.example", 443), ("team.example", 1), ("myteam.example", 1)] {
            assert!(!grants.allow_name(name, port), "{name}:{port}");
        }
        let all = Grants::parse(["*:*"]).unwrap();
        assert!(["2130706433", "0x7f.1", "a..b", ""].iter().all(|name| !all.allow_name(name, 80)));
    }

    #[test]
    fn a_name_leads_only_to_the_addresses_that_its_grant_is_trusted_with() {
        let reached = |grants, name| {
            ["203.0.113.9", "10.0.0.1", "127.0.0.1"].map(|address| allows(grants, Some(name), address, 80))
        };
        assert_eq!(reached("*.example:80", "a.example"), [true, false, false]);
        assert_eq!(reached("a.example:80", "a.example"), [true, true, false]);
        assert_eq!(reached("*.team.svc:80", "a.team.svc"), [true, false, false]);
        assert_eq!(reached("*:80 10.0.0.0/8:80 127.0.0.1:81", "a.example"), [true, true, false]);
        assert_eq!(reached("localhost:80 127.0.0.0/8", "localhost"), [true, true, true]);
        assert_eq!(reached("0.0.0.0/0", "a.example"), [false; 3]);
    }

    #[test]
    fn no_wide_grant_reaches_this_machine_or_a_metadata_service() {
        let local = "127.0.0.1 0.0.0.0 169.254.169.254 100.100.100.200 ::1 :: fe80::1 ::ffff:169.254.169.254 \
            64:ff9b::a9fe:a9fe fd00:ec2::254 fd00:ec2::23 fd20:ce::254";
        for address in local.split(' ') {
            let wide = "*:* a.example:* 0.0.0.0/0 0.0.0.0/1 128.0.0.0/1 100.64.0.0/10 ::/0 [fc00::/7]:80 ::ffff:0:0/96";
            assert!(!allows(wide, None, address, 80) && !allows(wide, Some("a.example"), address, 80), "{address}");
        }
        assert!(allows("169.254.169.254:80", None, "169.254.169.254", 80) && allows("[::1]:80", None, "::1", 80));
    }

    #[test]
    fn only_a_wildcard_or_a_few_public_addresses_cannot_lead_to_a_private_one() {
        let has_private = |text: &str| text.parse::<Grant>().unwrap().may_be_private();
        assert!(
            "127.0.0.1:80 [::1]:* 10.1.2.3:80 169.254.169.254:80 8.0.0.0/5 ::/0 a.example:443"
                .split(' ')
                .all(has_private)
        );
        assert!(!"203.0.113.9:80 203.0.113.0/24 *:443 *.example:443".split(' ').any(has_private));
    }

    #[test]
    fn what_is_not_a_destination_is_refused() {
        for text in ["a.example", "a:0", "a:65536", "https://a:443", "a*.example:1", "fd00::1:443", "10.0.0.0/33", ":1"]
        {
            assert!(text.parse::<Grant>().unwrap_err().contains("write HOST:PORT"), "{text}");
        }
    }
}
