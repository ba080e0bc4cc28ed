//! Records, which carry a function's submissions and the runtime's events.
//!
//! A record is a [`Header`], its head, its body, and zeros up to a multiple of 8 bytes.
//!
//! Each direction of a stream is a head, any amount of body, and an end. Body may be sent while the
//! stream's credit is above zero, up to [`crate::MAX_CHUNK`] in one record, so credit may go negative.
//! A stream is closed once both directions have ended or either side resets it. Records for a closed
//! stream are ignored.

crate::numbered! {
    Kind: u8 {
        /// Submission: the function takes requests from now on.
        Listen = 1,
        /// Submission: opens a call. `value` is its time limit in nanoseconds or 0, and `parent` the request
        /// that it serves or 0. Event: a request, whose head begins with one more field: its caller's
        /// `NAME.NAMESPACE`, empty from ingress. `value` is its deadline on `CLOCK_MONOTONIC`.
        Request = 2,
        /// `code` is the status, from 200 to 599.
        Response = 3,
        /// Body. If `buffer` is not 0, the body is not in the record but is the `body_len` bytes at the
        /// address `value`, and the buffer passes to the reader of the record.
        Data = 4,
        /// Ends its direction. The head holds trailers.
        End = 5,
        /// `code` is a [`crate::Reason`].
        Reset = 6,
        /// Submission: the function has consumed `value` bytes of body. Event: it may send `value` more.
        Credit = 7,
        /// Submission: asks for a buffer of `value` zero bytes. Event: the answer, with the same `stream`,
        /// and the buffer as in `Data`. `buffer` is 0 when there is none to spare; bodies can still be copied.
        Acquire = 8,
        /// Submission: gives `buffer` back.
        Release = 9,
        /// Event: no further request will come. The function should finish its work and exit.
        Drain = 10,
    }
}

/// A flag on `Request`, `Response` and `Data`: this record ends its direction.
pub const END: u8 = 1;

/// Set in the numbers of calls, which the function chooses; the runtime numbers requests. A number's low
/// 32 bits are below [`crate::MAX_CALLS`] or [`crate::MAX_REQUESTS`] and unique among open streams of its
/// sort. The bits between tell apart the streams that use the same low bits in turn.
pub const CALL: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Header {
    pub kind: u8,
    pub flags: u8,
    pub code: u16,
    pub buffer: u32,
    pub head_len: u32,
    pub body_len: u32,
    pub stream: u64,
    pub parent: u64,
    pub value: u64,
}

impl Header {
    pub const BYTES: usize = 40;

    #[inline]
    pub fn new(kind: Kind, stream: u64) -> Self {
        Self { kind: kind as u8, stream, ..Self::default() }
    }

    #[inline]
    pub fn ending(self, end: bool) -> Self {
        Self { flags: if end { END } else { 0 }, ..self }
    }

    #[inline]
    pub fn ends(&self) -> bool {
        self.flags & END != 0
    }

    /// The whole record's size.
    #[inline]
    pub fn record_len(&self) -> usize {
        (Self::BYTES + self.head_len as usize + self.inline_len()).next_multiple_of(8)
    }

    #[inline]
    fn inline_len(&self) -> usize {
        if self.buffer == 0 { self.body_len as usize } else { 0 }
    }

    #[inline]
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let words = [
            u64::from(self.kind)
                | u64::from(self.flags) << 8
                | u64::from(self.code) << 16
                | u64::from(self.buffer) << 32,
            u64::from(self.head_len) | u64::from(self.body_len) << 32,
            self.stream,
            self.parent,
            self.value,
        ];
        let mut bytes = [0; Self::BYTES];
        for (place, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
            *place = word.to_le_bytes();
        }
        bytes
    }

    #[inline]
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let (first, lengths) = (word(0), word(1));
        Self {
            kind: first as u8,
            flags: (first >> 8) as u8,
            code: (first >> 16) as u16,
            buffer: (first >> 32) as u32,
            head_len: lengths as u32,
            body_len: (lengths >> 32) as u32,
            stream: word(2),
            parent: word(3),
            value: word(4),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub header: Header,
    pub head: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Record<'a> {
    /// Splits the first record from the rest. `None` if it is cut short.
    #[inline]
    pub fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let header = Header::from_bytes(bytes.first_chunk()?);
        let (record, rest) = bytes.split_at_checked(header.record_len())?;
        let (head, body) = record[Header::BYTES..].split_at(header.head_len as usize);
        Some((Self { header, head, body: &body[..header.inline_len()] }, rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Built images depend on these bytes.
    #[test]
    fn the_layout_of_version_1() {
        let mut bytes = [0; 48];
        bytes[..8].copy_from_slice(&[3, 1, 0x94, 1, 0, 0, 0, 0]);
        (bytes[8], bytes[12], bytes[16], bytes[24], bytes[32]) = (2, 3, 7, 8, 9);
        bytes[40..45].copy_from_slice(b"hhbbb");
        let (record, rest) = Record::split(&bytes).unwrap();
        let expected = Header {
            code: 404,
            head_len: 2,
            body_len: 3,
            parent: 8,
            value: 9,
            ..Header::new(Kind::Response, 7)
        };
        assert_eq!(record.header, expected.ending(true));
        assert_eq!((record.head, record.body, rest), (&b"hh"[..], &b"bbb"[..], &[][..]));
        assert_eq!(record.header.to_bytes(), bytes[..40]);
        assert!(Record::split(&bytes[..47]).is_none());
        assert_eq!((size_of::<Header>(), size_of::<crate::Batch>(), size_of::<crate::Table>()), (40, 64, 24));
    }
}
