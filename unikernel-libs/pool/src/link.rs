//! A peer's side of a link: a ring each way, shared with one other peer.

use crate::layout::{self, LINKS};
use crate::{Consumer, Peer, Pool, Producer};

pub struct LinkEnd<'a> {
    pub peer: Peer,
    pub producer: Producer<'a>,
    pub consumer: Consumer<'a>,
    pub(crate) pool: Pool<'a>,
    pub(crate) me: Peer,
    /// The ring that `me` produces into.
    pub(crate) ring: usize,
}

impl<'a> Pool<'a> {
    /// Asks for a link. The caller then rings the keeper, whose answer is a notice.
    pub fn wish_for_link(self, me: Peer, to: Peer) {
        self.words[layout::wish(me.slot().index(), to.slot().index())].store(Peer::pack([me, to]));
    }

    /// The links of `me` that it has not released. Only one that it does not hold yet is at its start.
    pub fn links_of(self, me: Peer) -> impl Iterator<Item = LinkEnd<'a>> {
        (0..LINKS).filter_map(move |link| {
            let word = self.words[layout::link_ends(link)].load();
            let side = [word as u32, (word >> 32) as u32].iter().position(|end| *end == me.number())?;
            let peer = Peer::unpack(word)?[1 - side];
            let ring = 2 * link + side;
            // The second look at the ends catches a link that went to others in between.
            let ours = self.words[layout::released(ring)].load() == 0
                && self.words[layout::link_ends(link)].load() == word;
            ours.then(|| LinkEnd {
                peer,
                producer: Producer::new(self, ring),
                consumer: Consumer::new(self, ring ^ 1),
                pool: self,
                me,
                ring,
            })
        })
    }
}

impl LinkEnd<'_> {
    pub fn index(&self) -> usize {
        self.ring / 2
    }

    /// Whether the other side has died or let go. What it published before can still be read.
    pub fn is_closing(&self) -> bool {
        !self.pool.is_live(self.peer) || self.pool.words[layout::released(self.ring ^ 1)].load() != 0
    }

    /// Whether garbage has made the keeper think that we let go, so that others may be given the link.
    pub fn is_lost(&self) -> bool {
        let ends = if self.ring & 1 == 0 { [self.me, self.peer] } else { [self.peer, self.me] };
        self.pool.words[layout::link_ends(self.index())].load() != Peer::pack(ends)
            || self.pool.words[layout::released(self.ring)].load() != 0
    }

    /// Lets go for good. The caller then rings the keeper, who frees the buffers still queued.
    pub fn release(self) {
        if !self.is_lost() {
            self.pool.words[layout::released(self.ring)].store(1);
        }
    }
}
