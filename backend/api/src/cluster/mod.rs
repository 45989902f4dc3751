//! The routes about the cluster as a whole.

mod health;
mod metrics;
mod nodes;
mod notice;
mod schedule;
mod setup;

use skep_engine::Engine;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) fn routes() -> OpenApiRouter<Engine> {
    OpenApiRouter::new()
        .routes(routes!(nodes::list))
        .routes(routes!(nodes::show, nodes::remove))
        .routes(routes!(nodes::revoke))
        .routes(routes!(nodes::drain))
        .routes(routes!(nodes::resume))
        .routes(routes!(nodes::add_join_token, nodes::join_tokens))
        .routes(routes!(nodes::revoke_join_token))
        .routes(routes!(health::overview))
        .routes(routes!(health::cluster_history))
        .routes(routes!(health::node_history))
        .routes(routes!(health::node_events))
        .routes(routes!(health::job_metrics))
        .routes(routes!(metrics::metrics))
        .routes(routes!(schedule::summary))
        .routes(routes!(schedule::timeline))
        .routes(routes!(schedule::usage))
        .routes(routes!(schedule::usage_csv))
        .routes(routes!(setup::queues))
        .routes(routes!(setup::put_queue, setup::delete_queue))
        .routes(routes!(setup::groups))
        .routes(routes!(setup::put_group, setup::delete_group))
        .routes(routes!(setup::put_member, setup::delete_member))
        .routes(routes!(setup::reservations))
        .routes(routes!(setup::put_reservation, setup::delete_reservation))
        .routes(routes!(setup::put_labels))
        .routes(routes!(notice::notice, notice::set_notice))
}
