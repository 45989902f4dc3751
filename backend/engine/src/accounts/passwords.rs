//! Hashes and checks passwords, and slows down whoever keeps guessing.
//!
//! Only failures count. They count against a name at one address, and against that address as a whole.
//! So nobody can lock a user out from elsewhere.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use skep_model::{AccountSource, Invalid};
use tokio::sync::Semaphore;

use crate::support::{blocking, lock};
use crate::{Error, Result};

const MIN_PASSWORD_CHARS: usize = 8;
const MAX_PASSWORD_BYTES: usize = 1024;
const MAX_NAME_CHARS: usize = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Guesser {
    address: IpAddr,
    /// With no name, this stands for the guesses at all names.
    name: Option<String>,
}

pub(crate) struct Passwords {
    /// A hash takes 19 MiB and a core, so a flood of logins must queue.
    hashing: Semaphore,
    /// Logins through the directory queue apart, so that a directory that hangs does not keep local admins out.
    asking_directory: Semaphore,
    /// Logins through single sign-on queue apart for the same reason.
    asking_provider: Semaphore,
    failures_by_name: DefaultKeyedRateLimiter<Guesser>,
    failures_by_address: DefaultKeyedRateLimiter<Guesser>,
    barred_until: Mutex<HashMap<Guesser, Instant>>,
}

/// Allows `burst` failures at once, and after that one in each period.
fn limiter(burst: u32, period_s: u64) -> DefaultKeyedRateLimiter<Guesser> {
    let quota = Quota::with_period(Duration::from_secs(period_s)).expect("the period is not zero");
    RateLimiter::keyed(quota.allow_burst(NonZeroU32::new(burst).expect("the burst is not zero")))
}

impl Default for Passwords {
    fn default() -> Self {
        Self {
            hashing: Semaphore::new(2),
            asking_directory: Semaphore::new(8),
            asking_provider: Semaphore::new(32),
            failures_by_name: limiter(5, 30),
            // A whole class may sit behind one address.
            failures_by_address: limiter(100, 2),
            barred_until: Mutex::default(),
        }
    }
}

pub(crate) fn check_strength(password: &str) -> std::result::Result<(), Invalid> {
    if password.chars().count() < MIN_PASSWORD_CHARS || password.len() > MAX_PASSWORD_BYTES {
        return Err(Invalid(format!(
            "A password needs at least {MIN_PASSWORD_CHARS} characters, and at most {MAX_PASSWORD_BYTES} bytes."
        )));
    }
    Ok(())
}

/// With no `hash` this fails just as slowly, so that timing does not show which names exist.
pub(crate) async fn verify_password(password: String, hash: Option<String>) -> Result<bool> {
    blocking(move || {
        let Some(hash) = hash else {
            let _ = std::hint::black_box(Argon2::default().hash_password(password.as_bytes()));
            return Ok(false);
        };
        let hash = PasswordHash::new(&hash).map_err(Error::internal)?;
        Ok(Argon2::default()
            .verify_password(password.as_bytes(), &hash)
            .is_ok())
    })
    .await
}

impl Passwords {
    pub async fn hash(&self, password: String) -> Result<String> {
        check_strength(&password)?;
        let _permit = self.hashing.acquire().await;
        blocking(move || {
            let hash = Argon2::default().hash_password(password.as_bytes());
            Ok(hash.map_err(Error::internal)?.to_string())
        })
        .await
    }

    /// Runs `check` unless this guesser is barred. It counts as a failure if it finds nobody.
    pub async fn attempt<T>(
        &self,
        from: IpAddr,
        name: &str,
        source: AccountSource,
        check: impl Future<Output = Result<Option<T>>>,
    ) -> Result<Option<T>> {
        let name = name
            .to_ascii_lowercase()
            .chars()
            .take(MAX_NAME_CHARS)
            .collect();
        let at_this_name = Guesser {
            address: from,
            name: Some(name),
        };
        let at_any_name = Guesser {
            address: from,
            name: None,
        };
        self.refuse_if_barred([&at_this_name, &at_any_name])?;

        let line = match source {
            AccountSource::Local => &self.hashing,
            AccountSource::Directory => &self.asking_directory,
            AccountSource::Oidc => &self.asking_provider,
        };
        let _permit = line.acquire().await;
        // Guesses that were sent all at once have all passed the first check.
        self.refuse_if_barred([&at_this_name, &at_any_name])?;

        let found = check.await?;
        if found.is_none() {
            self.count_failure(at_this_name, &self.failures_by_name);
            self.count_failure(at_any_name, &self.failures_by_address);
        }
        Ok(found)
    }

    fn refuse_if_barred(&self, guessers: [&Guesser; 2]) -> Result<()> {
        let barred = lock(&self.barred_until);
        let times_left = guessers
            .into_iter()
            .filter_map(|guesser| barred.get(guesser)?.checked_duration_since(Instant::now()));
        match times_left.max() {
            Some(left) => Err(Error::Throttled(left.as_secs() + 1)),
            None => Ok(()),
        }
    }

    fn count_failure(&self, guesser: Guesser, limiter: &DefaultKeyedRateLimiter<Guesser>) {
        let mut barred = lock(&self.barred_until);
        barred.retain(|_, until| *until > Instant::now());
        limiter.retain_recent();
        if let Err(too_soon) = limiter.check_key(&guesser) {
            let wait = too_soon.wait_time_from(limiter.clock().now());
            barred.insert(guesser, Instant::now() + wait);
        }
    }
}
