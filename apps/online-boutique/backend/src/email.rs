//! Order confirmations, which are logged and not sent.

use boutique_messages::SendOrderConfirmationRequest;

/// The log line for a confirmation, with its newline. An address cannot add lines of its own.
pub fn log_line(request: &SendOrderConfirmationRequest) -> String {
    let order_id = request.order.as_ref().map_or("", |order| &order.id);
    let mut line = ["confirmation of order ", order_id, " for ", &request.email].concat();
    line.retain(|character| !character.is_control());
    line.push('\n');
    line
}

#[cfg(test)]
mod tests {
    use boutique_messages::Order;

    use super::*;

    #[test]
    fn a_confirmation_is_one_line() {
        let order = Some(Order { id: "17".into(), ..Order::default() });
        let request = SendOrderConfirmationRequest { email: "buyer@\r\nexample.com".into(), order };
        assert_eq!(log_line(&request), "confirmation of order 17 for buyer@example.com\n");
    }
}
