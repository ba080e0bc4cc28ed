//! Counts requests, calls, errors and bytes of body.

use crate::{Handler, Message, Part, Verdict};
use sure_control::instance::Counters;

#[derive(Default)]
pub struct Count(Counters);

impl Handler for Count {
    #[inline]
    fn on_receive(&mut self, message: &Message) -> Verdict {
        self.0.requests += u64::from(matches!(message.part, Part::Request { .. }));
        self.0.bytes_in += message.body.len() as u64;
        Ok(())
    }

    #[inline]
    fn on_send(&mut self, message: &Message) -> Verdict {
        self.0.calls += u64::from(matches!(message.part, Part::Request { .. }));
        self.0.errors += u64::from(matches!(message.part, Part::Response { status: 500.., .. }));
        self.0.bytes_out += message.body.len() as u64;
        Ok(())
    }

    fn report(&self, counters: &mut Counters) {
        *counters = Counters { denied: counters.denied, ..self.0 };
    }
}
