//! Gathers samples, and writes `dist/bench.json` and its chart.

use std::{collections::BTreeMap, fmt::Write};

use crate::support::*;

/// Each ratio, and the most that it should be.
const TARGETS: [(&str, f64); 15] = [
    ("converge_vs_idiomatic", 0.9),
    ("converge_vs_tuned", 1.1),
    ("cpu_vs_controller_runtime", 0.7),
    ("latency_p99_vs_tuned", 1.2),
    ("admission_p99_vs_peer", 1.2),
    ("call_vs_bare_wasmtime", 2.0),
    ("memory_vs_processes", 0.07),
    ("ring_vs_processes", 1.0),
    ("swap_vs_restart", 0.2),
    ("growth_10x", 1.2),
    ("unrelated_memory", 1.1),
    ("script_edit_seconds", 1.0),
    ("javascript_vs_rust", 3.0),
    ("python_vs_rust", 8.0),
    ("script_memory_vs_rust", 1.5),
];

#[derive(Default)]
pub struct Report {
    samples: BTreeMap<String, Vec<f64>>,
    ratios: BTreeMap<&'static str, f64>,
}

pub fn percentile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * share) as usize).min(sorted.len() - 1)]
}

impl Report {
    /// The name ends in its unit.
    pub fn add(&mut self, name: impl Into<String>, sample: f64) {
        let name = name.into();
        println!("  {name}: {sample:.3}");
        self.samples.entry(name).or_default().push(sample);
    }

    pub fn median(&self, name: &str) -> f64 {
        percentile(&self.samples[name], 0.5)
    }

    pub fn over(&self, ours: &str, theirs: &str) -> f64 {
        self.median(ours) / self.median(theirs)
    }

    /// Returns whether it meets its target.
    pub fn ratio(&mut self, name: &'static str, ratio: f64) -> bool {
        let target = TARGETS.iter().find(|it| it.0 == name).unwrap().1;
        println!("{name}: {ratio:.3} (at most {target})");
        self.ratios.insert(name, ratio);
        ratio <= target
    }

    /// What this run has not measured stays as it is in the file.
    pub fn save(&self) {
        let path = repository().join("dist/bench.json");
        let mut all: Value = std::fs::read(&path).map_or(json!({}), |bytes| serde_json::from_slice(&bytes).unwrap());
        for (name, samples) in &self.samples {
            let [min, median, max] = [0.0, 0.5, 1.0].map(|share| percentile(samples, share));
            all["figures"][name] = json!({"median": median, "min": min, "max": max, "repeats": samples.len()});
        }
        self.ratios.iter().for_each(|(name, ratio)| all["ratios"][name] = json!(ratio));
        all["targets"] = TARGETS.into_iter().collect();
        std::fs::write(&path, format!("{all:#}\n")).unwrap();
        std::fs::write(path.with_extension("svg"), chart(&all["ratios"])).unwrap();
    }
}

/// A bar for each ratio, as a multiple of its target.
fn chart(ratios: &Value) -> String {
    const START: f64 = 200.0;
    const TARGET: f64 = 160.0;
    let height = 24 * TARGETS.len() + 36;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 820 {height}\" font-family=\"sans-serif\" font-size=\"13\">\n\
        <rect width=\"820\" height=\"{height}\" fill=\"white\"/>\n"
    );
    for ((name, target), y) in TARGETS.into_iter().zip((28..).step_by(24)) {
        let ratio = ratios[name].as_f64();
        let (width, colour) = ratio.map_or((0.0, ""), |it| {
            ((it / target).min(3.0) * TARGET, if it <= target { "#2f7d4f" } else { "#c2571a" })
        });
        let label = ratio.map_or("not measured".into(), |it| format!("{it:.3}, target {target}"));
        let (baseline, end) = (y + 13, START + width.max(TARGET) + 6.0);
        writeln!(
            svg,
            "<text x=\"8\" y=\"{baseline}\">{name}</text><text x=\"{end:.0}\" y=\"{baseline}\">{label}</text>"
        )
        .unwrap();
        writeln!(svg, "<rect x=\"{START}\" y=\"{y}\" width=\"{width:.0}\" height=\"17\" fill=\"{colour}\"/>").unwrap();
    }
    let x = START + TARGET;
    svg + &format!(
        "<path d=\"M{x} 22V{height}\" stroke=\"black\"/><text x=\"{x}\" y=\"16\" text-anchor=\"middle\">target</text>\n</svg>\n"
    )
}
