//! Messages between the orchestrator and a gateway: one a line, on the stream socket at descriptor 3.
//!
//! Descriptor 4 is the listening socket of ingress. A gateway exits when descriptor 3 closes.

use crate::{Peer, routes::Service};
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Join a domain's pool as `peer`, whom the keeper already knows. A connection to the pool's ivshmem
    /// server comes with the line's first byte, as `SCM_RIGHTS`.
    Attach { sequence: u64, domain: String, peer: Peer },
    Routes {
        sequence: u64,
        /// A service answers at `NAME.NAMESPACE.SUFFIX`.
        suffix: String,
        /// `NAME.NAMESPACE` of the service for hosts that name none, or empty.
        default_route: String,
        /// The services of every namespace.
        services: Vec<Service>,
    },
    /// Only asks for an answer.
    Ping { sequence: u64 },
    /// Stop accepting, finish the requests in flight, then exit.
    Drain {},
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Applied { sequence: u64 },
}
