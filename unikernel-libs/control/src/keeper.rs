//! Messages between the orchestrator and a keeper: one a line, on the stream socket at descriptor 3.
//!
//! Descriptor 4 is a connection to the pool's ivshmem server. A keeper exits when descriptor 3 closes. It
//! has no state of its own, so its replacement only needs [`Command::Peers`] again.

use crate::Peer;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Every live peer. One is added before its process may use the pool, and left out only after its
    /// process is reaped. Its slot is free once that is [applied](Notice::Applied).
    Peers { sequence: u64, peers: Vec<Peer> },
    /// Answered by [`Notice::Usage`].
    Usage { sequence: u64 },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Applied { sequence: u64 },
    Usage { sequence: u64, buffers: usize, free: usize, links: usize },
}
