//! The admin's pages for queues, groups, reservations and labels. Each is a form above a list.

mod sections;

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error, SetupChange};
use skep_model::User;

use crate::web::extract::{Path, Query};
use crate::web::forms::{Presence, Typed};
use crate::web::once::see_and_say;
use crate::web::page::{Complaint, Result};
use crate::web::session::{Posted, Visitor};

struct Section {
    path: &'static str,
    title: &'static str,
    /// What the form is headed while it makes a new one.
    invitation: &'static str,
    advice: &'static str,
    /// In rows: each field's name, its label, its kind of input and its placeholder.
    fields: &'static [&'static [[&'static str; 4]]],
    columns: &'static [&'static str],
    items: fn(&Engine, &User) -> Vec<Item>,
    read: fn(&Typed) -> skep_engine::Result<SetupChange>,
    delete: Option<fn(String) -> SetupChange>,
}

struct Item {
    name: String,
    cells: Vec<String>,
    /// As it would be typed.
    typed: Typed,
}

#[derive(Template)]
#[template(path = "admin/setup.html")]
struct SetupPage<'a> {
    visitor: Visitor,
    section: &'static Section,
    items: Vec<Item>,
    typed: Typed,
    complaint: &'a Complaint,
}

fn section(visitor: &Visitor, path: &str) -> Result<&'static Section> {
    visitor.require_admin()?;
    Ok(sections::ALL
        .iter()
        .find(|section| section.path == path)
        .ok_or_else(|| Error::NotFound("page at this address".into()))?)
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(path): Path<String>,
    Query(query): Query<Typed>,
) -> Result {
    let section = section(&visitor, &path)?;
    let complaint = &Complaint::default();
    let mut items = (section.items)(&engine, &visitor.user);
    let mut typed = Typed::default();
    if let Some(item) = items.iter_mut().find(|item| item.name == query.get("edit")) {
        typed = std::mem::take(&mut item.typed);
        typed.0.insert("original".into(), typed.as_original());
        typed.0.retain(|_, value| !value.is_empty());
        typed
            .0
            .extend(["edit", "name"].map(|field| (field.into(), item.name.clone())));
    }
    Ok(complaint.respond(&SetupPage {
        visitor,
        section,
        items,
        typed,
        complaint,
    }))
}

/// The item as it is now, with what the user has changed in its form.
fn edited(typed: &Typed, items: &[Item]) -> skep_engine::Result<Typed> {
    let name = typed.get("edit");
    let item = items.iter().find(|item| item.name == name);
    let item = item.ok_or_else(|| {
        Error::Changed(format!(
            "{name} was deleted while this form was open, so nothing was changed."
        ))
    })?;

    let mut fields = item.typed.0.clone();
    fields.extend(typed.changes_to(&item.typed, Presence::EmptyIfAbsent)?.0);
    fields.insert("name".into(), name.into());
    // A box counts as ticked if its field is there at all.
    fields.retain(|_, value| !value.is_empty());
    Ok(Typed(fields))
}

pub(crate) async fn save(
    State(engine): State<Engine>,
    Path(path): Path<String>,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    let section = section(&visitor, &path)?;
    let items = (section.items)(&engine, &visitor.user);
    let is_taken = section.delete.is_some()
        && !typed.has("edit")
        && items
            .iter()
            .any(|item| Some(&*item.name) == typed.given("name"));
    let change = match typed.given("delete").zip(section.delete) {
        Some((name, delete)) => Ok(delete(name.into())),
        None if is_taken => Err(Error::NameTaken(
            "There is one of that name already. Edit it in the list below, or choose another name."
                .into(),
        )),
        None if typed.has("edit") => {
            edited(&typed, &items).and_then(|merged| (section.read)(&merged))
        }
        None => (section.read)(&typed),
    };
    match async {
        engine
            .cluster
            .setup
            .configure(&visitor.user, change?, typed.has("force"))
            .await
    }
    .await
    {
        Ok(_) => {
            let done = typed.given("delete").map_or_else(
                || format!("Saved {}.", typed.get("name").trim()),
                |name| format!("Deleted {name}."),
            );
            Ok(see_and_say(&format!("/admin/{path}"), done))
        }
        Err(error) => {
            let complaint = &Complaint::about(error);
            Ok(complaint.respond(&SetupPage {
                visitor,
                section,
                items,
                typed,
                complaint,
            }))
        }
    }
}
