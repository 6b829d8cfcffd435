//! Writes extra vars as YAML that reaches Ansible unchanged.
//!
//! No YAML library does this, since three readers come in turn. The kubelet expands `$(…)` and `$$`.
//! Ansible's YAML is 1.1, where `no` and `1:30` are not text. Jinja then evaluates what is not `!unsafe`.

use serde_json::{Map, Value};

/// A parser looks no further than 1,024 characters for the colon after a key.
const LONG_KEY: usize = 1000;

/// One line for each variable.
pub fn yaml(vars: &Map<String, Value>, are_templates: bool) -> String {
    vars.iter().map(|(name, value)| entry(name, value, are_templates, "\n") + "\n").collect()
}

fn entry(key: &str, value: &Value, are_templates: bool, separator: &str) -> String {
    let (key, value) = (flow(&key.into(), are_templates), flow(value, are_templates));
    if key.len() > LONG_KEY { format!("? {key}{separator}: {value}") } else { format!("{key}: {value}") }
}

fn flow(value: &Value, are_templates: bool) -> String {
    match value {
        Value::String(string) if !are_templates && ["{{", "{%", "{#"].iter().any(|it| string.contains(it)) => {
            format!("!unsafe {}", text(string))
        }
        Value::String(string) => text(string),
        Value::Number(number) => match number.to_string().split_once('e') {
            // YAML 1.1 wants a point and a sign.
            Some((digits, exponent)) => {
                let point = if digits.contains('.') { "" } else { ".0" };
                let sign = if exponent.starts_with(['+', '-']) { "" } else { "+" };
                format!("{digits}{point}e{sign}{exponent}")
            }
            None => number.to_string(),
        },
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|it| flow(it, are_templates))).join(", "))
        }
        Value::Object(fields) => {
            let entries = fields.iter().map(|(key, value)| entry(key, value, are_templates, " "));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
        Value::Null | Value::Bool(_) => value.to_string(),
    }
}

fn text(string: &str) -> String {
    let is_word = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&&*string.to_lowercase());
    let is_plain = string.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && string.chars().all(|c| c.is_ascii_alphanumeric() || " _-./@".contains(c))
        && !string.ends_with(' ');
    if is_plain && !is_word {
        return string.to_owned();
    }
    let escaped = string.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        _ if c.is_control() || "$\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c) => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.into(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn written(vars: &Value, are_templates: bool) -> String {
        yaml(vars.as_object().unwrap(), are_templates)
    }

    #[test]
    fn each_variable_is_one_line_of_its_own_type() {
        let vars = json!({"b": "two words", "a": 1, "c": {"on": [true, null, "1", 1e21]}, "d": {"{{ x }}": "{% y %}"}, "e": "$(HOME)"});
        let expected = [
            "a: 1",
            "b: two words",
            r#"c: {"on": [true, null, "1", 1.0e+21]}"#,
            r#"d: {!unsafe "{{ x }}": !unsafe "{% y %}"}"#,
            r#"e: "\u0024(HOME)""#,
        ];
        assert_eq!(written(&vars, false), expected.join("\n") + "\n");
        assert_eq!(written(&json!({"d": "{{ x }}"}), true), "d: \"{{ x }}\"\n");
    }

    #[test]
    fn any_text_is_read_back_as_it_was() {
        let long = "k".repeat(1100);
        let parts = [
            "a", "no", " ", ": ", "#", "\n", "\r", "\t", "\"", "\\", "$", "-", ",", "]", "\u{85}", "\u{feff}", "é😀",
            "\0", "1", &long,
        ];
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..3000 {
            let text: String = (0..random.usize(..5)).filter_map(|_| random.choice(parts)).collect();
            let vars = json!({&text: {&text: [text]}, "plain": text});
            let yaml = written(&vars, true);
            assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), vars, "{yaml}");
            assert!(!yaml.contains(['$', '\0']), "{yaml}");
        }
    }
}
