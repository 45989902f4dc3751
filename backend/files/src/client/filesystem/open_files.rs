//! What the client keeps about a file while any program on this machine has it open.

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Mutex};

use crate::client::mapped::CleanPages;
use crate::client::page_cache::CachedFile;
use crate::lock;
use crate::protocol::{HandleId, NodeId};

/// One opening of a file.
pub(super) struct Handle {
    pub id: HandleId,
    /// This machine's copy of the file, if the file is an input.
    pub copy: Option<Arc<File>>,
    pub allows_writable_mapping: bool,
    pub uses_page_cache: bool,
}

#[derive(Default)]
struct OpenNode {
    handles: HashMap<HandleId, Handle>,
    /// The handles that use the page cache, in the order in which they were opened.
    cached_handles: Vec<HandleId>,
    /// This is present once the file has been opened in a way that allows a writable mapping.
    clean_pages: Option<Arc<Mutex<CleanPages>>>,
    cached: Arc<CachedFile>,
}

#[derive(Default)]
pub(super) struct OpenFiles(Mutex<HashMap<NodeId, OpenNode>>);

impl OpenFiles {
    pub fn add(&self, node: NodeId, handle: Handle) {
        let mut nodes = lock(&self.0);
        let open = nodes.entry(node).or_default();
        if handle.allows_writable_mapping {
            open.clean_pages.get_or_insert_default();
        }
        if handle.uses_page_cache {
            open.cached_handles.push(handle.id);
        }
        open.handles.insert(handle.id, handle);

        // The kernel knows the size from the lookup before the first open, which was not recorded.
        if open.handles.len() == 1 {
            open.cached.record_size(u64::MAX);
        }
    }

    pub fn remove(&self, node: NodeId, handle: HandleId) {
        let mut nodes = lock(&self.0);
        let Some(open) = nodes.get_mut(&node) else {
            return;
        };
        open.handles.remove(&handle);
        open.cached_handles.retain(|other| *other != handle);
        if open.handles.is_empty() {
            nodes.remove(&node);
        }
    }

    /// Records a size that the kernel is about to be told of, or has written up to.
    pub fn record_size(&self, node: NodeId, size: u64) {
        if let Some(open) = lock(&self.0).get(&node) {
            open.cached.record_size(size);
        }
    }

    pub fn local_copy(&self, node: NodeId, handle: HandleId) -> Option<Arc<File>> {
        lock(&self.0).get(&node)?.handles.get(&handle)?.copy.clone()
    }

    pub fn clean_pages(&self, node: NodeId) -> Option<Arc<Mutex<CleanPages>>> {
        lock(&self.0).get(&node)?.clean_pages.clone()
    }

    /// If any handle of the file uses the page cache, returns the file's state and such a handle.
    pub fn cached(&self, node: NodeId) -> Option<(Arc<CachedFile>, HandleId)> {
        let nodes = lock(&self.0);
        let open = nodes.get(&node)?;
        Some((open.cached.clone(), *open.cached_handles.last()?))
    }
}
