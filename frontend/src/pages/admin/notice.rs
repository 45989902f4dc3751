//! The admin's page for the notice that every page shows.

use askama::Template;
use axum::extract::State;
use skep_engine::Engine;

use crate::web::error::FormError;
use crate::web::forms::Posted;
use crate::web::page::{Result, html, redirect};
use crate::web::session::Visitor;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct NoticeForm {
    text: String,
}

#[derive(Template)]
#[template(path = "admin/notice.html")]
struct NoticePage {
    visitor: Visitor,
    text: String,
    form_error: FormError,
}

pub(super) async fn show(State(engine): State<Engine>, visitor: Visitor) -> Result {
    visitor.require_admin()?;
    Ok(html(&NoticePage {
        visitor,
        text: engine.notice.get().text,
        form_error: FormError::NONE,
    }))
}

pub(super) async fn save(
    State(engine): State<Engine>,
    Posted(visitor, form): Posted<NoticeForm>,
) -> Result {
    visitor.require_admin()?;
    match engine.notice.set(&visitor.user, &form.text).await {
        Ok(_) => Ok(redirect("/admin/notice")),
        Err(error) => {
            let page = NoticePage {
                visitor,
                text: form.text,
                form_error: error.into(),
            };
            Ok(page.form_error.respond(&page))
        }
    }
}
