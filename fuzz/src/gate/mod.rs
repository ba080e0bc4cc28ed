//! Gate arguments: the real runtime serves a function that does whatever the input says, beside a neighbour
//! and a node. This file is the machine between them, and checks that the runtime neither spins nor oversleeps.

mod events;
mod function;
mod neighbour;
mod node;
mod records;
mod system_calls;

use crate::Reached;
use crate::memory::CheckedMemory;
use crate::script::Script;
use function::Function;
use neighbour::Neighbour;
use node::Node;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use sure_platform::{Context, Interrupts, Platform, Trap};
use sure_pool::layout::{self, BUFFER_BYTES};
use sure_pool::{Pool, PrivateMemory, Slot};

/// Far more than any script needs: turns of the runtime's loop in a row, and steps after the script's end.
const MAX_TURNS: u32 = 1_000;
const MAX_LAST_STEPS: u32 = 20_000;

static IMAGE: LazyLock<Vec<u8>> = LazyLock::new(crate::elf::smallest);

struct Machine<'a> {
    script: Script<'a>,
    reached: Reached,
    memory: CheckedMemory,
    function: Function,
    neighbour: Neighbour,
    node: Node,
    now: u64,
    alarm: u64,
    pending: Interrupts,
    /// What was wrong with a sleep. It counts only if the function runs again, so had not ended by then.
    overslept: Option<&'static str>,
    turns: u32,
    last_steps: u32,
}

pub fn run(input: &[u8]) -> Reached {
    let shared = (PrivateMemory::default(), node::region());
    #[allow(unsafe_code)]
    // SAFETY: only `machine` and the runtime's call borrow these, and both end before `shared` does.
    let (pool, region) = unsafe { &*std::ptr::from_ref(&shared) };
    let neighbour = Neighbour::new(pool);
    let mut machine = Machine {
        script: Script(input),
        reached: Reached::new(),
        memory: CheckedMemory::default(),
        function: Function::default(),
        node: Node::start(region, IMAGE.len(), neighbour.instance, neighbour.peer()),
        neighbour,
        now: 0,
        alarm: u64::MAX,
        pending: Interrupts::default(),
        overslept: None,
        turns: 0,
        last_steps: 0,
    };
    sure_runtime::serve(&mut machine);
    machine.neighbour.assert_outlives_instance();
    machine.reached.insert(format!("exit {}", machine.node.exit_code()));
    machine.reached
}

impl Machine<'_> {
    /// Lets the clock, the node and the neighbour do something, as they may at any moment.
    fn step_world(&mut self) {
        self.turns = 0;
        if self.script.is_over() {
            self.last_steps += 1;
            assert!(self.last_steps < MAX_LAST_STEPS, "the instance never ends");
            self.node.is_stalled = false;
            self.neighbour.listen(&mut self.reached);
        }
        match self.script.below(16) {
            1 => self.now += self.script.pick(&[1, 100_000, 100_000, 6_000_000, 60_000_000]),
            2 => self.node.act(&mut self.script, self.now),
            3..7 => self.neighbour.act(&mut self.script, self.now),
            7..11 => self.neighbour.listen(&mut self.reached),
            _ => {}
        }
        self.deliver_interrupts();
    }

    fn deliver_interrupts(&mut self) {
        let timer = self.alarm <= self.now;
        if timer {
            self.alarm = u64::MAX;
        }
        self.pending.node |= self.node.read_and_ring();
        self.pending.any |= timer | self.pending.node | self.neighbour.take_doorbell();
    }

    fn assert_owns_what_is_lent(&self) {
        let own = 1 << 32 | u64::from(self.neighbour.instance.number());
        for page in self.memory.lent.values() {
            let buffer = (page - layout::payload_bytes(0)) / BUFFER_BYTES;
            let owner = self.neighbour.pool().peek(layout::owner(buffer)) % (1 << 34);
            assert_eq!(owner, own, "the function can reach a buffer that is not its own");
        }
    }

    fn wants_doorbell(&self) -> bool {
        self.neighbour.pool().peek(layout::sleeping(self.neighbour.instance.slot().index())) != 0
    }
}

impl Platform for Machine<'_> {
    type Memory = CheckedMemory;

    fn memory(&mut self) -> &mut CheckedMemory {
        &mut self.memory
    }

    fn pool(&self) -> Pool<'static> {
        self.neighbour.pool().pool()
    }

    fn control_pipes(&self) -> &'static [AtomicU64] {
        self.node.region
    }

    fn image(&self, len: usize) -> Option<&'static [u8]> {
        IMAGE.get(..len)
    }

    fn gate_table(&self) -> u64 {
        system_calls::PROTECTED
    }

    fn start_clock(&mut self, _tsc_hz: u64) {
        self.now = 1;
    }

    fn now(&self) -> u64 {
        self.now
    }

    fn set_alarm(&mut self, time: u64) {
        self.alarm = self.alarm.min(time);
    }

    fn idle(&mut self) {
        self.deliver_interrupts();
        if let Some(until) = self.function.earliest_wait().filter(|_| !self.pending.any) {
            let faults = [
                (!self.wants_doorbell(), "a message would not wake the function"),
                (self.alarm > until, "a wait would outlast its time"),
                (self.function.is_woken, "a wake is lost"),
            ];
            self.overslept =
                self.overslept.or(faults.iter().find(|(holds, _)| *holds).map(|(_, what)| *what));
            self.reached.insert("sleeps in an exchange".into());
        }
        while !self.pending.any && !self.script.is_over() {
            self.step_world();
        }
        self.step_world();
        if !self.pending.any {
            // With its callers gone and a drain ordered, even a function that sleeps for ever must end.
            self.neighbour.cancel_all();
            self.node.drain();
            self.deliver_interrupts();
        }
        if !self.pending.any {
            assert_ne!(self.alarm, u64::MAX, "the runtime sleeps for ever");
            self.now = self.alarm.clamp(self.now + 50_000_000, self.now + 1_000_000_000);
            self.deliver_interrupts();
        }
    }

    fn take_interrupts(&mut self) -> Interrupts {
        self.turns += 1;
        assert!(self.turns < MAX_TURNS, "the runtime spins");
        std::mem::take(&mut self.pending)
    }

    fn run(&mut self, context: &mut Context) -> Trap {
        assert_eq!(self.overslept, None);
        self.assert_owns_what_is_lent();
        self.function.resume(context, &mut self.memory, self.neighbour.pool(), &mut self.reached);
        assert_ne!(self.alarm, u64::MAX, "a spinning thread would never be stopped");
        if self.function.earliest_wait().is_some() && !self.pending.any {
            let is_prompt = self.wants_doorbell() || self.alarm <= self.now + sure_sched::SLICE;
            assert!(is_prompt, "a spinning thread would hold up the one that takes events");
        }
        self.step_world();
        if self.pending.any {
            return Trap::Interrupt;
        }
        if !self.script.is_over() {
            return self.function.act(&mut self.script, context, &mut self.memory, self.now);
        }
        self.function.give_all_back(context, &mut self.memory).unwrap_or_else(|| {
            assert!(self.memory.lent.is_empty(), "a buffer is lent that the function never heard of");
            assert_eq!(self.neighbour.buffers_in_use(), 0, "a buffer has leaked");
            self.reached.insert("all given back".into());
            system_calls::end_process(context)
        })
    }

    fn ring(&mut self, slot: Slot) {
        self.neighbour.ring(slot);
        // On another core, it may answer before the runtime's next instruction.
        if self.script.one_in(2) {
            self.neighbour.listen(&mut self.reached);
            self.neighbour.act(&mut self.script, self.now);
        }
    }

    fn ring_node(&mut self) {
        self.node.is_rung = true;
    }

    fn power_off(&mut self) -> ! {
        unreachable!("`serve` returns instead")
    }
}

#[test]
fn no_function_makes_the_runtime_panic_spin_oversleep_or_lose_a_buffer() {
    let expected = [
        "event Request",
        "event Response",
        "event Data",
        "event End",
        "event Reset",
        "event Credit",
        "event Drain",
        "lent by Acquire",
        "lent by Data",
        "misuse Address",
        "misuse Record",
        "misuse Order",
        "misuse Credit",
        "misuse Buffer",
        "neighbour gets a request",
        "neighbour gets a response",
        "neighbour gets buffers",
        "enters a handler",
        "runs beside a waiting thread",
        "sleeps in an exchange",
        "all given back",
        "exit 126",
        "exit 139",
    ];
    crate::sample::assert_reaches("gate", 600, &expected);
}
