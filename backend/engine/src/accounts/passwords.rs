//! Hashes and checks passwords, and slows down whoever keeps guessing.
//!
//! Only failures count. They count against a name at one address, and against that address as a
//! whole, so nobody can lock a user out from elsewhere.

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

use crate::upload::blocking;
use crate::{Error, Result};

const MIN_PASSWORD_CHARS: usize = 8;
const MAX_PASSWORD_BYTES: usize = 1024;

/// An address, and a name or none for all names.
type Guesser = (IpAddr, Option<String>);

pub(crate) struct Passwords {
    /// A hash takes 19 MiB and a core, so a flood of logins must queue.
    hashing: Semaphore,
    /// Apart, so that a directory that hangs does not keep local admins out.
    asking: Semaphore,
    failures_by_name: DefaultKeyedRateLimiter<Guesser>,
    failures_by_address: DefaultKeyedRateLimiter<Guesser>,
    barred_until: Mutex<HashMap<Guesser, Instant>>,
}

impl Default for Passwords {
    fn default() -> Self {
        let limiter = |burst, then_every_s| {
            let quota =
                Quota::with_period(Duration::from_secs(then_every_s)).zip(NonZeroU32::new(burst));
            RateLimiter::keyed(
                quota
                    .map(|(quota, burst)| quota.allow_burst(burst))
                    .expect("neither number is zero"),
            )
        };
        // A whole class may sit behind one address.
        Self {
            hashing: Semaphore::new(2),
            asking: Semaphore::new(8),
            failures_by_name: limiter(5, 30),
            failures_by_address: limiter(100, 2),
            barred_until: Mutex::default(),
        }
    }
}

pub(crate) fn check_strength(password: &str) -> std::result::Result<(), Invalid> {
    let is_fine =
        password.chars().count() >= MIN_PASSWORD_CHARS && password.len() <= MAX_PASSWORD_BYTES;
    is_fine.then_some(()).ok_or_else(|| {
        Invalid(format!(
            "A password needs at least {MIN_PASSWORD_CHARS} characters, and at most {MAX_PASSWORD_BYTES} bytes."
        ))
    })
}

/// With no `hash` it fails just as slowly, so that timing does not show which names exist.
pub(crate) async fn verify(password: String, hash: Option<String>) -> Result<bool> {
    blocking(move || {
        let Some(hash) = hash else {
            return Ok(Argon2::default()
                .hash_password(password.as_bytes())
                .is_ok_and(|_| false));
        };
        Ok(Argon2::default()
            .verify_password(
                password.as_bytes(),
                &PasswordHash::new(&hash).map_err(Error::internal)?,
            )
            .is_ok())
    })
    .await
}

impl Passwords {
    pub async fn hash(&self, password: String) -> Result<String> {
        check_strength(&password)?;
        let _turn = self.hashing.acquire().await;
        blocking(move || {
            Ok(Argon2::default()
                .hash_password(password.as_bytes())
                .map_err(Error::internal)?
                .to_string())
        })
        .await
    }

    /// Runs `check` unless this guesser is barred, and counts it if it finds nobody.
    pub async fn attempt<T>(
        &self,
        from: IpAddr,
        name: &str,
        source: AccountSource,
        check: impl Future<Output = Result<Option<T>>>,
    ) -> Result<Option<T>> {
        let guessers = [
            (
                from,
                Some(name.to_ascii_lowercase().chars().take(64).collect()),
            ),
            (from, None),
        ];
        self.refuse_if_barred(&guessers)?;
        let _turn = if source == AccountSource::Local {
            &self.hashing
        } else {
            &self.asking
        }
        .acquire()
        .await;
        // Again, for guesses that were sent all at once.
        self.refuse_if_barred(&guessers)?;
        check.await.inspect(|found| {
            if found.is_none() {
                self.count_failure(guessers)
            }
        })
    }

    fn refuse_if_barred(&self, guessers: &[Guesser]) -> Result<()> {
        let barred = self
            .barred_until
            .lock()
            .expect("no holder of this lock panics");
        match guessers
            .iter()
            .filter_map(|guesser| barred.get(guesser)?.checked_duration_since(Instant::now()))
            .max()
        {
            Some(left) => Err(Error::Throttled(left.as_secs() + 1)),
            None => Ok(()),
        }
    }

    fn count_failure(&self, guessers: [Guesser; 2]) {
        let mut barred = self
            .barred_until
            .lock()
            .expect("no holder of this lock panics");
        barred.retain(|_, until| *until > Instant::now());
        for (guesser, limiter) in guessers
            .into_iter()
            .zip([&self.failures_by_name, &self.failures_by_address])
        {
            limiter.retain_recent();
            if let Err(too_soon) = limiter.check_key(&guesser) {
                barred.insert(
                    guesser,
                    Instant::now() + too_soon.wait_time_from(limiter.clock().now()),
                );
            }
        }
    }
}
