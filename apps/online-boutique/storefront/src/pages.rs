//! The requests that only read.
//!
//! A call starts when it is made, so each handler makes all the calls that it can before it awaits any.

use std::time::Duration;

use boutique_messages::{
    Advert, Adverts, Failure, GetAdsRequest, GetCartRequest, GetProductRequest, GetQuoteRequest,
    GetSupportedCurrenciesRequest, ListProductsRequest, Money, Product, Transport,
};
use serde_json::json;

use crate::cookies::Shopper;
use crate::http::Response;
use crate::price::Price;
use crate::problem::Problem;
use crate::views::{CartLine, CartPage, HomePage, Page, ProductPage, Toolbar};
use crate::{Storefront, recommendations};

const AD_TIMEOUT: Duration = Duration::from_millis(100);

impl<T: Transport> Storefront<T> {
    pub(crate) async fn home_page(&self, shopper: &Shopper) -> Result<Response, Problem> {
        let services = &self.services;
        let listing = services.call(&ListProductsRequest {});
        let currencies = services.call(&GetSupportedCurrenciesRequest {});
        let cart = services.call(&GetCartRequest { user_id: shopper.id.clone() });
        let ads = services.call_within(&GetAdsRequest::default(), AD_TIMEOUT);

        let products = listing.await?.products;
        let prices: Vec<_> = products.iter().map(|product| self.convert_price(product, shopper)).collect();

        let mut shelf = Vec::with_capacity(products.len());
        for (product, price) in products.iter().zip(prices) {
            shelf.push((product, Price(price.await?)));
        }
        let toolbar = Toolbar::new(currencies.await?, shopper.currency, &cart.await?.items);
        // Google's shop fetches an ad here and does not show it. So do we, to do the same work.
        let _ = ads.await;
        Ok(HomePage { toolbar, shelf }.to_response())
    }

    pub(crate) async fn product_page(&self, shopper: &Shopper, id: String) -> Result<Response, Problem> {
        let services = &self.services;
        let suggestions = services.call(&recommendations::request(shopper, vec![id.clone()]));
        let product = services.call(&GetProductRequest { id });
        let currencies = services.call(&GetSupportedCurrenciesRequest {});
        let cart = services.call(&GetCartRequest { user_id: shopper.id.clone() });

        let mut product = product.await?;
        let price = self.convert_price(&product, shopper);
        let topics = GetAdsRequest { categories: product.categories };
        let ads = services.call_within(&topics, AD_TIMEOUT);
        product.categories = topics.categories;
        let recommended = recommendations::fetch(services, suggestions.await);

        let page = ProductPage {
            toolbar: Toolbar::new(currencies.await?, shopper.currency, &cart.await?.items),
            product,
            price: Price(price.await?),
            recommended: recommended.await,
            advert: self.pick_advert(ads.await),
        };
        Ok(page.to_response())
    }

    pub(crate) async fn cart_page(&self, shopper: &Shopper) -> Result<Response, Problem> {
        let services = &self.services;
        let cart = services.call(&GetCartRequest { user_id: shopper.id.clone() });
        let currencies = services.call(&GetSupportedCurrenciesRequest {});

        let parcel = GetQuoteRequest { address: None, items: cart.await?.items };
        let ids = parcel.items.iter().map(|item| item.product_id.clone()).collect();
        let found = recommendations::request(shopper, ids);
        let suggestions = services.call(&found);
        let quote = services.call(&parcel);
        let products: Vec<_> =
            found.product_ids.into_iter().map(|id| services.call(&GetProductRequest { id })).collect();

        let mut priced = Vec::with_capacity(products.len());
        for product in products {
            let product = product.await?;
            priced.push((self.convert_price(&product, shopper), product));
        }
        let shipping = services.call(&quote.await?.to_currency(shopper.currency));
        let recommended = recommendations::fetch(services, suggestions.await);

        let shipping = shipping.await?;
        let mut total = shipping;
        let mut lines = Vec::with_capacity(priced.len());
        for ((price, product), item) in priced.into_iter().zip(&parcel.items) {
            let line_total = price.await?.times(item.quantity)?;
            total = total.plus(line_total)?;
            lines.push(CartLine { product, quantity: item.quantity, total: Price(line_total) });
        }
        let page = CartPage {
            toolbar: Toolbar::new(currencies.await?, shopper.currency, &parcel.items),
            lines,
            shipping: Price(shipping),
            total: Price(total),
            recommended: recommended.await,
        };
        Ok(page.to_response())
    }

    pub(crate) async fn product_meta(&self, id: String) -> Result<Response, Problem> {
        let product = match self.services.call(&GetProductRequest { id }).await {
            Err(failure) if failure.is_not_found() => return Ok(Response::empty(200)),
            reply => reply?,
        };
        let price = product.price_usd.unwrap_or_default();
        let meta = json!({
            "id": product.id,
            "name": product.name,
            "description": product.description,
            "picture": product.picture,
            "price_usd": {
                "currency_code": price.currency().letters(),
                "units": price.units,
                "nanos": price.nanos,
            },
            "categories": product.categories,
        });
        Ok(Response::ok("application/json", meta.to_string()))
    }

    fn convert_price(
        &self,
        product: &Product,
        shopper: &Shopper,
    ) -> impl Future<Output = Result<Money, Failure>> + use<T> {
        self.services.call(&product.price_usd.unwrap_or_default().to_currency(shopper.currency))
    }

    fn pick_advert(&self, reply: Result<Adverts, Failure>) -> Option<Advert> {
        self.rng.borrow_mut().choice(reply.ok()?.adverts)
    }
}
