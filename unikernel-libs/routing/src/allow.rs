//! Which functions may call a service.

use alloc::{boxed::Box, string::String, vec::Vec};

#[derive(Debug, Default)]
pub struct AllowList {
    callers: Vec<Box<[u8]>>,
    /// Each `.NAMESPACE`, with its dot.
    namespaces: Vec<Box<[u8]>>,
}

impl AllowList {
    /// From entries of the form `NAME.NAMESPACE` or `*.NAMESPACE`.
    pub fn new(entries: &[String]) -> Self {
        let mut list = Self::default();
        for entry in entries {
            match entry.strip_prefix('*').filter(|rest| rest.starts_with('.')) {
                Some(namespace) => list.namespaces.push(namespace.as_bytes().into()),
                None => list.callers.push(entry.as_bytes().into()),
            }
        }
        list
    }

    /// `caller` is `NAME.NAMESPACE`.
    #[inline]
    pub fn admits(&self, caller: &[u8]) -> bool {
        self.namespaces.iter().any(|namespace| caller.ends_with(namespace))
            || self.callers.iter().any(|known| **known == *caller)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_match() {
        let list = AllowList::new(&["*.shop".into(), "report.office".into()]);
        for caller in ["cart.shop", "report.office"] {
            assert!(list.admits(caller.as_bytes()), "{caller}");
        }
        for caller in ["cart.workshop", "cart.shop2", "my-report.office", "mail.office", ""] {
            assert!(!list.admits(caller.as_bytes()), "{caller}");
        }
    }
}
