//! Receives the files of an assignment or of a hand-in.

use axum::extract::Request;
use skep_engine::{Engine, Error, Result, Upload};
use skep_model::User;
use skep_protocol::transfer::ListedFile;
use utoipa::ToSchema;

use crate::http::multipart::{is_multipart, read_file, read_list, read_multipart, unreadable};

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the multipart body")]
pub(super) struct FolderUpload {
    /// This part is JSON. It gives the modes of the files, and any files that are named by digest
    /// and have no part.
    manifest: Option<Vec<ListedFile>>,
    /// There is one part for each file. Its file name is its path in the folder.
    #[schema(value_type = Option<Vec<String>>, format = Binary)]
    file: Vec<Vec<u8>>,
}

/// Returns the files in a request's body. A body that is not multipart has none.
pub(super) async fn read_upload(engine: &Engine, user: &User, request: Request) -> Result<Upload> {
    let mut upload = engine.content.uploads.begin(user);
    if !is_multipart(request.headers()) {
        return Ok(upload);
    }

    let mut parts = read_multipart(engine, request).await?;
    let mut manifest = None;
    while let Some(part) = parts.next_field().await.map_err(unreadable)? {
        match part.name().unwrap_or_default() {
            "file" => read_file(&mut upload, part).await?,
            "manifest" if manifest.is_none() => {
                manifest = Some(read_list(&mut upload, part).await?);
            }
            other => {
                let detail = format!("Unexpected part \"{other}\". Send a \"file\" for each file.");
                return Err(Error::invalid(detail));
            }
        }
    }
    if let Some(manifest) = manifest {
        upload.apply_list(manifest).await?;
    }
    Ok(upload)
}
