//! Writes a label selector as the text that a list takes.

use olm_api::group::{Expression, Selector};

pub fn to_text(selector: &Selector) -> Result<String, String> {
    let labels = selector.match_labels.iter().map(|(key, value)| Expression {
        key: key.clone(),
        operator: "In".into(),
        values: vec![value.clone()],
    });
    let terms = labels.chain(selector.match_expressions.iter().cloned()).map(|it| term(&it));
    Ok(terms.collect::<Result<Vec<_>, _>>()?.join(","))
}

fn term(Expression { key, operator, values }: &Expression) -> Result<String, String> {
    // Any other character could change what the selector means.
    let is_valid = |text: &&String| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if let Some(odd) = values.iter().chain([key]).find(|text| !is_valid(text)).or(key.is_empty().then_some(key)) {
        return Err(format!("the selector has {odd:?}, which no label can; correct it"));
    }
    match (operator.as_str(), values.as_slice()) {
        ("In", [value]) => Ok(format!("{key}={value}")),
        ("In" | "NotIn", [_, ..]) => Ok(format!("{key} {} ({})", operator.to_lowercase(), values.join(","))),
        ("Exists", []) => Ok(key.clone()),
        ("DoesNotExist", []) => Ok(format!("!{key}")),
        _ => Err(format!(
            "the selector's entry for {key} needs In or NotIn with values, or Exists or DoesNotExist without"
        )),
    }
}
