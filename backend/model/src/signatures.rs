//! What a rank's record says about the sizes and the types of its data.

use serde::{Deserialize, Serialize};

use crate::CommunicatorId;
use crate::words::count;

/// An index into [`crate::RankRecords::datatypes`].
pub type DatatypeRow = u32;

/// A datatype that the rank has used. The default stands for one that is not known.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Datatype {
    /// The words for it in a sentence, such as `MPI_INT` or `a derived datatype`.
    pub name: String,
    pub is_predefined: bool,
    pub bytes: u64,
    /// The pattern of basic types that it repeats, unless it may match any type.
    pub signature: Option<String>,
    pub signature_bytes: u64,
}

/// What one member of a collective such as `MPI_Gatherv` sends to another, or receives from it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct PairBlock {
    pub is_sent: bool,
    pub communicator: CommunicatorId,
    pub ordinal: u64,
    pub site: u32,
    pub peer: u32,
    pub bytes: u64,
    pub datatype: DatatypeRow,
}

/// Hashes of all the blocks in a communicator's collectives. If the members agree, the wrapping sum
/// of each over all members is zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Balances {
    pub sizes: u64,
    /// This is `None` if a block had a type that may match any other.
    pub types: Option<u64>,
}

/// The function behind a reduction that the program has made with `MPI_Op_create`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnReduction {
    /// A hash of the program's path. Only the functions of one program can be compared.
    pub program: u64,
    pub function: u64,
}

impl Datatype {
    /// Gives a size in the count that the user wrote, as in `4 MPI_INT`.
    pub fn amount(&self, bytes: u64) -> String {
        let Some(elements) = bytes.checked_div(self.bytes) else {
            return match bytes {
                0 => "0 elements".into(),
                _ => count(bytes, "byte"),
            };
        };
        if self.is_predefined {
            return format!("{elements} {}", self.name);
        }

        let total = match (&self.signature, bytes.checked_div(self.signature_bytes)) {
            (Some(signature), Some(repeats)) => format!("{repeats} {signature}"),
            _ => count(bytes, "byte"),
        };
        format!("{elements} of {} ({total} in all)", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_given_in_the_count_that_was_written() {
        let column = Datatype {
            name: "a derived datatype".into(),
            is_predefined: false,
            bytes: 16,
            signature: Some("MPI_INT".into()),
            signature_bytes: 4,
        };
        let packed = Datatype {
            signature: None,
            ..column.clone()
        };

        assert_eq!(
            column.amount(32),
            "2 of a derived datatype (8 MPI_INT in all)"
        );
        assert_eq!(
            packed.amount(32),
            "2 of a derived datatype (32 bytes in all)"
        );
        assert_eq!(Datatype::default().amount(32), "32 bytes");
    }
}
