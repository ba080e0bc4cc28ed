//! Turns a cart into an order: prices it, charges the card, ships and confirms.

use std::time::{SystemTime, UNIX_EPOCH};

use boutique_messages::{
    CartItem, ChargeRequest, CurrencyCode, EmptyCartRequest, Failure, GetCartRequest, GetProductRequest,
    GetQuoteRequest, Order, OrderLine, PlaceOrderRequest, SendOrderConfirmationRequest, ShipOrderRequest,
    Transport,
};
use uuid::{ContextV1, Timestamp, Uuid};

use crate::random::{self, uuid_text};

pub struct Checkout<T> {
    services: T,
    /// Stands in for the MAC address of a version 1 UUID, and tells this instance's orders from others'.
    node_id: [u8; 6],
    /// Tells orders apart that see the same time.
    clock_sequence: ContextV1,
}

impl<T: Transport> Checkout<T> {
    pub fn new(services: T) -> Self {
        let [a, b, c, d, e, f, ..] = random::seed().to_le_bytes();
        // The multicast bit marks a node id as random (RFC 9562, section 6.10).
        Self { services, node_id: [a | 1, b, c, d, e, f], clock_sequence: ContextV1::new_random() }
    }

    /// The cart stays as it is unless the order is both paid and shipped.
    pub async fn place_order(&self, request: PlaceOrderRequest, now: SystemTime) -> Result<Order, Failure> {
        let PlaceOrderRequest { user_id, currency_code, address, email, card } = request;
        let currency = CurrencyCode(currency_code);
        let services = &self.services;

        let cart = GetCartRequest { user_id };
        let parcel = GetQuoteRequest { address, items: services.call(&cart).await?.items };
        let quote = services.call(&parcel);
        let look_up = |item: &CartItem| services.call(&GetProductRequest { id: item.product_id.clone() });
        let products: Vec<_> = parcel.items.iter().map(look_up).collect();

        let mut unit_costs = Vec::with_capacity(products.len());
        for product in products {
            let price = product.await?.price_usd.unwrap_or_default();
            unit_costs.push(services.call(&price.to_currency(currency)));
        }
        let shipping_cost = services.call(&quote.await?.to_currency(currency));

        let mut order = Order { id: self.order_id(now), ..Order::default() };
        for (item, unit_cost) in parcel.items.iter().zip(unit_costs) {
            order.lines.push(OrderLine { item: Some(item.clone()), unit_cost: Some(unit_cost.await?) });
        }
        order.shipping_cost = Some(shipping_cost.await?);

        services.call(&ChargeRequest { amount: Some(order.total()?), card }).await?;
        let shipment = ShipOrderRequest { address: parcel.address, items: parcel.items };
        order.tracking_id = services.call(&shipment).await?.tracking_id;
        order.address = shipment.address;

        let emptied = services.call(&EmptyCartRequest { user_id: cart.user_id });
        let confirmed = services.call(&SendOrderConfirmationRequest { email, order: Some(order.clone()) });
        // The order stands whether or not these two succeed.
        let _ = (emptied.await, confirmed.await);
        Ok(order)
    }

    fn order_id(&self, now: SystemTime) -> String {
        let elapsed = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        let timestamp = Timestamp::from_unix(&self.clock_sequence, elapsed.as_secs(), elapsed.subsec_nanos());
        uuid_text(Uuid::new_v1(timestamp, &self.node_id))
    }
}
