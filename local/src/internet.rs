//! A stand-in for the internet, for the tests and the benchmark: HTTPS names under
//! `example.net`, with real TLS from an authority of its own, all served on loopback.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use postroom_outbound::Resolver;
use postroom_runtime::tls::Tls;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::ServerSessionMemoryCache;
use tokio_rustls::TlsAcceptor;

pub const DOMAIN: &str = "example.net";

/// Passes the address guard, and is never dialled: [`Resolver::route`] replaces it.
pub const PUBLIC_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(93, 184, 215, 14));

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "postroom local authority");
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?))
    }

    pub fn certificate(&self) -> &[u8] {
        self.0.der()
    }

    /// A client configuration that trusts this authority and no other.
    pub fn client(&self) -> Result<Tls> {
        Tls::trusting(vec![self.0.der().clone()]).map_err(|error| anyhow!(error))
    }

    /// A server with a certificate for `names`, which may be wildcards.
    pub fn server(&self, names: &[&str]) -> Result<TlsAcceptor> {
        let key = KeyPair::generate()?;
        let names: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
        let certificate = CertificateParams::new(names)?.signed_by(&key, &self.0)?;
        let mut config =
            ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(
                    vec![certificate.der().clone()],
                    PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
                )?;
        // One server stands in for many, so it remembers as many sessions as they would.
        config.session_storage = ServerSessionMemoryCache::new(1 << 16);
        Ok(Arc::new(config).into())
    }
}

/// Resolves every name to one server on loopback.
#[derive(Debug)]
pub struct OneServer {
    pub port: u16,
}

#[async_trait]
impl Resolver for OneServer {
    async fn lookup(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Ok(vec![PUBLIC_ADDRESS])
    }

    fn route(&self, _: IpAddr) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }
}
