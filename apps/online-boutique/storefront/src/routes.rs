//! Which handler answers which method and path.

use boutique_messages::Transport;
use percent_encoding::percent_decode_str;

use crate::cookies::{self, Shopper};
use crate::http::{Request, Response};
use crate::problem::Problem;
use crate::{Storefront, actions, assets};

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

#[derive(Clone, Copy)]
enum Route<'a> {
    Home,
    Product(&'a str),
    ProductMeta(&'a str),
    Cart,
    EmptyCart,
    Checkout,
    SetCurrency,
    Logout,
    Health,
    Robots,
    Asset(&'a str),
}

impl<'a> Route<'a> {
    fn of(path: &'a str) -> Option<Self> {
        let id_after = |prefix| path.strip_prefix(prefix).filter(|id| !id.is_empty() && !id.contains('/'));
        match path {
            "/" => Some(Self::Home),
            "/cart" => Some(Self::Cart),
            "/cart/empty" => Some(Self::EmptyCart),
            "/cart/checkout" => Some(Self::Checkout),
            "/setCurrency" => Some(Self::SetCurrency),
            "/logout" => Some(Self::Logout),
            "/_healthz" => Some(Self::Health),
            "/robots.txt" => Some(Self::Robots),
            _ => id_after("/product/")
                .map(Self::Product)
                .or_else(|| id_after("/product-meta/").map(Self::ProductMeta))
                .or_else(|| path.strip_prefix("/static/").map(Self::Asset)),
        }
    }

    fn allowed_methods(self) -> &'static str {
        match self {
            Self::Cart => "GET, HEAD, POST",
            Self::EmptyCart | Self::Checkout | Self::SetCurrency => "POST",
            Self::ProductMeta(_) | Self::Logout => "GET",
            Self::Home | Self::Product(_) | Self::Health | Self::Robots | Self::Asset(_) => "GET, HEAD",
        }
    }
}

impl<T: Transport> Storefront<T> {
    /// Answers HEAD as it does GET, and leaves it to the server to drop the body.
    pub async fn respond(&self, request: &Request<'_>) -> Response {
        let shopper = Shopper::from_cookies(request.cookie);
        let response = self.dispatch(request, &shopper).await.unwrap_or_else(Problem::into_response);
        if shopper.is_new {
            return response.with_header("set-cookie", cookies::set(cookies::SESSION, &shopper.id));
        }
        response
    }

    async fn dispatch(&self, request: &Request<'_>, shopper: &Shopper) -> Result<Response, Problem> {
        let decoded = |id| percent_decode_str(id).decode_utf8_lossy().into_owned();
        match (Route::of(request.path).ok_or(Problem::NoSuchPage)?, request.method) {
            (Route::Home, "GET" | "HEAD") => self.home_page(shopper).await,
            (Route::Product(id), "GET" | "HEAD") => self.product_page(shopper, decoded(id)).await,
            (Route::ProductMeta(id), "GET") => self.product_meta(decoded(id)).await,
            (Route::Cart, "GET" | "HEAD") => self.cart_page(shopper).await,
            (Route::Cart, "POST") => self.add_to_cart(shopper, request).await,
            (Route::EmptyCart, "POST") => self.empty_cart(shopper).await,
            (Route::Checkout, "POST") => self.check_out(shopper, request).await,
            (Route::SetCurrency, "POST") => actions::set_currency(request),
            (Route::Logout, "GET") => Ok(actions::log_out(request)),
            (Route::Health, "GET" | "HEAD") => Ok(Response::ok(PLAIN_TEXT, "ok")),
            (Route::Robots, "GET" | "HEAD") => Ok(Response::ok(PLAIN_TEXT, "User-agent: *\nDisallow: /\n")),
            (Route::Asset(name), "GET" | "HEAD") => assets::serve(name, request.if_none_match),
            (route, _) => Err(Problem::WrongMethod { allowed: route.allowed_methods() }),
        }
    }
}
