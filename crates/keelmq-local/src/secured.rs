//! Certificates for a queue manager of child processes, and the ways for its administrator to reach it.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use keelmq_client::{ClientConfig, Options};
use keelmq_model::split_address;
use keelmq_proto::Dialer;
use keelmq_tls::private::write_over;
use keelmq_tls::{Authority, Files, Holder, USUAL_LIFE};

use crate::{LocalQueueManager, Member};

/// The user that a secured queue manager starts with.
pub const ADMINISTRATOR: &str = "admin";
const PARTNERS_GRANTS: [&str; 4] = [
    "OBJTYPE(QMGR) AUTHADD(CONNECT,SETALL)",
    "OBJTYPE(QUEUE) PROFILE('**') AUTHADD(PUT,SETALL)",
    "OBJTYPE(RQMNAME) PROFILE('**') AUTHADD(PUT,SETALL)",
    "OBJTYPE(TOPIC) PROFILE('**') AUTHADD(PUB,SETALL)",
];

impl LocalQueueManager {
    /// From their next start the members take only TLS, under a CA of their own.
    pub fn secure(&mut self) -> Result<Authority> {
        let authority = Authority::open_or_create(&self.directory.join("tls/ca"))?;
        self.secure_with(&authority).map(|()| authority)
    }

    /// The same under a CA that others may share. Set any advertised addresses first.
    pub fn secure_with(&mut self, authority: &Authority) -> Result<()> {
        for member in &mut self.members {
            let addresses = member.advertised.iter().chain([&member.address]);
            let hosts = addresses.filter_map(|address| Some(split_address(address)?.0));
            let hosts: Vec<_> = hosts.chain(["localhost", "127.0.0.1"]).map(String::from).collect();
            let directory = self.directory.join("tls").join(&member.name);
            provide(authority, &Holder::member(&self.name, &hosts).map_err(Error::msg)?, &hosts, &directory)?;
            member.tls = Some(Files::in_directory(&directory));
        }
        let directory = self.directory.join("tls").join(ADMINISTRATOR);
        provide(authority, &Holder::user(ADMINISTRATOR).map_err(Error::msg)?, &[], &directory)?;
        let config = ClientConfig { conn: Some(self.connection_list()), ..ClientConfig::default() };
        let path = directory.join("client.toml");
        write_over(&path, config.with_files(Files::in_directory(Path::new(""))).to_toml()?)?;
        (self.dialer, self.client_config) = (ClientConfig::read(&path)?.dialer()?, Some(path));
        Ok(())
    }

    /// Lets any queue manager under the CA put anywhere, as any may when there are no certificates.
    pub async fn trust_partners(&self) -> Result<()> {
        if self.client_config.is_none() {
            return Ok(());
        }
        let session = self.options()?.administrative().connect().await?;
        for grant in PARTNERS_GRANTS {
            session.command(keelmq_mqsc::command(&format!("SET AUTHREC GROUP('qmgrs') {grant}"))?).await?;
        }
        Ok(session.close().await?)
    }

    /// The administrator's `--client-config`, if it is secured.
    pub fn client_config(&self) -> Option<&PathBuf> {
        self.client_config.as_ref()
    }

    /// An administrator's, whether it is secured or not.
    pub fn dialer(&self) -> &Dialer {
        &self.dialer
    }

    /// An administrator's, whether it is secured or not.
    pub fn options(&self) -> Result<Options> {
        Ok(Options::new(&self.connection_list())?.with_dialer(self.dialer.clone()))
    }
}

/// A directory that is kept from an earlier run keeps its key.
fn provide(authority: &Authority, holder: &Holder, hosts: &[String], directory: &Path) -> Result<()> {
    match Files::in_directory(directory).certificate.filter(|path| path.exists()) {
        Some(path) => authority.renew(&path, hosts, USUAL_LIFE)?,
        None => authority.issue(holder, USUAL_LIFE, directory)?,
    };
    Ok(())
}

impl Member {
    pub(crate) fn tls_flags(&self) -> Vec<String> {
        let Some(Files { certificate, key, ca, crl }) = &self.tls else { return Vec::new() };
        let files = [("cert", certificate), ("key", key), ("ca", ca), ("crl", crl)];
        let flags =
            files.into_iter().filter_map(|(name, path)| Some(format!("--tls-{name}={}", path.as_ref()?.display())));
        flags.chain([format!("--administrator={ADMINISTRATOR}")]).collect()
    }
}
