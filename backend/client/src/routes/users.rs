//! The routes about nodes, users and the audit log.

use reqwest::Method;
use skep_model::{JobId, NodeName, UserName};
use skep_protocol::rest::{
    AuditEntry, AuditFilter, BrowserLogin, CreatedToken, Drain, Import, ImportOptions, JobMetrics,
    JoinToken, List, NewJoinToken, NewPassword, NewTemplate, NewToken, NewUser, Node, NodeEvent,
    Notice, OpenJoinToken, PasswordLink, Template, TemplateChange, Token, User, UserChange,
};

use crate::{Client, Error};

/// Each is a name, its arguments, a method and a path; then what it sends, and what it gets if anything.
macro_rules! calls {
    ($($name:ident($($arg:ident: $kind:ty),*) = $method:ident $path:literal $($with:ident($value:expr))* $(-> $answer:ty)?;)*) => {$(
        pub async fn $name(&self, $($arg: $kind),*) -> Result<calls!(@type $($answer)?), Error> {
            let request = self.request(Method::$method, &format!("api/v1/{}", format_args!($path)))$(.$with($value))*;
            calls!(@send self request $($answer)?)
        }
    )*};
    (@type) => { () };
    (@type $answer:ty) => { $answer };
    (@send $client:ident $request:ident) => { $client.send($request).await.map(drop) };
    (@send $client:ident $request:ident $answer:ty) => { $client.json($request).await };
}

impl Client {
    calls! {
        node(name: &NodeName) = GET "nodes/{name}" -> Node;
        node_events(name: &NodeName) = GET "nodes/{name}/events" -> List<NodeEvent>;
        drain_node(name: &NodeName, reason: String) = POST "nodes/{name}/drain" json(&Drain { reason }) -> Node;
        resume_node(name: &NodeName) = POST "nodes/{name}/resume" -> Node;
        revoke_node(name: &NodeName) = POST "nodes/{name}/revoke";
        remove_node(name: &NodeName, force: bool) = DELETE "nodes/{name}" query(&[("force", force)]);
        diagnosis(id: JobId) = GET "jobs/{id}/diagnosis" -> skep_protocol::rest::Diagnosis;
        ranks(id: JobId) = GET "jobs/{id}/ranks" -> List<skep_model::RankActivity>;
        profiles(id: JobId) = GET "jobs/{id}/profile" -> skep_protocol::rest::Profiles;
        scaling(id: JobId) = GET "jobs/{id}/scaling" -> skep_model::Scaling;
        templates() = GET "templates" -> List<Template>;
        save_template(new: &NewTemplate) = POST "templates" json(new) -> Template;
        publish_template(id: i64, published: bool) = PATCH "templates/{id}" json(&TemplateChange { published });
        delete_template(id: i64) = DELETE "templates/{id}";
        job_metrics(id: JobId) = GET "jobs/{id}/metrics" -> JobMetrics;
        join_tokens() = GET "join-tokens" -> List<OpenJoinToken>;
        add_join_token(new: &NewJoinToken) = POST "join-tokens" json(new) -> JoinToken;
        revoke_join_token(id: i64) = DELETE "join-tokens/{id}";
        users() = GET "users" -> List<User>;
        add_user(new: &NewUser) = POST "users" json(new) -> User;
        change_user(name: &UserName, change: &UserChange) = PATCH "users/{name}" json(change) -> User;
        delete_user(name: &UserName) = DELETE "users/{name}";
        import_users(csv: Vec<u8>, options: &ImportOptions) = POST "user-imports" query(options) body(csv) -> Import;
        set_password(name: &UserName, new: &NewPassword) = PUT "users/{name}/password" json(new);
        add_password_link(name: &UserName) = POST "users/{name}/password-link" -> PasswordLink;
        tokens(name: &UserName) = GET "users/{name}/tokens" -> List<Token>;
        add_token(name: &UserName, new: &NewToken) = POST "users/{name}/tokens" json(new) -> CreatedToken;
        revoke_token(name: &UserName, id: i64) = DELETE "users/{name}/tokens/{id}";
        logins(name: &UserName) = GET "users/{name}/logins" -> List<BrowserLogin>;
        end_login(name: &UserName, id: i64) = DELETE "users/{name}/logins/{id}";
        audit(filter: &AuditFilter) = GET "audit" query(filter) -> List<AuditEntry>;
        storage(user: Option<&UserName>) = GET "storage" query(&[("user", user)]) -> skep_protocol::rest::Storage;
        free_storage(request: &skep_protocol::rest::FreeStorage) = POST "storage/free" json(request) -> skep_protocol::rest::Freed;
        notice() = GET "notice" -> Notice;
        set_notice(text: String) = PUT "notice" json(&Notice { text });
    }
}
