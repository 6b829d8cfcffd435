//! Checks the names and namespaces that a user gives, before they go in a URL or an object.

use anyhow::{Result, ensure};

pub fn check_names(name: Option<&str>, namespace: &str) -> Result<()> {
    let rule = "lower-case letters, digits and dashes";
    if let Some(name) = name.filter(|name| name.len() > 253 || !name.split('.').all(is_dns_label)) {
        anyhow::bail!("{name:?} is not a valid name; a --name takes {rule}");
    }
    ensure!(is_dns_label(namespace), "{:?} is not a valid namespace; it takes {rule}", namespace);
    Ok(())
}

pub fn is_dns_label(text: &str) -> bool {
    let allowed = text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    allowed && (1..=63).contains(&text.len()) && !text.starts_with('-') && !text.ends_with('-')
}
