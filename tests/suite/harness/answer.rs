//! The room's answers, and assertions about them.

use http::HeaderMap;
use serde_json::Value;

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Answer {
    pub async fn of(response: reqwest::Response) -> Self {
        Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.text().await.unwrap(),
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn assert_accepted(&self) {
        assert_eq!((self.status, self.body.as_str()), (204, ""));
    }

    #[track_caller]
    pub fn json_of(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        if self.body.is_empty() { Value::Null } else { self.json() }
    }

    /// An error of publishing or of the API. `cause` is a part of the message.
    #[track_caller]
    pub fn assert_error(&self, status: u16, cause: &str) {
        let error = self.json_of(status);
        assert!(
            error["error"].is_string() && error["message"].as_str().unwrap().contains(cause),
            "{cause:?} is not in {error}"
        );
    }

    /// `cause` is a part of the message.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, code: &str, cause: &str) {
        assert_eq!(self.status, status, "{}", self.body);
        assert_eq!(self.json()["error"], code, "{}", self.body);
        assert!(
            self.json()["message"].as_str().unwrap().contains(cause),
            "{cause:?} is not in {}",
            self.body
        );
        assert_eq!(
            self.headers.get("www-authenticate").is_some_and(|scheme| scheme == "Posta"),
            status == 401
        );
    }
}
