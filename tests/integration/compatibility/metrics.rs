use std::collections::BTreeSet;

use super::*;

/// The type of each metric, and the names of each sample's labels.
fn surface(metrics: &str) -> BTreeSet<String> {
    let shape = |line: &str| {
        if line.starts_with('#') {
            return line.strip_prefix("# TYPE ").map(|typed| typed.replace(' ', " is a "));
        }
        let (name, labels) = line.split_once(['{', ' '])?;
        let labels = BTreeSet::from_iter(labels.split(',').filter_map(|label| Some(label.split_once("=\"")?.0)));
        Some(format!("{name}{{{}}}", Vec::from_iter(labels).join(",")))
    };
    metrics.lines().filter_map(shape).collect()
}

#[test]
fn every_released_metric_has_the_same_type_and_labels() {
    let world = World::new(&[LISTEN]);
    world.run_puppet(json!({}));
    world.play("parent", &[]);
    let (present, released) = (surface(&world.metrics()), released_text("metrics.txt"));
    assert_mentions(&released, &["trimtab_runs_total is a counter\n", "trimtab_runs_total{controller,outcome}\n"]);
    assert_eq!(Vec::from_iter(released.lines().filter(|line| !present.contains(*line))), [""; 0]);
}
