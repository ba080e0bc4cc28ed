pub mod actor;
pub mod domain;
pub mod heap;
pub mod script;
pub mod world;
