//! The routing table. It is always replaced as a whole.

use crate::Peer;
use alloc::{string::String, vec::Vec};
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Service {
    pub name: String,
    pub namespace: String,
    /// Hidden from ingress.
    pub cluster_local: bool,
    /// Who may call it: `NAME.NAMESPACE` or `*.NAMESPACE`. The default is already filled in.
    pub allow_from: Vec<String>,
    pub revisions: Vec<Revision>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Revision {
    pub name: String,
    /// Its share of the service's calls. The shares add up to 100.
    pub percent: u32,
    /// The longest that a call may last.
    pub timeout_ms: u64,
    /// Its instances end before they are ready, so a call that finds none fails instead of waiting.
    pub failing: bool,
    /// Those that take new calls.
    pub instances: Vec<Peer>,
}
