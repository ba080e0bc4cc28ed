//! A head is a list of fields, each a little-endian `u16` length and that many bytes.
//!
//! A request's head has the method, the authority and the target (path and query), then the headers as
//! names and values in turn. A response's head, and trailers, have headers only. Names are in lower case.

/// Appends a field. One too long for its prefix takes the head past [`crate::MAX_HEAD`], so it is refused.
#[inline]
pub fn push<Out: for<'a> Extend<&'a u8>>(out: &mut Out, field: &[u8]) {
    out.extend(&(field.len() as u16).to_le_bytes());
    out.extend(field);
}

/// Splits the first field from the rest.
#[inline]
pub fn split(head: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = head.split_first_chunk()?;
    rest.split_at_checked(u16::from_le_bytes(*length).into())
}

/// The (name, value) pairs of a head. It ends early at bytes that are malformed.
#[derive(Clone, Copy, Debug)]
pub struct Headers<'a>(pub &'a [u8]);

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (name, rest) = split(self.0)?;
        let (value, rest) = split(rest)?;
        self.0 = rest;
        Some((name, value))
    }
}

impl Headers<'_> {
    #[inline]
    pub fn is_well_formed(mut self) -> bool {
        while self.next().is_some() {}
        self.0.is_empty()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RequestHead<'a> {
    pub method: &'a [u8],
    /// The callee's name; from ingress, the `Host` header.
    pub authority: &'a [u8],
    pub target: &'a [u8],
    pub headers: Headers<'a>,
}

impl<'a> RequestHead<'a> {
    #[inline]
    pub fn parse(head: &'a [u8]) -> Option<Self> {
        let (method, rest) = split(head)?;
        let (authority, rest) = split(rest)?;
        let (target, rest) = split(rest)?;
        Some(Self { method, authority, target, headers: Headers(rest) })
    }
}
