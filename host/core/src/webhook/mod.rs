//! The rules that hold wherever a guest's webhooks are called.

mod confined;
mod convert;
mod returned;

pub use self::{
    confined::{Confined, NoCluster},
    convert::Converter,
    returned::check_returned,
};
