//! Who may ask: whoever has a token or, without one, the programs and pages of this machine.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, ensure};
use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::request::Parts;
use hyper::{StatusCode, Uri};
use sha2::digest::CtOutput;
use sha2::{Digest, Sha256};

use crate::serve::refusal::Refusal;

/// The token that allows everything, and the one that allows reading.
pub const TOKEN_VARIABLES: [&str; 2] = ["TIMELY_KNN_TOKEN", "TIMELY_KNN_READ_TOKEN"];
const TOKEN_VARIABLE: &str = TOKEN_VARIABLES[0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Nothing,
    Reading,
    Writing,
}

/// What a request has, besides its headers.
pub struct Credentials {
    pub token_in_address: Option<String>,
    pub has_allowed_origin: bool,
}

pub enum Access {
    /// Digests have one length, and this type compares them in constant time.
    Tokens([Option<CtOutput<Sha256>>; 2]),
    /// The host that `--listen` names is this machine's too.
    Loopback(String),
}

impl Access {
    /// `addresses` are what `listen` resolves to.
    pub fn new(tokens: &[Option<String>; 2], listen: &str, addresses: &[SocketAddr]) -> Result<Self> {
        let tokens = tokens.each_ref().map(|token| token.as_deref().map(str::trim));
        for (token, name) in tokens.into_iter().zip(TOKEN_VARIABLES) {
            let is_plain = |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
            ensure!(token.is_none_or(is_plain), "{name} must be ASCII, without spaces, and not empty");
        }
        if tokens != [None; 2] {
            ensure!(tokens[0] != tokens[1], "{} must differ", TOKEN_VARIABLES.join(" and "));
            return Ok(Self::Tokens(tokens.map(|token| token.map(digest))));
        }
        ensure!(
            addresses.iter().all(|address| is_loopback(address.ip())),
            "other machines could reach {listen}: set {TOKEN_VARIABLE} to a long random text, or listen on 127.0.0.1"
        );
        Ok(Self::Loopback(listen.rsplit_once(':').map_or(listen, |(host, _)| host).to_owned()))
    }

    pub fn admit(&self, request: &Parts, credentials: Credentials, need: Need) -> Result<(), Refusal> {
        match self {
            Self::Tokens(_) if need == Need::Nothing => Ok(()),
            Self::Tokens([full, reading]) => {
                let given = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
                let bearer = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
                let bearer = bearer.map(|(_, token)| digest(token.trim()));
                // Addresses end up in logs and histories, so the token that can write never counts there.
                let (is_bearer, token) =
                    (bearer.is_some(), bearer.or(credentials.token_in_address.as_deref().map(digest)));
                let unknown = |message| Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
                match need {
                    _ if token.is_none() => unknown("send the token: Authorization: Bearer TOKEN"),
                    _ if is_bearer && token == *full => Ok(()),
                    Need::Reading if token == *reading => Ok(()),
                    _ if token == *reading => {
                        Err(Refusal::new(StatusCode::FORBIDDEN, "this token only allows reading"))
                    }
                    _ if is_bearer => unknown("the token is wrong"),
                    _ => unknown("access_token takes only the token that allows reading"),
                }
            }
            // A browser sends a foreign page's requests here too, under that page's name if its DNS says so.
            Self::Loopback(own) => {
                let is_own = |uri: &Uri| {
                    uri.authority().is_some_and(|authority| {
                        let host = authority.host();
                        let is_named = host.eq_ignore_ascii_case("localhost") || host.eq_ignore_ascii_case(own);
                        !authority.as_str().contains('@')
                            && (is_named || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback))
                    })
                };
                let names = [HOST].into_iter().chain((!credentials.has_allowed_origin).then_some(ORIGIN));
                let mut named = names.flat_map(|name| request.headers.get_all(name));
                let local = named.all(|value| Uri::try_from(value.as_bytes()).is_ok_and(|uri| is_own(&uri)))
                    && (request.uri.authority().is_none() || is_own(&request.uri));
                let foreign =
                    || format!("the Host or Origin is not this machine's: set {TOKEN_VARIABLE}, or see --allow-origin");
                local.then_some(()).ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, foreign()))
            }
        }
    }
}

fn digest(token: &str) -> CtOutput<Sha256> {
    CtOutput::new(Sha256::digest(token))
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}
