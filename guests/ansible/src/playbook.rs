//! Refuses a playbook that could only fail in the pod.

use serde::Deserialize;
use trimtab_sdk::Result;

use crate::invalid;

/// `contents` and `name` may each be empty.
pub fn check(name: &str, contents: &str) -> Result<()> {
    if !contents.is_empty() {
        return check_contents(contents)
            .map_err(|why| invalid(format_args!("error checking sanity of an inline playbook: {why}")));
    }
    if !name.is_empty() && (name.trim().is_empty() || name.ends_with('/') || name.contains('\0')) {
        let remedy = "give the path of a file, or namespace.collection.playbook";
        return Err(invalid(format_args!("error checking sanity of playbook name/path: {remedy}")));
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(expecting = "a play, which is a mapping")]
struct Play {}

/// This parser is a port of the one that Ansible uses. Stricter ones refuse playbooks that work.
fn check_contents(contents: &str) -> Result<(), String> {
    let plays = serde_norway::from_str::<Vec<Play>>(contents.trim_start_matches('\u{feff}'));
    plays.map(drop).map_err(|error| format!("make it a YAML list of plays: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_ansible_reads_is_accepted() {
        let plays = [
            "---\r\n- hosts: all\r\n",
            "\u{feff}- hosts: all",
            "- &play {hosts: all, hosts: again}\n- *play",
            "- vars:\n    secret: !vault |\n      x\n    list: [\n  a\n]",
        ];
        for play in plays {
            check("", play).unwrap();
        }
        for name in ["", "site.yaml", "osp.edpm.ping"] {
            check(name, "").unwrap();
        }
    }

    #[test]
    fn what_is_no_list_of_plays_is_refused_with_its_line() {
        for (play, line) in
            [("- hosts: all\n\ttasks: []", "line 2"), ("\nhosts: all", "line 2"), ("- {}\n- text", "line 2")]
        {
            let error = check("", play).unwrap_err();
            assert!(error.message().contains(line), "{error}");
        }
        for name in ["/", " ", "plays/"] {
            assert!(check(name, "").is_err());
        }
    }

    #[test]
    fn no_text_makes_the_parser_panic() {
        let parts = [
            "-", " ", "\n", "\t", ":", "a", "[", "]", "{", "}", ",", "!", "&", "*", "|", ">", "\"", "'", "\\", "%",
            "?", "#", "é", "\0", "\r", "---", "9",
        ];
        let mut random = fastrand::Rng::with_seed(5);
        let texts =
            (0..100_000).map(|_| String::from_iter((0..random.usize(..12)).filter_map(|_| random.choice(parts))));
        let accepted = texts.filter(|text| check("", text).is_ok()).count();
        assert!((1..50_000).contains(&accepted));
    }
}
