use sure::{Request, Response};

fn main() {
    let target = std::env::var("TARGET").unwrap_or_else(|_| "World".into());
    sure::serve(async move |_: Request| Response::text(format!("Hello {target}!\n")))
}
