//! The routes about courses, their assignments and quizzes, hand-ins and grades.

mod assignments;
mod catalogue;
mod grades;
mod hand_ins;
mod members;
mod quiz_attempts;
mod quizzes;
mod regrades;
mod upload;

use skep_engine::Engine;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) fn routes() -> OpenApiRouter<Engine> {
    OpenApiRouter::new()
        .routes(routes!(catalogue::list))
        .routes(routes!(catalogue::show, catalogue::set, catalogue::delete))
        .routes(routes!(catalogue::copy))
        .routes(routes!(catalogue::add_introduction))
        .routes(routes!(catalogue::self_study))
        .routes(routes!(members::list, members::add_class_list))
        .routes(routes!(members::remove))
        .routes(routes!(members::join_open))
        .routes(routes!(members::invitation, members::join))
        .routes(routes!(members::set_nickname))
        .routes(routes!(assignments::list))
        .routes(routes!(
            assignments::show,
            assignments::push,
            assignments::delete
        ))
        .routes(routes!(assignments::reschedule))
        .routes(routes!(assignments::file))
        .routes(routes!(assignments::start))
        .routes(routes!(assignments::copy_to_home))
        .routes(routes!(hand_ins::submit, hand_ins::list))
        .routes(routes!(hand_ins::show))
        .routes(routes!(hand_ins::file))
        .routes(routes!(hand_ins::archive))
        .routes(routes!(hand_ins::comment))
        .routes(routes!(hand_ins::delete_comment))
        .routes(routes!(grades::due))
        .routes(routes!(grades::list))
        .routes(routes!(grades::export))
        .routes(routes!(grades::history))
        .routes(routes!(grades::progress))
        .routes(routes!(grades::extend))
        .routes(routes!(grades::adjust))
        .routes(routes!(grades::leaderboard))
        .routes(routes!(regrades::start, regrades::show, regrades::discard))
        .routes(routes!(regrades::apply))
        .merge(quiz_routes())
}

fn quiz_routes() -> OpenApiRouter<Engine> {
    OpenApiRouter::new()
        .routes(routes!(quizzes::list))
        .routes(routes!(quizzes::show, quizzes::set, quizzes::delete))
        .routes(routes!(quizzes::export, quizzes::import))
        .routes(routes!(quizzes::results))
        .routes(routes!(quizzes::extend))
        .routes(routes!(quiz_attempts::start))
        .routes(routes!(quiz_attempts::show, quiz_attempts::save))
        .routes(routes!(quiz_attempts::submit))
        .routes(routes!(quiz_attempts::run))
}
