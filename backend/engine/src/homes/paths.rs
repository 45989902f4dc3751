//! Reads paths in a home folder or a group's folder as people type them.

use skep_homes::Place;
use skep_model::home::{split_group, split_home};
use skep_model::{Action, FilePath, Setup, User};

use crate::access::{Resource, authorize, no_such_group};
use crate::{Error, Result};

/// Returns `None` for the top.
pub(crate) fn parse_place(typed: &str) -> Result<Option<FilePath>> {
    match typed
        .strip_prefix("~/")
        .unwrap_or(typed)
        .trim_end_matches('/')
    {
        "" | "." | "~" => Ok(None),
        path => Ok(Some(skep_intake::file_name(path)?)),
    }
}

/// Refuses the top.
pub(crate) fn parse_path(typed: &str) -> Result<FilePath> {
    parse_place(typed)?
        .ok_or_else(|| Error::invalid("Name a file or a folder, and not the whole home folder."))
}

/// Returns empty text for the top.
pub(crate) fn folder_text(place: &Option<FilePath>) -> &str {
    place.as_ref().map_or("", FilePath::as_str)
}

pub(crate) fn path_in(folder: &str, rest: &str) -> Result<FilePath> {
    Ok(format!("{folder}/{rest}").trim_matches('/').parse()?)
}

/// A path in a folder that the actor may use.
#[derive(Clone)]
pub(crate) struct Spot {
    pub place: Place,
    /// This is `None` for the top.
    pub path: Option<FilePath>,
}

impl Spot {
    /// Reads a path from the top of the actor's home folder, or one as a sandbox shows it.
    pub fn find(actor: &User, setup: &Setup, typed: &str) -> Result<Self> {
        let (owner, rest) = split_home(typed);
        authorize(
            actor,
            Action::View,
            Resource::Home(owner.unwrap_or(actor.name.as_str())),
        )?;
        let (Some(name), rest) = split_group(typed) else {
            return Ok(Self {
                place: Place::Home(actor.id),
                path: parse_place(rest)?,
            });
        };

        let group = setup
            .groups
            .iter()
            .find(|group| group.name.as_str() == name)
            .ok_or_else(|| no_such_group(name))?;
        authorize(actor, Action::View, Resource::GroupFolder(group))?;
        Ok(Self {
            place: Place::Group(group.name.clone()),
            path: parse_place(rest)?,
        })
    }

    /// Returns empty text for the top.
    pub fn text(&self) -> &str {
        folder_text(&self.path)
    }

    /// Refuses the top.
    pub fn named(&self) -> Result<FilePath> {
        parse_path(self.text())
    }
}

/// Returns the words for a folder in the middle of a sentence.
pub(crate) fn described(place: &Place) -> String {
    match place {
        Place::Home(_) => "your home folder".into(),
        Place::Group(group) => format!("the folder of the group {group}"),
    }
}
