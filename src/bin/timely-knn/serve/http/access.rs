//! Who may ask: whoever has the token or, without one, the programs and pages of this machine.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, ensure};
use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::request::Parts;
use hyper::{StatusCode, Uri};
use sha2::digest::CtOutput;
use sha2::{Digest, Sha256};

use crate::serve::refusal::Refusal;

pub const TOKEN_VARIABLE: &str = "TIMELY_KNN_TOKEN";

pub enum Access {
    /// Digests have one length, and this type compares them in constant time.
    Token(CtOutput<Sha256>),
    /// The host that `--listen` names is this machine's too.
    Loopback(String),
}

impl Access {
    /// `addresses` are what `listen` resolves to.
    pub fn new(token: Option<&str>, listen: &str, addresses: &[SocketAddr]) -> Result<Self> {
        if let Some(token) = token.map(str::trim) {
            ensure!(
                !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
                "{TOKEN_VARIABLE} must be ASCII, without spaces, and not empty"
            );
            return Ok(Self::Token(digest(token)));
        }
        ensure!(
            addresses.iter().all(|address| is_loopback(address.ip())),
            "other machines could reach {listen}: set {TOKEN_VARIABLE} to a long random text, or listen on 127.0.0.1"
        );
        Ok(Self::Loopback(listen.rsplit_once(':').map_or(listen, |(host, _)| host).to_owned()))
    }

    /// An `open` route needs no token.
    pub fn admit(&self, request: &Parts, open: bool) -> Result<(), Refusal> {
        match self {
            Self::Token(_) if open => Ok(()),
            Self::Token(token) => {
                let given = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
                match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
                    Some((_, given)) if digest(given.trim()) == *token => Ok(()),
                    Some(_) => Err(Refusal::new(StatusCode::UNAUTHORIZED, "the token is wrong")),
                    None => Err(Refusal::new(StatusCode::UNAUTHORIZED, "send the token: Authorization: Bearer TOKEN")),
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
                let mut named = [HOST, ORIGIN].into_iter().flat_map(|name| request.headers.get_all(name));
                let local = named.all(|value| Uri::try_from(value.as_bytes()).is_ok_and(|uri| is_own(&uri)))
                    && (request.uri.authority().is_none() || is_own(&request.uri));
                let foreign = || format!("the Host or Origin is not this machine's: to allow it, set {TOKEN_VARIABLE}");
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
