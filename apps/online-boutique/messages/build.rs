//! Turns `boutique.proto` into message types, with an `Rpc` implementation for each method.

use std::error::Error;

use prost_build::{Config, Service, ServiceGenerator};

struct RpcImplementations;

impl ServiceGenerator for RpcImplementations {
    fn generate(&mut self, service: Service, code: &mut String) {
        let host = service.proto_name.to_lowercase();
        for method in &service.methods {
            let (request, reply) = (&method.input_type, &method.output_type);
            let path = format!("/{}.{}/{}", service.package, service.proto_name, method.proto_name);
            code.push_str(&format!(
                "impl crate::Rpc for {request} {{
                    type Reply = {reply};
                    const SERVICE: &'static str = {host:?};
                    const PATH: &'static str = {path:?};
                }}\n"
            ));
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=boutique.proto");
    let descriptors = protox::compile(["boutique.proto"], ["."])?;
    Config::new().service_generator(Box::new(RpcImplementations)).compile_fds(descriptors)?;
    Ok(())
}
