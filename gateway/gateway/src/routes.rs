//! Which service a name means, who is calling, and whether they may.

use std::collections::HashMap;
use sure_channel::MAX_CALLER;
use sure_control::routes::Service;
use sure_pool::Peer;
use sure_routing::{AllowList, Choice, ServiceId, Table, host_of, split_name};

#[derive(Default)]
pub struct Routes {
    table: Table,
    /// With a dot before it.
    suffix: String,
    default_route: Option<ServiceId>,
    /// By the index of each service.
    allow_lists: Vec<AllowList>,
    /// The `NAME.NAMESPACE` of each instance, by namespace. A peer's number is unique only there.
    callers: HashMap<String, HashMap<sure_control::Peer, String>>,
}

impl Routes {
    /// From the fields of [`sure_control::gateway::Command::Routes`].
    pub fn new(suffix: &str, default_route: &str, services: Vec<Service>) -> Self {
        let table = Table::new(services);
        let mut callers = HashMap::<_, HashMap<_, _>>::new();
        for service in table.services() {
            let peers = service.revisions.iter().flat_map(|revision| &revision.instances);
            let named = peers.map(|peer| (*peer, format!("{}.{}", service.name, service.namespace)));
            callers.entry(service.namespace.clone()).or_default().extend(named);
        }
        Self {
            suffix: format!(".{}", suffix.trim_matches('.')),
            default_route: default_route
                .split_once('.')
                .and_then(|(name, namespace)| table.find(name.as_bytes(), namespace.as_bytes())),
            allow_lists: table.services().iter().map(|service| AllowList::new(&service.allow_from)).collect(),
            callers,
            table,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.table.services().len()
    }

    pub(crate) fn service(&self, id: ServiceId) -> &Service {
        self.table.service(id)
    }

    pub(crate) fn choose(&mut self, id: ServiceId, usable: impl Fn(Peer) -> bool) -> Choice {
        self.table.choose(id, usable)
    }

    /// The same service as one of other routes.
    pub(crate) fn counterpart(&self, service: &Service) -> Option<ServiceId> {
        self.table.find(service.name.as_bytes(), service.namespace.as_bytes())
    }

    /// The service that answers a client's `Host`.
    pub(crate) fn for_ingress(&self, authority: &[u8]) -> Option<ServiceId> {
        let is_hidden = |id: &ServiceId| self.service(*id).cluster_local;
        // A hidden service's inner names must not reach the default route, as if they were served.
        let hidden =
            || self.for_function(authority, &self.service(self.default_route?).namespace).filter(is_hidden);
        self.by_public_name(host_of(authority))
            .or_else(hidden)
            .or(self.default_route)
            .filter(|id| !is_hidden(id))
    }

    fn by_public_name(&self, host: &[u8]) -> Option<ServiceId> {
        let (names, suffix) = host.split_at(host.len().checked_sub(self.suffix.len())?);
        let dot =
            memchr::memchr(b'.', names).filter(|_| suffix.eq_ignore_ascii_case(self.suffix.as_bytes()))?;
        self.table.find(&names[..dot], &names[dot + 1..])
    }

    /// The service that a function of `namespace` means by `authority`.
    pub(crate) fn for_function(&self, authority: &[u8], namespace: &str) -> Option<ServiceId> {
        let (name, namespace) = split_name(authority, namespace.as_bytes())?;
        self.table.find(name, namespace)
    }

    /// The `NAME.NAMESPACE` of a peer of `namespace`, never empty. An instance is not in the routes while
    /// it starts or drains. It then keeps the name that it claims, if that is a name of its namespace.
    pub(crate) fn caller<'a>(&'a self, namespace: &str, peer: Peer, claimed: &'a [u8]) -> Option<&'a [u8]> {
        if let Some(known) = self.callers.get(namespace).and_then(|peers| peers.get(&peer.number())) {
            return Some(known.as_bytes());
        }
        let name = claimed.strip_suffix(namespace.as_bytes())?.strip_suffix(b".")?;
        let is_label = name.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        (is_label && !name.is_empty() && claimed.len() <= MAX_CALLER).then_some(claimed)
    }

    /// An empty `caller` is ingress.
    pub(crate) fn admits(&self, id: ServiceId, caller: &[u8]) -> bool {
        match caller {
            [] => !self.service(id).cluster_local,
            _ => self.allow_lists[id.index()].admits(caller),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use sure_control::routes::Revision;

    fn shop(default_route: &str) -> Routes {
        let service = |name: &str, cluster_local, instance| Service {
            name: name.into(),
            namespace: "shop".into(),
            cluster_local,
            revisions: vec![Revision { instances: vec![instance], ..Revision::default() }],
            ..Service::default()
        };
        let services =
            vec![service("front", false, 1025), service("blog", false, 1026), service("cart", true, 1027)];
        Routes::new("example.test", default_route, services)
    }

    fn answers<'a>(routes: &'a Routes, host: &str) -> Option<&'a str> {
        routes.for_ingress(host.as_bytes()).map(|id| &*routes.service(id).name)
    }

    #[test]
    fn a_host_may_have_any_port_and_case_and_a_final_dot() {
        let routes = shop("");
        for host in ["blog.shop.example.test", "BLOG.Shop.Example.TEST:81", "blog.shop.example.test.:8080"] {
            assert_eq!(answers(&routes, host), Some("blog"), "{host}");
        }
        for host in
            ["", "blog.shop", "a.blog.shop.example.test", "blog.shopexample.test", "shop.example.test"]
        {
            assert_eq!(answers(&routes, host), None, "{host}");
        }
    }

    #[test]
    fn the_default_route_takes_every_host_but_those_of_services() {
        let routes = shop("front.shop");
        for host in ["", "localhost:8080", "[::1]:80", "10.0.0.1", "nobody.shop.example.test"] {
            assert_eq!(answers(&routes, host), Some("front"), "{host}");
        }
        assert_eq!(answers(&routes, "blog.shop.example.test"), Some("blog"));
        for host in [
            "cart.shop.example.test",
            "cart",
            "cart.shop",
            "CART.shop.svc:80",
            "cart.shop.svc.cluster.local.",
        ] {
            assert_eq!(answers(&routes, host), None, "{host}");
        }
        assert_eq!(answers(&shop("cart.shop"), "localhost"), None);
    }

    #[test]
    fn a_claimed_name_counts_only_for_an_unlisted_peer_of_that_namespace() {
        let routes = shop("");
        let caller = |namespace, peer, claimed: &'static str| {
            routes.caller(namespace, Peer::new(peer).unwrap(), claimed.as_bytes())
        };
        assert_eq!(caller("shop", 1027, "front.shop"), Some(&b"cart.shop"[..]));
        assert_eq!(caller("shop", 2051, "cart.shop"), Some(&b"cart.shop"[..]));
        assert_eq!(caller("other", 1027, "cart.shop"), None);
        for claimed in ["", "shop", ".shop", "cart.workshop", "cart.bank.shop"] {
            assert_eq!(caller("shop", 2051, claimed), None, "{claimed}");
        }
    }
}
