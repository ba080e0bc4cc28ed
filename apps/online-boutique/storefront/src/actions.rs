//! The requests that change a cart or a cookie.

use boutique_messages::{
    AddItemRequest, EmptyCartRequest, GetProductRequest, GetSupportedCurrenciesRequest, PlaceOrderRequest,
    Transport,
};

use crate::cookies::{self, Shopper};
use crate::http::{Request, Response};
use crate::price::Price;
use crate::problem::Problem;
use crate::views::{OrderPage, Page};
use crate::{Storefront, forms, recommendations};

/// A longer Referer is treated as missing.
const MAX_REFERER_BYTES: usize = 2048;

impl<T: Transport> Storefront<T> {
    pub(crate) async fn add_to_cart(
        &self,
        shopper: &Shopper,
        request: &Request<'_>,
    ) -> Result<Response, Problem> {
        let mut item = forms::cart_item(request)?;
        item.product_id = self.services.call(&GetProductRequest { id: item.product_id }).await?.id;
        self.services.call(&AddItemRequest { user_id: shopper.id.clone(), item: Some(item) }).await?;
        Ok(Response::redirect("/cart"))
    }

    pub(crate) async fn empty_cart(&self, shopper: &Shopper) -> Result<Response, Problem> {
        self.services.call(&EmptyCartRequest { user_id: shopper.id.clone() }).await?;
        Ok(Response::redirect("/"))
    }

    pub(crate) async fn check_out(
        &self,
        shopper: &Shopper,
        request: &Request<'_>,
    ) -> Result<Response, Problem> {
        let services = &self.services;
        let form = forms::order(request)?;
        let (user_id, currency_code) = (shopper.id.clone(), shopper.currency.0);
        let order = services.call(&PlaceOrderRequest { user_id, currency_code, ..form });
        let suggestions = services.call(&recommendations::request(shopper, Vec::new()));
        let currencies = services.call(&GetSupportedCurrenciesRequest {});

        let recommended = recommendations::fetch(services, suggestions.await);
        let order = order.await?;
        // Google's shop asks for the currencies here too, though this page has no menu.
        currencies.await?;
        let page = OrderPage {
            order: &order,
            address: order.address.as_ref(),
            shipping: Price(order.shipping_cost.unwrap_or_default()),
            total: Price(order.total()?),
            recommended: recommended.await,
        };
        Ok(page.to_response())
    }
}

pub fn set_currency(request: &Request) -> Result<Response, Problem> {
    let code = forms::currency_code(request)?;
    let referer = request.referer;
    let fits_a_header = (1..=MAX_REFERER_BYTES).contains(&referer.len())
        && referer.bytes().all(|byte| byte.is_ascii_graphic());
    let back = if fits_a_header { Response::redirect(referer.to_owned()) } else { Response::redirect("/") };
    Ok(back.with_header("set-cookie", cookies::set(cookies::CURRENCY, &code)))
}

pub fn log_out(request: &Request) -> Response {
    cookies::expire_all(request.cookie)
        .fold(Response::redirect("/"), |response, cookie| response.with_header("set-cookie", cookie))
}
