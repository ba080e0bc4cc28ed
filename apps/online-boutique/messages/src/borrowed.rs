use std::borrow::Cow;

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};

/// A message that is encoded from where it lies, which spares a service a clone of its own data.
/// On the wire it is an `M`.
#[derive(Debug, Default)]
pub struct Borrowed<M: Clone + 'static>(Cow<'static, M>);

impl<M: Clone> From<&'static M> for Borrowed<M> {
    fn from(message: &'static M) -> Self {
        Self(Cow::Borrowed(message))
    }
}

impl<M: Message + Clone> Message for Borrowed<M> {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        self.0.encode_raw(buf);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.0.to_mut().merge_field(tag, wire_type, buf, context)
    }

    fn encoded_len(&self) -> usize {
        self.0.encoded_len()
    }

    fn clear(&mut self) {
        self.0.to_mut().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Money;

    #[test]
    fn is_the_same_on_the_wire() {
        static PRICE: Money = Money::usd(8, 99);
        let bytes = Borrowed::from(&PRICE).encode_to_vec();
        assert_eq!(bytes, PRICE.encode_to_vec());
        assert_eq!(*Borrowed::<Money>::decode(&bytes[..]).unwrap().0, PRICE);
    }
}
