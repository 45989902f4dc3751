//! What a job asks for in the way of graphics cards.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, OneOfBuilder, Schema, Type};

use crate::words::count;
use crate::{Gpu, Invalid};

const MAX_MODEL_CHARS: usize = 100;

/// A number of cards, and maybe their model. It is written `2`, or `a100:2`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value", into = "serde_json::Value")]
pub struct GpuRequest {
    pub count: u32,
    /// A part of the model's name, in lower case. It is safe to put into an option for Slurm.
    model: Option<String>,
}

impl GpuRequest {
    /// Asks for cards of any model.
    pub fn any(count: u32) -> Self {
        Self { count, model: None }
    }

    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Asks for another number of cards of the same model.
    pub fn with_count(&self, count: u32) -> Self {
        Self {
            count,
            model: self.model.clone(),
        }
    }

    /// Whether the card is of the model. A number in the model's name must be matched to its end,
    /// because an A10 is no A100.
    pub fn accepts(&self, card: &Gpu) -> bool {
        let Some(wanted) = &self.model else {
            return true;
        };
        let is_digit = |character: char| character.is_ascii_digit();
        card.model.match_indices(wanted).any(|(start, _)| {
            let rest = &card.model[start + wanted.len()..];
            !(wanted.ends_with(is_digit) && rest.starts_with(is_digit))
        })
    }

    /// Returns words such as `1 GPU` or `2 a100 GPUs`.
    pub fn describe(&self) -> String {
        match &self.model {
            Some(model) => count(self.count, &format!("{model} GPU")),
            None => count(self.count, "GPU"),
        }
    }
}

fn is_model(text: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    text.len() <= MAX_MODEL_CHARS
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(is_allowed)
}

impl FromStr for GpuRequest {
    type Err = Invalid;

    /// As in Slurm, a model without a number means one card.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let refusal = || {
            Invalid(format!(
                "\"{text}\" is not a number of GPUs. Write it like 2, or with a model like a100:2."
            ))
        };
        let lower = text.trim().to_lowercase().replace(' ', "_");
        if lower == "none" {
            return Ok(Self::any(0));
        }

        let (model, number) = match lower.split_once(':') {
            Some((model, number)) => (Some(model), number),
            None if lower.starts_with(|first: char| first.is_ascii_alphabetic()) => {
                (Some(&*lower), "1")
            }
            None => (None, &*lower),
        };
        if !model.is_none_or(is_model) {
            return Err(refusal());
        }
        Ok(Self {
            count: number.parse().map_err(|_| refusal())?,
            model: model.map(Into::into),
        })
    }
}

impl fmt::Display for GpuRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.model {
            Some(model) => write!(f, "{model}:{}", self.count),
            None => self.count.fmt(f),
        }
    }
}

impl TryFrom<serde_json::Value> for GpuRequest {
    type Error = Invalid;

    fn try_from(json: serde_json::Value) -> Result<Self, Invalid> {
        match json {
            serde_json::Value::String(text) => text.parse(),
            serde_json::Value::Number(number) => number.to_string().parse(),
            _ => Err(Invalid(
                "GPUs are given as a number, or as a text like \"a100:2\"".into(),
            )),
        }
    }
}

impl From<GpuRequest> for serde_json::Value {
    fn from(request: GpuRequest) -> Self {
        match request.model {
            Some(_) => request.to_string().into(),
            None => request.count.into(),
        }
    }
}

impl utoipa::PartialSchema for GpuRequest {
    fn schema() -> RefOr<Schema> {
        OneOfBuilder::new()
            .item(
                ObjectBuilder::new()
                    .schema_type(Type::Integer)
                    .minimum(Some(0)),
            )
            .item(ObjectBuilder::new().schema_type(Type::String))
            .description(Some(
                "A number of GPUs, or a model and a number, as in `a100:2`.",
            ))
            .into()
    }
}

impl utoipa::ToSchema for GpuRequest {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_a_number_or_a_model_with_a_number() {
        for (text, json) in [
            ("2", "2"),
            (" A100:2", "\"a100:2\""),
            ("Tesla T4", "\"tesla_t4:1\""),
            ("2080:3", "\"2080:3\""),
            ("none", "0"),
        ] {
            let request: GpuRequest = text.parse().unwrap();
            assert_eq!(serde_json::to_string(&request).unwrap(), json);
            assert_eq!(serde_json::from_str::<GpuRequest>(json).unwrap(), request);
        }
        for text in [
            "",
            "-1",
            "1.5",
            "a100:",
            ":2",
            "2:a100",
            "a,b:1",
            "a\n:1",
            "gpu:a100:2",
        ] {
            assert!(text.parse::<GpuRequest>().is_err(), "{text}");
        }
        assert!(serde_json::from_str::<GpuRequest>("true").is_err());
    }

    #[test]
    fn a_model_is_any_part_of_a_name_that_does_not_cut_a_number_short() {
        let card = Gpu {
            id: "GPU-1".into(),
            model: "nvidia_a100-sxm4-40gb".into(),
            memory_mb: None,
        };
        let accepts = |text: &str| text.parse::<GpuRequest>().unwrap().accepts(&card);
        assert!(accepts("1") && accepts("a100") && accepts("nvidia") && accepts("40gb:1"));
        assert!(!accepts("a10") && !accepts("h100"));
    }
}
