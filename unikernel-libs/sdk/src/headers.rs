//! Headers, kept in the form in which they travel.

use sure_abi::head::{self, Headers};

#[inline]
pub fn append(block: &mut Vec<u8>, name: &str, value: &[u8]) {
    block.reserve(name.len() + value.len() + 4);
    head::push(block, name.as_bytes());
    let start = block.len() - name.len();
    block[start..].make_ascii_lowercase();
    head::push(block, value);
}

#[inline]
pub fn iter(block: &[u8]) -> impl Iterator<Item = (&str, &[u8])> {
    Headers(block).filter_map(|(name, value)| Some((str::from_utf8(name).ok()?, value)))
}

#[inline]
pub fn find<'a>(block: &'a [u8], wanted: &str) -> Option<&'a str> {
    let (_, value) = Headers(block).find(|(name, _)| name.eq_ignore_ascii_case(wanted.as_bytes()))?;
    str::from_utf8(value).ok()
}
