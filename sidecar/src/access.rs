//! The allow list: which functions may call this one.

use crate::{Handler, Message, Part, Verdict};
use sure_abi::Reason;
use sure_control::instance::{Counters, Policy};
use sure_routing::AllowList;

#[derive(Default)]
pub struct Access {
    allowed: AllowList,
    denied: u64,
}

impl Handler for Access {
    fn configure(&mut self, policy: &Policy) {
        self.allowed = AllowList::new(&policy.allow_from);
    }

    #[inline]
    fn on_receive(&mut self, message: &Message) -> Verdict {
        match message.part {
            // Ingress has no name. The gateway keeps it from services that are cluster-local.
            Part::Request { caller, .. } if !caller.is_empty() && !self.allowed.admits(caller) => {
                self.denied += 1;
                Err(Reason::Denied)
            }
            _ => Ok(()),
        }
    }

    fn report(&self, counters: &mut Counters) {
        counters.denied = self.denied;
    }
}
