//! The values of a program's variables at a crash or a deadlock.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

/// The arguments and local variables of one call on one rank.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameVariables {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub variables: Vec<VariableValue>,
}

impl FrameVariables {
    pub const MAX_PER_RANK: usize = 4;
    pub const MAX_VARIABLES: usize = 32;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VariableValue {
    pub name: String,
    pub type_name: String,
    /// This is `None` if the value has been optimised away.
    pub value: Option<String>,
}

/// The arguments and local variables of one function, side by side across the ranks that were in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct VariableTable {
    pub function: String,
    pub file: Option<String>,
    /// A rank that has failed comes first.
    pub columns: Vec<VariableColumn>,
    /// The rows whose values differ come first.
    pub rows: Vec<VariableRow>,
    /// The number of ranks that are known to have been in the function, but have no column.
    pub omitted_ranks: u32,
}

/// Ranks that were at the same line, with the same values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct VariableColumn {
    pub ranks: Vec<u32>,
    pub line: Option<u32>,
    pub has_failed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct VariableRow {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    /// There is a value for each column. It is empty where the variable is not in scope, and null
    /// where the compiler has optimised it away.
    pub values: Vec<Option<String>>,
    /// The values that are known are not all the same.
    pub differs: bool,
}

impl VariableTable {
    /// These words stand in for a value that is null.
    pub const OPTIMISED_AWAY: &str = "optimised away";

    /// Returns a sentence on the ranks that have no column, if there are any.
    pub fn omission(&self) -> Option<String> {
        match self.omitted_ranks {
            0 => None,
            1 => Some("1 more rank is not shown.".into()),
            ranks => Some(format!("{ranks} more ranks are not shown.")),
        }
    }

    /// Returns the rows that have a value to show. [`Self::advice`] names the others.
    pub fn known_rows(&self) -> impl Iterator<Item = &VariableRow> {
        self.rows
            .iter()
            .filter(|row| row.values.iter().flatten().any(|value| !value.is_empty()))
    }

    /// Names the variables whose values the tables lack, if there are any, and says how to see them.
    pub fn advice(tables: &[Self]) -> Option<String> {
        let rows = tables.iter().flat_map(|table| &table.rows);
        let names: BTreeSet<&str> = rows
            .filter(|row| row.values.contains(&None))
            .map(|row| row.name.as_str())
            .collect();
        if names.is_empty() {
            return None;
        }
        let names = Vec::from_iter(names).join(", ");
        Some(format!(
            "The compiler has optimised away {names}. To see every value, build with the flag -O0."
        ))
    }
}

impl VariableColumn {
    /// Returns words such as `ranks 0-3` or `rank 2 (failed)`.
    pub fn heading(&self) -> String {
        let ranks = words::ranks(self.ranks.iter().copied());
        if self.has_failed {
            format!("{ranks} (failed)")
        } else {
            ranks
        }
    }
}
