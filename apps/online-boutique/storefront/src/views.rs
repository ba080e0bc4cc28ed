//! What each template is given. Askama escapes every value that it writes.

use askama::Template;
use boutique_messages::{Address, Advert, CartItem, Currencies, CurrencyCode, Order, Product};

use crate::forms::Mistake;
use crate::http::Response;
use crate::price::{self, Offered, Price};

pub trait Page: Template {
    /// Enough for the usual page, so that the buffer need not grow.
    const CAPACITY: usize;

    fn to_response(&self) -> Response {
        let mut html = String::with_capacity(Self::CAPACITY);
        self.render_into(&mut html).expect("these templates call nothing that fails");
        Response::ok("text/html; charset=utf-8", html)
    }
}

/// The currency menu and the cart's badge.
pub struct Toolbar {
    supported: Currencies,
    chosen: CurrencyCode,
    cart_size: u64,
}

impl Toolbar {
    pub fn new(supported: Currencies, chosen: CurrencyCode, cart: &[CartItem]) -> Self {
        Self { supported, chosen, cart_size: cart.iter().map(|item| u64::from(item.quantity)).sum() }
    }

    fn menu(&self) -> impl Iterator<Item = &'static Offered> {
        self.supported.codes.iter().filter_map(|&code| price::offered(CurrencyCode(code)))
    }

    fn chosen_is_offered(&self) -> bool {
        price::offered(self.chosen).is_some()
    }
}

#[derive(Template)]
#[template(path = "home.html")]
pub struct HomePage<'a> {
    pub toolbar: Toolbar,
    pub shelf: Vec<(&'a Product, Price)>,
}

impl Page for HomePage<'_> {
    const CAPACITY: usize = 11_500;
}

#[derive(Template)]
#[template(path = "product.html")]
pub struct ProductPage {
    pub toolbar: Toolbar,
    pub product: Product,
    pub price: Price,
    pub recommended: Vec<Product>,
    pub advert: Option<Advert>,
}

impl Page for ProductPage {
    const CAPACITY: usize = 9_000;
}

pub struct CartLine {
    pub product: Product,
    pub quantity: u32,
    pub total: Price,
}

#[derive(Template)]
#[template(path = "cart.html")]
pub struct CartPage {
    pub toolbar: Toolbar,
    pub lines: Vec<CartLine>,
    pub shipping: Price,
    pub total: Price,
    pub recommended: Vec<Product>,
}

impl Page for CartPage {
    const CAPACITY: usize = 21_000;
}

#[derive(Template)]
#[template(path = "order.html")]
pub struct OrderPage<'a> {
    pub order: &'a Order,
    pub address: Option<&'a Address>,
    pub shipping: Price,
    pub total: Price,
    pub recommended: Vec<Product>,
}

impl Page for OrderPage<'_> {
    const CAPACITY: usize = 8_000;
}

#[derive(Template)]
#[template(path = "problem.html")]
pub struct ProblemPage<'a> {
    pub status: u16,
    pub title: &'a str,
    pub cause: &'a str,
    pub mistakes: &'a [Mistake],
}

impl Page for ProblemPage<'_> {
    const CAPACITY: usize = 5_000;
}
