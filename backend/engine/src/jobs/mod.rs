//! Submitting, controlling and looking at jobs, and the templates from which they can be made.

pub(crate) mod build_reuse;
mod comparison;
pub(crate) mod control;
pub(crate) mod diagnosis;
pub(crate) mod drafts;
pub(crate) mod files;
pub(crate) mod logs;
pub(crate) mod lookup;
pub(crate) mod records;
pub(crate) mod scaling;
pub(crate) mod sharing;
pub(crate) mod submission;
pub(crate) mod templates;
pub(crate) mod view;
