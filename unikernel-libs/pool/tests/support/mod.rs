use sure_pool::{Keeper, LinkEnd, Peer, Pool};

pub fn peer(generation: u32, slot: u32) -> Peer {
    Peer::new(generation << 10 | slot).expect("not the keeper's slot")
}

/// Starts a keeper for two peers, and gives both ends of their link.
pub fn link<'a>(pool: Pool<'a>, peers: [Peer; 2]) -> (Keeper<'a>, [LinkEnd<'a>; 2]) {
    pool.wish_for_link(peers[0], peers[1]);
    let keeper = Keeper::new(pool, &peers, |_| {});
    (keeper, peers.map(|peer| pool.links_of(peer).next().expect("the wish is granted")))
}
