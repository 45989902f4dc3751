//! Graphics cards, which jobs book whole.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One card of a node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Gpu {
    /// This names the card on its node, also after a reboot. It is the maker's UUID, or the device
    /// file of a card that was declared by hand.
    pub id: String,
    /// The model in lower case, with `_` for blanks, such as `nvidia_a100-sxm4-40gb`. A job may ask
    /// for any part of it.
    pub model: String,
    pub memory_mb: Option<u64>,
}
