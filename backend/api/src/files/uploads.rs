//! The routes by which a user sends large files in pieces, ahead of the request that uses them.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use skep_engine::Engine;
use skep_model::Digest;
use skep_protocol::rest::List;
use skep_protocol::transfer::{ContentOffer, MissingContent, Piece, Purpose};

use crate::http::caller::Caller;
use crate::http::extract::{JsonBody, Path, Query, body_stream};
use crate::http::problem::Result;

/// Ask which contents the server lacks.
///
/// It has those that are in your jobs, templates and home folder, and those that you have uploaded
/// in the last day. A submission or a home file can name those by their digests.
#[utoipa::path(
    post,
    path = "/api/v1/uploads",
    tag = "home",
    operation_id = "offer_contents",
    params(Purpose),
    request_body = ContentOffer,
    responses((
        status = 200,
        description = "The contents that the server does not have in full.",
        body = List<MissingContent>
    ))
)]
pub(super) async fn offer(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Query(purpose): Query<Purpose>,
    JsonBody(offer): JsonBody<ContentOffer>,
) -> Result<Json<List<MissingContent>>> {
    let digests = offer.contents.iter().map(|content| &content.digest);
    engine.homes.supply(&user, digests.collect()).await?;
    let missing = engine
        .content
        .uploads
        .missing(&user, offer, purpose)
        .await?;
    Ok(Json(missing.into()))
}

/// Upload a content, or a piece of it.
///
/// The body is its bytes from `offset` on. What arrives before a break is kept. An `offset` other
/// than what the server has received is refused with `changed`.
#[utoipa::path(
    put,
    path = "/api/v1/uploads/{digest}",
    tag = "home",
    operation_id = "upload_content",
    params(
        (
            "digest" = String,
            Path,
            description = "The BLAKE3 hash of the whole content, in lower-case hex."
        ),
        Piece
    ),
    request_body(content_type = "application/octet-stream"),
    responses((status = 204, description = "The piece has been added."))
)]
pub(super) async fn append(
    State(engine): State<Engine>,
    Caller(user): Caller,
    Path(digest): Path<Digest>,
    Query(piece): Query<Piece>,
    body: Body,
) -> Result<StatusCode> {
    engine
        .content
        .uploads
        .append(&user, digest, piece, body_stream(body))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
