//! Internal to Esker: objects in S3 and behind HTTP, through blocking calls.
//!
//! Nothing here is generic or asynchronous on the outside, so the network stack is compiled once. No message
//! holds a URL or a server's own words, either of which may hold a secret: the caller names the file.

mod credentials;
mod failure;
mod fields;
mod ini;
mod multipart;
mod netrc;
mod object;
mod place;
mod profile;
mod route;
mod session;
mod transport;
mod upload;
mod visitor;

pub use object::Object;
pub use upload::Target;

/// The most requests that one call has under way.
const CONCURRENCY: usize = 32;

/// Asked now and then while a call waits. An error ends the call.
pub type Interrupt<'a> = &'a dyn Fn() -> esker_error::Result<()>;
