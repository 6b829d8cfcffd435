//! gRPC's standard health check.

use std::time::Duration;

use olm_api::connection::Connection;
use trimtab_sdk::prelude::*;

const TIMEOUT: Duration = Duration::from_secs(5);
const SERVING: i32 = 1;

#[derive(prost::Message)]
struct Answer {
    #[prost(int32, tag = "1")]
    status: i32,
}

pub fn check(cx: &Context, address: &str) -> Result<()> {
    let answer: Answer = Connection::to(cx, address, TIMEOUT)?.call("grpc.health.v1.Health/Check", &())?;
    match answer.status {
        SERVING => Ok(()),
        _ => Err(Error::transient("NotServing", "the registry says that it is not serving; see its log")),
    }
}
