//! The path at which the portal lies within its host. The code writes paths without it, and adds it
//! only when a path goes into a link or a redirect.

use std::sync::OnceLock;

/// This displays as nothing, or as a path such as `/skep`.
pub(crate) static ROOT: RootPath = RootPath(OnceLock::new());

pub(crate) struct RootPath(OnceLock<String>);

impl RootPath {
    pub fn set(&self, root: &str) {
        self.0.get_or_init(|| root.into());
    }
}

impl std::fmt::Display for RootPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.get().map_or("", String::as_str))
    }
}
