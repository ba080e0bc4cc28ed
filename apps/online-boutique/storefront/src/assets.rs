//! The style sheet and the pictures, which are compiled into the program.

use crate::http::Response;
use crate::problem::Problem;

struct Asset {
    name: &'static str,
    content_type: &'static str,
    content: &'static str,
    checksum: u64,
}

macro_rules! asset {
    ($name:literal, $content_type:expr) => {{
        const CONTENT: &str = include_str!(concat!("../static/", $name));
        Asset { name: $name, content_type: $content_type, content: CONTENT, checksum: fnv1a(CONTENT) }
    }};
}

const SVG: &str = "image/svg+xml";

static ASSETS: [Asset; 12] = [
    asset!("shop.css", "text/css; charset=utf-8"),
    asset!("icon.svg", SVG),
    asset!("shopfront.svg", SVG),
    asset!("products/candle-holder.svg", SVG),
    asset!("products/hairdryer.svg", SVG),
    asset!("products/jar.svg", SVG),
    asset!("products/loafers.svg", SVG),
    asset!("products/mug.svg", SVG),
    asset!("products/shakers.svg", SVG),
    asset!("products/sunglasses.svg", SVG),
    asset!("products/tank-top.svg", SVG),
    asset!("products/watch.svg", SVG),
];

pub fn serve(name: &str, if_none_match: &str) -> Result<Response, Problem> {
    let asset = ASSETS.iter().find(|asset| asset.name == name).ok_or(Problem::NoSuchPage)?;
    let tag = ["\"", itoa::Buffer::new().format(asset.checksum), "\""].concat();
    let response = if if_none_match.contains(&tag) {
        Response::empty(304)
    } else {
        Response::ok(asset.content_type, asset.content)
    };
    // Private, because any response may also set the session cookie.
    Ok(response.with_header("etag", tag).with_header("cache-control", "private, max-age=3600"))
}

const fn fnv1a(text: &str) -> u64 {
    let (mut hash, mut rest) = (0xcbf2_9ce4_8422_2325_u64, text.as_bytes());
    while let [byte, tail @ ..] = rest {
        (hash, rest) = ((hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3), tail);
    }
    hash
}
