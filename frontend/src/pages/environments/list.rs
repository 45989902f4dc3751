//! The list of environments, below the form that makes one.

use askama::Template;
use axum::extract::{Request, State};
use skep_api::{read_file, read_multipart, read_text};
use skep_engine::Engine;
use skep_protocol::rest::{Environment, NewEnvironment};

use crate::web::error::FormError;
use crate::web::forms::malformed;
use crate::web::page::{self, Result, redirect};
use crate::web::session::Visitor;

#[derive(Default)]
struct EnvironmentForm {
    name: String,
    packages: String,
    uses_conda: bool,
}

impl EnvironmentForm {
    fn to_request(&self) -> NewEnvironment {
        let lines = self
            .packages
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        NewEnvironment {
            name: self.name.trim().to_owned(),
            packages: lines.flat_map(packages_in).collect(),
            conda: self.uses_conda,
            queue: None,
        }
    }
}

/// A line is one requirement, which may have spaces, unless it is plainly a list of names.
fn packages_in(line: &str) -> Vec<String> {
    let words: Vec<&str> = line
        .split([' ', ','])
        .filter(|word| !word.is_empty())
        .collect();
    let is_package = |word: &&str| word.starts_with(|first: char| first.is_ascii_alphabetic());
    if words.iter().all(is_package) && !line.contains([';', '[']) && !line.contains(" install ") {
        words.into_iter().map(str::to_owned).collect()
    } else {
        vec![line.to_owned()]
    }
}

#[derive(Template)]
#[template(path = "environments/list.html")]
struct ListPage<'a> {
    visitor: Visitor,
    environments: Vec<Environment>,
    form: EnvironmentForm,
    form_error: &'a FormError,
}

async fn list_page(
    engine: &Engine,
    visitor: Visitor,
    form: EnvironmentForm,
    form_error: &FormError,
) -> Result {
    let environments = engine.environments.list(&visitor.user).await?;
    Ok(form_error.respond(&ListPage {
        visitor,
        environments,
        form,
        form_error,
    }))
}

pub(super) async fn show(State(engine): State<Engine>, visitor: Visitor) -> Result {
    list_page(
        &engine,
        visitor,
        EnvironmentForm::default(),
        &FormError::NONE,
    )
    .await
}

pub(super) async fn create(
    State(engine): State<Engine>,
    visitor: Visitor,
    request: Request,
) -> Result {
    let mut multipart = read_multipart(&engine, request).await?;
    visitor.check_multipart_csrf(&mut multipart).await?;

    let mut form = EnvironmentForm::default();
    let mut upload = engine.content.uploads.begin(&visitor.user);
    while let Some(field) = multipart.next_field().await.map_err(malformed)? {
        match field.name() {
            Some("name") => form.name = read_text(field).await?,
            Some("packages") => form.packages = read_text(field).await?,
            Some("installer") => form.uses_conda = read_text(field).await? == "conda",
            Some("file") => read_file(&mut upload, field).await?,
            _ => {}
        }
    }

    match engine
        .environments
        .create(&visitor.user, form.to_request(), upload)
        .await
    {
        Ok(environment) => Ok(redirect(&format!("/environments/{}", environment.id))),
        Err(error) => list_page(&engine, visitor, form, &error.into()).await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_packages_are_split_only_where_that_is_plain() {
        let form = EnvironmentForm {
            packages:
                "numpy, scipy>=1.11 tqdm\r\n\r\n# plots\r\npandas >= 2, < 3\r\ndask[array, bag]"
                    .into(),
            ..EnvironmentForm::default()
        };
        assert_eq!(
            form.to_request().packages,
            [
                "numpy",
                "scipy>=1.11",
                "tqdm",
                "pandas >= 2, < 3",
                "dask[array, bag]"
            ]
        );
    }
}
