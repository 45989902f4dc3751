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

impl Gpu {
    /// Returns a maker's or an admin's name for a model in the form of [`Self::model`].
    pub fn model_from(name: &str) -> String {
        let words: Vec<&str> = name.split_whitespace().collect();
        words.join("_").to_lowercase()
    }
}

/// How busy a card is at one time. Some cards give only one of the two figures.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GpuReading {
    /// The card's id.
    pub id: String,
    /// The part of the time in which the card computed, from 0 to 1.
    pub load: Option<f32>,
    pub memory_used_mb: Option<u64>,
}
