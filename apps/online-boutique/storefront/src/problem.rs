//! What can go wrong with a request, and the page that says so.

use boutique_messages::Failure;

use crate::forms::Mistake;
use crate::http::Response;
use crate::views::{Page, ProblemPage};

#[derive(Debug)]
pub enum Problem {
    NoSuchPage,
    WrongMethod { allowed: &'static str },
    InvalidForm(Vec<Mistake>),
    FailedCall(Failure),
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self::FailedCall(failure)
    }
}

impl Problem {
    #[cold]
    pub fn into_response(self) -> Response {
        let page = |status, title, cause, mistakes| Response {
            status,
            ..ProblemPage { status, title, cause, mistakes }.to_response()
        };
        match &self {
            Self::NoSuchPage => page(404, "Nothing on this shelf", "there is no page at this address", &[]),
            Self::WrongMethod { allowed } => {
                page(405, "Not this way in", "this address does not take that kind of request", &[])
                    .with_header("allow", *allowed)
            }
            Self::InvalidForm(mistakes) => {
                page(422, "Please check the form", "go back, put this right and send it again", mistakes)
            }
            Self::FailedCall(failure) => page(500, "That did not go through", &failure.message, &[]),
        }
    }
}
