//! Where the portal is within its host. Paths are written without that, and get it only as they go into a link.

use std::sync::OnceLock;

/// Shows as nothing, or like `/skep`.
pub(crate) static ROOT: Root = Root(OnceLock::new());

pub(crate) struct Root(OnceLock<String>);

impl Root {
    pub fn set(&self, root: &str) {
        self.0.get_or_init(|| root.into());
    }
}

impl std::fmt::Display for Root {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.get().map_or("", String::as_str))
    }
}
