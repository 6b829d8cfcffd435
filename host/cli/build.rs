//! The SDKs and starters are embedded, and cargo would not notice a new file among them.

fn main() {
    println!("cargo::rerun-if-changed=../../guests/sdk");
    println!("cargo::rerun-if-changed=../../guests/starters");
}
