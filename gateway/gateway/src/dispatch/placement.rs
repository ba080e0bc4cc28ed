//! Finding a call its instance: at once, after a wait, or after another has turned it down.

use super::{Call, CallId, Delivery, Dispatcher, Failure, Place, Reply};
use crate::{Routes, limits};
use slotmap::Key;
use std::collections::BTreeMap;
use sure_channel::Reason;

/// The calls that wait.
#[derive(Default)]
pub struct Queue {
    by_ticket: BTreeMap<u64, CallId>,
    tickets: u64,
    /// How many wait for each service, by its index.
    lengths: Vec<usize>,
    /// No call is due earlier.
    next_due: u64,
    /// There may be new instances, so every call is due.
    all_due: bool,
}

impl Queue {
    fn join(&mut self, id: CallId, call: &mut Call, due: u64) -> Result<(), Failure> {
        let length = &mut self.lengths[call.service.ok_or(Failure::NoService)?.index()];
        if *length >= limits::WAITING_PER_SERVICE {
            return Err(Failure::QueueFull);
        }
        *length += 1;
        self.tickets += 1;
        self.by_ticket.insert(self.tickets, id);
        let due = due.min(call.deadline);
        self.next_due = self.next_due.min(due);
        call.place = Place::Queued { ticket: self.tickets, due };
        Ok(())
    }

    pub(super) fn leave(&mut self, call: &mut Call) {
        let Place::Queued { ticket, .. } = call.place else { return };
        call.place = Place::Nowhere;
        self.by_ticket.remove(&ticket);
        if let Some(service) = call.service {
            self.lengths[service.index()] -= 1;
        }
    }
}

impl Dispatcher {
    pub fn set_routes(&mut self, routes: Routes) {
        self.queue.lengths = vec![0; routes.len()];
        for call in self.calls.values_mut() {
            call.service = call.service.and_then(|old| routes.counterpart(self.routes.service(old)));
            if let (Some(service), Place::Queued { .. }) = (call.service, call.place) {
                self.queue.lengths[service.index()] += 1;
            }
        }
        self.routes = routes;
        self.review_soon();
    }

    /// Gives every waiting call another look in the next [`Self::review`].
    pub fn review_soon(&mut self) {
        (self.queue.all_due, self.queue.next_due) = (true, 0);
    }

    pub fn next_review(&self) -> u64 {
        self.queue.next_due
    }

    /// Places or fails the waiting calls that are due, in the order in which they came.
    pub fn review(&mut self, now: u64) -> Vec<Delivery<'static>> {
        let mut deliveries = Vec::new();
        if now < self.queue.next_due {
            return deliveries;
        }
        let all_due = std::mem::take(&mut self.queue.all_due);
        self.queue.next_due = u64::MAX;
        for id in self.queue.by_ticket.values().copied().collect::<Vec<_>>() {
            let call = &mut self.calls[id];
            match call.place {
                Place::Queued { due, .. } if due > now && !all_due => {
                    self.queue.next_due = self.queue.next_due.min(due);
                }
                _ => {
                    self.queue.leave(call);
                    let origin = call.origin;
                    let reply = self.place(id, now).map_or_else(Reply::Failed, |()| Reply::Room);
                    deliveries.push(Delivery { origin, call: id, reply });
                }
            }
        }
        self.queue.next_due = self.queue.next_due.max(now + limits::REVIEW_STEP);
        deliveries
    }

    /// Sends a call to an instance, or queues it. After a failure the call is gone.
    pub(super) fn place(&mut self, id: CallId, now: u64) -> Result<(), Failure> {
        self.try_place(id, now).inspect_err(|_| drop(self.calls.remove(id)))
    }

    /// Tries again if that is safe. After a failure the call is gone.
    pub(super) fn after_reset(&mut self, id: CallId, reason: Reason, now: u64) -> Result<(), Failure> {
        let call = &mut self.calls[id];
        call.place = Place::Nowhere;
        let outcome = match reason {
            // The origin would take that as leave to repeat a call that has had its effect.
            Reason::NotStarted if call.started => Err(Failure::Reset(Reason::Failed)),
            Reason::NotStarted => self.retry(id, now),
            _ => Err(Failure::Reset(reason)),
        };
        outcome.inspect_err(|_| drop(self.calls.remove(id)))
    }

    fn retry(&mut self, id: CallId, now: u64) -> Result<(), Failure> {
        let call = &mut self.calls[id];
        if call.tries >= limits::TRIES || !call.request.rewind() {
            return Err(Failure::Reset(Reason::NotStarted));
        }
        match call.tries.checked_sub(2) {
            None => self.try_place(id, now),
            Some(doublings) => self.queue.join(id, call, now + (limits::RETRY_PAUSE << doublings)),
        }
    }

    fn try_place(&mut self, id: CallId, now: u64) -> Result<(), Failure> {
        let call = &mut self.calls[id];
        let service = call.service.ok_or(Failure::NoService)?;
        // Checked here, since the routes may change while a call waits.
        if !self.routes.admits(service, &call.caller) {
            return Err(if call.caller.is_empty() {
                Failure::NoService
            } else {
                Failure::Reset(Reason::Denied)
            });
        }
        let domain = self.domains.find(&self.routes.service(service).namespace);
        let pool = domain.map(|domain| self.domains[domain].endpoint.pool());
        let choice = self.routes.choose(service, |peer| pool.is_some_and(|pool| pool.is_live(peer)));
        if choice.instance.is_none() && choice.failing {
            return Err(Failure::Failing);
        }
        call.deadline = call.deadline.min(call.opened.saturating_add(choice.timeout));
        if call.deadline <= now {
            return Err(Failure::Reset(Reason::Deadline));
        }
        let (Some(domain), Some(to)) = (domain, choice.instance) else {
            return self.queue.join(id, call, u64::MAX);
        };

        call.tries += 1;
        let endpoint = &mut self.domains[domain].endpoint;
        let Call { caller, head, deadline, request, .. } = call;
        let opening = sure_channel::Call { to, caller, head, deadline: *deadline, tag: id.data().as_ffi() };
        let (piece, end) = request.next_piece();
        let Ok(stream) = endpoint.call(&opening, piece, end) else { return self.retry(id, now) };
        request.flush(endpoint, stream);
        call.place = Place::Sent { domain, stream };
        Ok(())
    }
}
