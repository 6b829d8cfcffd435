//! The `lifecycle` guest and its server, each by itself. `node::lifecycle` runs them together.

mod guest;
mod server;
