//! Working on the cluster as on a login node.

mod bound_quota;
mod commands;
mod in_place;
mod notebook_jobs;
mod notebook_proxy;
mod terminals;
mod typed_input;

use crate::harness::User;

fn save(user: &User, path: &str, text: &str) {
    user.put(&format!("/api/v1/home/files/{path}"), text.as_bytes())
        .expect(200);
}

/// Returns the text of a file in the user's home folder, if there is such a file.
fn at_home(user: &User, path: &str) -> Option<String> {
    let reply = user.get(&format!("/api/v1/home/files/{path}"));
    (reply.status == 200).then(|| reply.text())
}
