//! The whole shop in one process: a transport that calls the back ends' logic directly.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use boutique_backend::cart::Carts;
use boutique_backend::checkout::Checkout;
use boutique_backend::{ad, catalog, currency, payment, recommendation, shipping};
use boutique_messages::*;
use pollster::block_on;
use prost::Message;

#[derive(Default)]
pub struct State {
    carts: Carts,
    /// The method of every call so far.
    pub calls: Vec<&'static str>,
    /// Calls to these methods fail.
    pub broken: Vec<&'static str>,
}

#[derive(Clone, Default)]
pub struct InProcess(pub Rc<RefCell<State>>);

fn decode<M: Message + Default>(bytes: &[u8]) -> M {
    M::decode(bytes).unwrap()
}

impl InProcess {
    fn answer(&self, method: &'static str, request: &[u8]) -> Result<Vec<u8>, Failure> {
        let state = || self.0.borrow_mut();
        state().calls.push(method);
        if state().broken.contains(&method) {
            return Err(Failure { status: 502, message: format!("{method} is broken") });
        }
        let now = SystemTime::now();
        Ok(match method {
            "ListProducts" => catalog::list().encode_to_vec(),
            "GetProduct" => catalog::get(&decode::<GetProductRequest>(request).id)?.encode_to_vec(),
            "GetSupportedCurrencies" => currency::supported().encode_to_vec(),
            "Convert" => currency::convert(decode(request))?.encode_to_vec(),
            "AddItem" => state().carts.add(decode(request))?.encode_to_vec(),
            "GetCart" => state().carts.get(&decode::<GetCartRequest>(request).user_id).encode_to_vec(),
            "EmptyCart" => {
                state().carts.empty(&decode::<EmptyCartRequest>(request).user_id);
                Empty {}.encode_to_vec()
            }
            "ListRecommendations" => {
                block_on(recommendation::recommend(self, decode(request)))?.encode_to_vec()
            }
            "GetAds" => ad::ads(&decode::<GetAdsRequest>(request).categories).encode_to_vec(),
            "GetQuote" => shipping::quote(&decode(request)).encode_to_vec(),
            "ShipOrder" => shipping::ship(decode(request)).encode_to_vec(),
            "Charge" => payment::charge(decode(request), now)?.encode_to_vec(),
            "SendOrderConfirmation" => Empty {}.encode_to_vec(),
            "PlaceOrder" => {
                block_on(Checkout::new(self.clone()).place_order(decode(request), now))?.encode_to_vec()
            }
            _ => panic!("the shop has no reason to call {method}"),
        })
    }
}

impl Transport for InProcess {
    fn call<Q: Rpc>(&self, request: &Q) -> impl Future<Output = Result<Q::Reply, Failure>> + use<Q> {
        let (_, method) = Q::PATH.rsplit_once('/').unwrap();
        std::future::ready(self.answer(method, &request.encode_to_vec()).map(|reply| decode(&reply)))
    }

    fn call_within<Q: Rpc>(
        &self,
        request: &Q,
        _: Duration,
    ) -> impl Future<Output = Result<Q::Reply, Failure>> + use<Q> {
        self.call(request)
    }
}
