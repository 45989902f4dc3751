//! An HTTP response, with the checks that tests make of it.

use reqwest::header::HeaderMap;
use serde_json::Value;

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    /// Checks the status.
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }

    /// Checks that something was created, and returns its id.
    #[track_caller]
    pub fn id(self) -> i64 {
        self.expect(201).json()["id"].as_i64().unwrap()
    }

    /// Returns the id of the job that a page's form has made, which ends the redirect's address.
    #[track_caller]
    pub fn leads_to_job(self) -> i64 {
        let redirect = self.expect(303);
        let address = redirect.header("location").split("?with").next().unwrap();
        let id = address.rsplit(['/', '=']).next().unwrap();
        id.parse().unwrap()
    }

    /// Returns a header's value, or an empty string if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    /// Checks that this is a problem document with this status and code, and returns its detail.
    #[track_caller]
    pub fn refusal(self, status: u16, code: &str) -> String {
        let reply = self.expect(status);
        assert_eq!(reply.header("content-type"), "application/problem+json");
        assert_eq!(reply.json()["code"], code);
        reply.json()["detail"].as_str().unwrap().into()
    }
}
