//! The front end with the real back ends' logic behind it. These tests cover what a running node
//! cannot show on demand: a service that fails, and an ad that is never late.

mod in_process;

use boutique_storefront::{Request, Response, Storefront};

use crate::in_process::InProcess;

const MUG_PAGE: &str = "/product/6E92ZMYYFZ";
const ORDER: &str = "email=buyer%40example.com&street_address=12+Test+Road&zip_code=12345&city=Testville\
    &state=TS&country=Testland&credit_card_number=4111111111111111&credit_card_expiration_month=1\
    &credit_card_expiration_year=2099&credit_card_cvv=123";

struct Shop {
    services: InProcess,
    storefront: Storefront<InProcess>,
}

impl Shop {
    /// A shop whose one shopper has a mug in the cart.
    fn new() -> Self {
        let services = InProcess::default();
        let shop = Self { storefront: Storefront::new(services.clone()), services };
        assert_eq!(shop.post("/cart", "product_id=6E92ZMYYFZ&quantity=1").status, 302);
        shop
    }

    fn with_broken(methods: &[&'static str]) -> Self {
        let shop = Self::new();
        shop.services.0.borrow_mut().broken = methods.to_vec();
        shop
    }

    fn send(&self, request: Request) -> Response {
        self.services.0.borrow_mut().calls.clear();
        let request = Request { cookie: "shop_session-id=test; shop_currency=EUR", ..request };
        pollster::block_on(self.storefront.respond(&request))
    }

    fn get(&self, path: &str) -> Response {
        self.send(Request { method: "GET", path, ..Request::default() })
    }

    fn post(&self, path: &str, form: &str) -> Response {
        self.send(Request { method: "POST", path, body: form.as_bytes(), ..Request::default() })
    }

    /// The calls that the last request led to.
    fn calls(&self) -> Vec<&'static str> {
        self.services.0.borrow().calls.clone()
    }
}

#[test]
fn pages_make_the_calls_and_have_the_sizes_of_the_original_shop() {
    let shop = Shop::new();
    let check = |page: Response, calls: usize, bytes: usize| {
        assert_eq!((page.status, shop.calls().len()), (200, calls));
        assert!(page.body.len().abs_diff(bytes) < bytes / 20, "{} bytes, not {bytes}", page.body.len());
    };
    check(shop.get("/"), 13, 10_500);
    check(shop.get(MUG_PAGE), 12, 8_000);
    check(shop.get("/cart"), 13, 16_500);
    check(shop.post("/cart/checkout", ORDER), 18, 7_000);
}

#[test]
fn a_mug_in_euros_costs_what_it_does_in_the_original_shop() {
    let shop = Shop::new();
    for page in [shop.get("/cart"), shop.post("/cart/checkout", ORDER)] {
        assert!(page.body.contains(r#"id="shipping">€7.95<"#) && page.body.contains(r#"id="total">€15.90<"#));
    }
}

#[test]
fn a_product_page_shows_an_ad_of_its_category() {
    assert!(
        Shop::new().get("/product/OLJCESPC7Z").body.contains(r#"id="advert" href="/product/1YMWWN1N4O""#)
    );
}

#[test]
fn pages_do_without_ads_and_recommendations() {
    let shop = Shop::with_broken(&["GetAds", "ListRecommendations"]);
    for page in [shop.get("/"), shop.get(MUG_PAGE), shop.get("/cart"), shop.post("/cart/checkout", ORDER)] {
        assert_eq!(page.status, 200);
        assert!(!page.body.contains("advert") && !page.body.contains("recommended"));
    }
}

#[test]
fn any_other_failed_call_fails_the_page() {
    for method in ["GetSupportedCurrencies", "GetCart", "Convert"] {
        for path in ["/", MUG_PAGE, "/cart"] {
            let page = Shop::with_broken(&[method]).get(path);
            assert_eq!(page.status, 500);
            assert!(page.body.contains(&format!("{method} is broken")));
        }
    }
    assert_eq!(Shop::with_broken(&["GetProduct"]).get("/product-meta/6E92ZMYYFZ").status, 500);
}

#[test]
fn a_checkout_stops_at_the_step_that_fails() {
    for (failing, next) in [("Convert", "Charge"), ("Charge", "ShipOrder"), ("ShipOrder", "EmptyCart")] {
        let shop = Shop::with_broken(&[failing]);
        assert_eq!(shop.post("/cart/checkout", ORDER).status, 500);
        assert!(!shop.calls().contains(&next), "{next} followed a failed {failing}");
    }
}

#[test]
fn an_order_stands_if_only_the_last_steps_fail() {
    let shop = Shop::with_broken(&["EmptyCart", "SendOrderConfirmation"]);
    assert_eq!(shop.post("/cart/checkout", ORDER).status, 200);
}

#[test]
fn what_a_shopper_types_is_escaped() {
    let shop = Shop::new();
    let order = format!("street_address=<x>&city=<x>&state=<x>&country=<x>&{ORDER}");
    for (page, count) in [(shop.get("/product/%3Cx%3E"), 1), (shop.post("/cart/checkout", &order), 4)] {
        assert!(!page.body.contains("<x>"));
        assert_eq!(page.body.matches("&#60;x&#62;").count(), count);
    }
}

#[test]
fn a_referer_cannot_break_the_location_header() {
    let shop = Shop::new();
    let location = |referer| {
        let (path, query) = ("/setCurrency", "currency_code=JPY");
        shop.send(Request { method: "POST", path, query, referer, ..Request::default() }).headers.remove(0)
    };
    assert_eq!(location("/cart?a=b"), ("location", "/cart?a=b".into()));
    for referer in ["", "/\r\nset-cookie: a=b", "/\0", &"/".repeat(2049)] {
        assert_eq!(location(referer), ("location", "/".into()));
    }
}
