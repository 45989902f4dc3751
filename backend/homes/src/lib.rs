//! Keeps home folders and groups' folders as real directories.
//!
//! ```text
//! ROOT/skep-homes-id   a random number, by which the server and the nodes recognise ROOT
//! ROOT/users/ID        a home folder
//! ROOT/groups/NAME     a group's folder
//! ```
//!
//! Jobs change these directories at any moment, and are assumed to be hostile. So every path is
//! resolved beneath an open handle, nothing is opened in a way that can wait, and no walk recurses.
//! All functions here block.
//!
//! | Module | What it holds |
//! |---|---|
//! | `root`, `ownership` | the folder of homes, and whose ids the work is done under |
//! | `walk`, `names` | the one way through a tree, and how odd names are shown |
//! | `account`, `measure` | what a folder holds, and may hold |
//! | `folder` | listing, reading, adding, moving and deleting on a user's behalf |
//! | `backup` | the folders' part of a backup |

mod account;
mod backup;
mod digests;
mod error;
mod folder;
mod measure;
mod names;
mod ownership;
mod root;
#[cfg(test)]
mod tests;
mod walk;

pub use account::{Account, DiskRoom, MAX_FILES};
pub use backup::pack::Omissions;
pub use backup::unpack::Unpacker;
pub use error::{Error, Result};
pub use folder::adding::{IfPresent, NewFile};
pub use folder::listing::{Entry, Found, Kind, Page, Selection, Tree};
pub use folder::moving::Moved;
pub use folder::{Folder, OpenFile};
pub use measure::{Usage, usage_of};
pub use root::{Place, Root};
pub use skep_files::Amount;

/// The folder of homes has this name in the data folder, and in a backup.
pub const HOMES_FOLDER: &str = "homes";

/// Returns text that no other call returns, for an id or a temporary name.
pub fn random_text() -> String {
    let mut bytes = [0; 12];
    getrandom::fill(&mut bytes).expect("Linux has random numbers");
    hex::encode(bytes)
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("no holder of this lock panics")
}
