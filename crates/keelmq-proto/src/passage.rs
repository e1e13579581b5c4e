//! A way to a member from inside its own process.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::{fmt, io};

use tokio::io::DuplexStream;

/// Makes connections that the member serves as it does any other. Only clones are equal.
#[derive(Clone)]
pub struct Passage(Arc<dyn Fn() -> io::Result<DuplexStream> + Send + Sync>);

impl Passage {
    pub fn new(open: impl Fn() -> io::Result<DuplexStream> + Send + Sync + 'static) -> Self {
        Self(Arc::new(open))
    }

    pub(crate) fn open(&self) -> io::Result<DuplexStream> {
        (self.0)()
    }
}

impl PartialEq for Passage {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Passage {}

impl Hash for Passage {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.0).cast::<()>().hash(hasher);
    }
}

impl fmt::Debug for Passage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Passage")
    }
}
