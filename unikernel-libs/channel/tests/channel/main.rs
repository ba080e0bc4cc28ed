//! Endpoints and a keeper on private memory. One binary, so that the support code is built once.

mod calls;
mod deaths;
mod garbage;
mod pressure;
#[path = "../../../pool/tests/support/seeded.rs"]
mod seeded;
mod simulation;
mod stops;
mod support;
