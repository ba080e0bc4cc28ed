//! The function: each time that one of its threads runs, it crosses the gate, makes a system call or faults.

use super::events::Known;
use super::records::record;
use super::system_calls::{self, HANDLER, odd_word};
use crate::Reached;
use crate::memory::{CheckedMemory, PINNED};
use crate::script::Script;
use std::collections::BTreeMap;
use sure_abi::record::{Header, Kind};
use sure_abi::{Batch, MIN_EVENTS, Misuse};
use sure_platform::{Context, Fault, Memory, Protection, Trap};
use sure_pool::PrivateMemory;

// Only one thread runs between a submission or a collection and its use, so all can share these arrays.
const SUBMISSION: u64 = PINNED.start + (1 << 28);
const EVENTS: u64 = PINNED.start + (1 << 29);
/// In `events_len` until the runtime sets it.
const UNSET: u64 = u64::MAX;
/// So many collections in a row must be empty before nothing is taken to be on its way.
const QUIET_ROUNDS: u32 = 4;

#[derive(Default)]
pub struct Function {
    /// It called `wake`, and no exchange has returned since.
    pub is_woken: bool,
    known: Known,
    /// The exchanges in progress: each batch's address, and the end of its wait.
    waits: BTreeMap<u64, u64>,
    quiet_rounds: u32,
    has_started: bool,
}

impl Function {
    pub fn earliest_wait(&self) -> Option<u64> {
        self.waits.values().min().copied()
    }

    /// Takes the outcome of the thread's last exchange. Its GS base names the batch, since no signal changes that.
    pub fn resume(
        &mut self,
        context: &mut Context,
        memory: &mut CheckedMemory,
        pool: &PrivateMemory,
        reached: &mut Reached,
    ) {
        let batch = std::mem::take(&mut context.gs_base);
        let has_returned = std::mem::take(&mut context.in_call) != 0;
        if self.waits.remove(&batch).is_some() {
            let [.., capacity, _, len] = memory.read_words::<6>(batch).unwrap();
            if has_returned && context.rax != 0 {
                let misuse = Misuse::from_number(context.rax).expect("an exchange returns 0 or a misuse");
                reached.insert(format!("misuse {misuse:?}"));
            } else if has_returned {
                assert_eq!(len == UNSET, capacity == 0);
            }
            if len != UNSET {
                assert!(len <= capacity);
                let events = memory.bytes(EVENTS, len as usize).unwrap().to_vec();
                self.known.learn(&events, memory, pool, reached);
                self.quiet_rounds = if len == 0 { self.quiet_rounds + 1 } else { 0 };
            }
            // A collection that fails uses up a wake too.
            self.is_woken = false;
        }
        if std::mem::take(&mut context.rip) == HANDLER {
            reached.insert("enters a handler".into());
        }
        if !self.waits.is_empty() {
            reached.insert("runs beside a waiting thread".into());
        }
    }

    pub fn act(
        &mut self,
        script: &mut Script,
        context: &mut Context,
        memory: &mut CheckedMemory,
        now: u64,
    ) -> Trap {
        if !std::mem::replace(&mut self.has_started, true) && !script.one_in(8) {
            return self.exchange(context, memory, &Header::new(Kind::Listen, 0).to_bytes(), 0, |_| {});
        }
        self.quiet_rounds = 0;
        match script.below(64) {
            0..36 => {
                let records = Vec::from_iter((0..script.below(4)).map(|_| record(script, &mut self.known)));
                let until = script.pick(&[0, 0, 0, now + 50_000, now + 50_000, u64::MAX]);
                self.exchange(context, memory, &records.concat(), until, |batch| spoil(script, batch))
            }
            36 => {
                (context.rdi, context.in_call) = (system_calls::bad_address(script), 1);
                Trap::Exchange
            }
            37..39 => {
                (self.is_woken, context.in_call) = (true, 1);
                Trap::Wake
            }
            39 if script.one_in(4) => Trap::Fault(fault(script)),
            _ => system_calls::make(script, context, memory),
        }
    }

    /// Releases every buffer and collects every event. `None` once there is no more of either.
    pub fn give_all_back(&mut self, context: &mut Context, memory: &mut CheckedMemory) -> Option<Trap> {
        let release =
            |lent: Header| Header { buffer: lent.buffer, ..Header::new(Kind::Release, 0) }.to_bytes();
        let record = self.known.buffers.pop().map(release);
        if record.is_some() {
            self.quiet_rounds = 0;
        }
        let records = record.as_ref().map_or(&[][..], |record| record);
        (self.quiet_rounds < QUIET_ROUNDS).then(|| self.exchange(context, memory, records, 0, |_| {}))
    }

    fn exchange(
        &mut self,
        context: &mut Context,
        memory: &mut CheckedMemory,
        records: &[u8],
        wait_until: u64,
        edit: impl FnOnce(&mut [u64; 6]),
    ) -> Trap {
        let mut batch = [SUBMISSION, records.len() as u64, EVENTS, MIN_EVENTS as u64, wait_until, UNSET];
        edit(&mut batch);
        let address =
            PINNED.step_by(size_of::<Batch>()).find(|place| !self.waits.contains_key(place)).unwrap();
        memory.write(SUBMISSION, records).unwrap();
        memory.write_words(address, &batch).unwrap();
        self.waits.insert(address, wait_until);
        (context.rdi, context.gs_base, context.in_call) = (address, address, 1);
        Trap::Exchange
    }
}

fn spoil(script: &mut Script, [submission, submission_len, events, capacity, ..]: &mut [u64; 6]) {
    match script.below(32) {
        1 => *submission = system_calls::bad_address(script),
        2 => *submission_len = script.pick(&[submission_len.saturating_sub(1), 1 << 32, u64::MAX]),
        3 => *events = system_calls::bad_address(script),
        4 => *capacity = script.pick(&[1, MIN_EVENTS as u64 - 1, 1 << 30, u64::MAX]),
        5..10 => *capacity = 0,
        _ => {}
    }
}

fn fault(script: &mut Script) -> Fault {
    let (address, needs) =
        (odd_word(script), script.pick(&[Protection::Read, Protection::Write, Protection::Execute]));
    let (page, key) = (Fault::Page { address, needs }, Fault::Key { address, needs });
    script.pick(&[page, page, key, Fault::Gate, Fault::Privilege, Fault::Divide, Fault::Breakpoint])
}
