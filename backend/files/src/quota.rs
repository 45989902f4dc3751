//! How a server holds an export to a quota.

/// A number of bytes and of files. Folders and links count as files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Amount {
    pub bytes: u64,
    pub files: u64,
}

/// The account of what one export holds. Its methods are called for each write, so they must not
/// wait for a disk or a database.
pub trait Quota: Send + Sync {
    /// Counts `amount` as used, or returns false if that would pass the quota.
    fn try_grow(&self, amount: Amount) -> bool;

    /// Counts `amount` as free again.
    fn shrink(&self, amount: Amount);

    fn used(&self) -> Amount;

    /// Returns the most that the export may hold.
    fn limit(&self) -> Amount;
}
