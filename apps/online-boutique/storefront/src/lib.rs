//! The shop's front end: an HTTP request in, a page out, and calls to the back ends in between.
//!
//! Nothing here touches a socket. A server fills in a [`Request`] and sends the [`Response`].

mod actions;
mod assets;
mod cookies;
mod forms;
mod http;
mod pages;
mod price;
mod problem;
mod recommendations;
mod routes;
mod views;

use std::cell::RefCell;

use boutique_messages::Transport;
use fastrand::Rng;
use uuid::Uuid;

pub use crate::http::{Body, MAX_BODY_BYTES, Request, Response};

pub struct Storefront<T> {
    services: T,
    /// Picks the ad to show.
    rng: RefCell<Rng>,
}

impl<T: Transport> Storefront<T> {
    pub fn new(services: T) -> Self {
        Self { services, rng: RefCell::new(Rng::with_seed(Uuid::new_v4().as_u64_pair().0)) }
    }
}
