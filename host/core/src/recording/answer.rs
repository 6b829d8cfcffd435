//! Writes the reply to a call, or its error, under its own name alone.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{CallError, Reply};

#[derive(Deserialize)]
#[serde(untagged, expecting = "an answer is none of nothing, one, many, http, refused and halt")]
enum Either {
    Reply(Reply),
    Error(CallError),
}

pub fn serialize<S: Serializer>(answer: &Result<Reply, CallError>, serializer: S) -> Result<S::Ok, S::Error> {
    match answer {
        Ok(reply) => reply.serialize(serializer),
        Err(error) => error.serialize(serializer),
    }
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Result<Reply, CallError>, D::Error> {
    Ok(match Either::deserialize(deserializer)? {
        Either::Reply(reply) => Ok(reply),
        Either::Error(error) => Err(error),
    })
}
