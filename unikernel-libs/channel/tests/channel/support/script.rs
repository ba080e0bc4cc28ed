//! Any byte string as a run of a domain, so that a property test or a fuzzer can drive it.

use super::actor::{Order, Plan};
use super::domain::NEVER;
use super::world::{ACTORS, KEEPER, World};
use sure_pool::PrivateMemory;
use sure_pool::layout::{self, BUFFERS, LINKS, RING_WORDS};

/// Random schedules, calls and deaths. Panics unless every promise holds.
pub fn run_honest(script: &[u8]) {
    let memory = PrivateMemory::default();
    let mut world = World::new(&memory);
    let mut script = Script(script);
    while !script.0.is_empty() {
        act(&mut world, &mut script);
    }
    world.settle();
    world.assert_sound();
    world.assert_serves();
    world.assert_recovers();
}

/// The same with garbage, which may end or stall any call. Panics unless all come to rest, and new peers
/// find the pool usable.
pub fn run_with_garbage(script: &[u8]) {
    let memory = PrivateMemory::default();
    let mut world = World::new(&memory);
    let mut script = Script(script);
    while !script.0.is_empty() {
        match script.below(8) {
            0 => scribble(&world, &mut script),
            _ => act(&mut world, &mut script),
        }
    }
    world.settle();
    world.assert_recovers();
}

/// Gives zeros once it is used up.
struct Script<'a>(&'a [u8]);

impl Script<'_> {
    fn below(&mut self, limit: usize) -> usize {
        let bytes = (limit - 1).max(1).ilog2() / 8 + 1;
        let byte = |_| self.0.split_off_first().copied().unwrap_or(0);
        (0..bytes).map(byte).fold(0, |number, byte| number << 8 | usize::from(byte)) % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

fn act(world: &mut World, script: &mut Script) {
    let actor = script.below(ACTORS);
    match script.below(128) {
        0 => world.replace(script.below(KEEPER + 1)),
        1 => {
            let fuse = &mut world.fuses[script.below(KEEPER + 1)];
            *fuse = (script.below(32) as u64).min(*fuse);
        }
        2 => world.domain.now += script.below(4) as u64 * 1_000_000,
        3 if world.fuses[actor] > 0 => world.actors[actor].set_hoarding(script.below(2) == 0),
        4 => world.actors[actor].events_per_round = script.pick(&[1, 3, usize::MAX]),
        5..16 => order(world, script, actor),
        16..32 => drop(world.step(KEEPER)),
        32..48 => drop(world.round()),
        _ => drop(world.step(actor)),
    }
}

fn order(world: &mut World, script: &mut Script, from: usize) {
    let mut len = || {
        let limit = script.pick(&[1, 40, 40, 5_000, 5_000, 300_000]);
        script.below(limit)
    };
    let (request_len, response_len) = (len(), len());
    let piece_len = script.pick(&[701, 2_048, 20_000, 200_000]);
    let plan = Plan { key: script.below(256), request_len, response_len, piece_len };
    let to = world.peer((from + 1 + script.below(ACTORS - 1)) % ACTORS);
    let deadline = world.domain.now.saturating_add(script.pick(&[NEVER, NEVER, NEVER, 0, 2_000_000]));
    world.actors[from].order(Order { to, plan, deadline, cancel: script.below(8) == 0 });
}

fn scribble(world: &World, script: &mut Script) {
    let memory = world.domain.memory;
    let word = target(world, script);
    let old = memory.peek(word);
    let mut peer = || u64::from(world.peer(script.below(ACTORS)).number());
    let (first, second) = (peer(), peer());
    let value = match script.below(10) {
        0 => script.pick(&[0, 1, RING_WORDS as u64, u64::from(u32::MAX), 1 << 63, u64::MAX]),
        1 => script.below(usize::MAX) as u64,
        2 => old.wrapping_add(script.below(16) as u64),
        3 => old.wrapping_sub(script.below(16) as u64),
        4 => memory.peek(target(world, script)),
        // Well-formed words: a link's ends or a wish, then owners.
        5 => first << 32 | second,
        6 => old >> 34 << 34 | script.pick(&[0, 1 << 32 | first, 2 << 32, 2 << 32 | 1]),
        _ => old ^ 1 << script.below(64),
    };
    memory.scribble(word, value);
}

/// Mostly a word that somebody is about to read.
fn target(world: &World, script: &mut Script) -> usize {
    let (slot, ring) = (1 + script.below(ACTORS), script.below(2 * ACTORS));
    let cursor = |word: usize| world.domain.memory.peek(word) as usize % RING_WORDS;
    match script.below(12) {
        0 => script.below(layout::ring_data(2 * ACTORS)),
        1 => script.pick(&[layout::occupant, layout::notices, layout::sleeping].map(|word| word(slot))),
        2 => layout::wish(slot, 1 + script.below(ACTORS)),
        3 => layout::link_ends(script.pick(&[0, 1, 2, 3, 4, LINKS - 1])),
        4 => {
            let in_use = |buffer: &usize| world.domain.memory.peek(layout::owner(*buffer)) >> 32 & 3 != 0;
            layout::owner((script.below(BUFFERS)..BUFFERS).chain(0..BUFFERS).find(in_use).unwrap_or(0))
        }
        5 | 6 => script
            .pick(&[layout::written, layout::read, layout::stalled, layout::released].map(|word| word(ring))),
        _ => {
            let unread = |ring: &usize| cursor(layout::read(*ring)) != cursor(layout::written(*ring));
            let ring = (ring..2 * ACTORS).chain(0..ring).find(unread).unwrap_or(ring);
            layout::ring_data(ring)
                + (cursor(layout::read(ring)) + script.pick(&[0, 0, 0, 1, 2, 3, 4, 5])) % RING_WORDS
        }
    }
}
