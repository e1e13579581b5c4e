//! `keelmq init`: a CA, and the certificates and settings of each member and of an administrator.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use keelmq_client::ClientConfig;
use keelmq_local::ADMINISTRATOR;
use keelmq_model::split_address;
use keelmq_tls::private::write_new;
use keelmq_tls::{Authority, Files, Holder};

use crate::certificate::{CLIENT_CONFIG, Life, quoted, write_client_config};
use crate::serve::Members;

const AUTHORITY: &str = "ca";
const MEMBER_CONFIG: &str = "keelmq.toml";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The queue manager's name
    #[arg(long, value_name = "NAME")]
    qmgr: String,
    /// All 1, 3 or 5 members, as a=ADDR,b=ADDR,c=ADDR
    #[arg(long, value_name = "LIST", default_value = "a=localhost:1414")]
    members: String,
    /// Another name or IP address at which clients call the members, such as a load balancer's. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    host: Vec<String>,
    /// The directory of an existing CA. Queue managers that have channels to each other can share one
    /// [default: a new one]
    #[arg(long, value_name = "DIR")]
    ca: Option<PathBuf>,
    /// Each member's data directory, on its own machine [default: data, beside its settings]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    life: Life,
    /// Where to write it all
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { qmgr, out, life, .. } = arguments;
    let members = Members::from(arguments.members.clone()).parse()?;
    arguments.check(&members)?;
    // Everything is worked out before anything is written.
    let plan = |(name, address): &(String, String)| {
        let (host, _) = split_address(address).context("bad members")?;
        let hosts = [host, "localhost", "127.0.0.1", "::1"].map(String::from);
        let holder = Holder::member(qmgr, &[&hosts[..1], &arguments.host, &hosts[1..]].concat()).map_err(Error::msg)?;
        Ok((out.join(name), holder, arguments.settings(name, address, &members)?))
    };
    let plans = members.iter().map(plan).collect::<Result<Vec<_>>>()?;
    let authority = match &arguments.ca {
        Some(directory) => Authority::open(directory)?,
        None => Authority::create(&out.join(AUTHORITY))?,
    };
    for (directory, holder, settings) in plans {
        authority.issue(&holder, life.duration(), &directory)?;
        write_new(&directory.join(MEMBER_CONFIG), settings)?;
    }
    let directory = out.join(ADMINISTRATOR);
    authority.issue(&Holder::user(ADMINISTRATOR).map_err(Error::msg)?, life.duration(), &directory)?;
    write_client_config(&directory, Some(connection_list(&members)))?;
    arguments.advise(&members);
    Ok(())
}

impl Arguments {
    fn check(&self, members: &[(String, String)]) -> Result<()> {
        ensure!([1, 3, 5].contains(&members.len()), "a queue manager has 1, 3 or 5 members, not {}", members.len());
        for (index, (name, address)) in members.iter().enumerate() {
            ensure!(![AUTHORITY, ADMINISTRATOR, ".", ".."].contains(&&**name), "a member cannot be named {name} here");
            for (other, others_address) in &members[..index] {
                ensure!(!other.eq_ignore_ascii_case(name), "member {name} is listed twice");
                ensure!(others_address != address, "members {other} and {name} have the same address, {address}");
                ensure!(
                    self.data.as_ref().is_none_or(|data| data.is_relative()) || host(address) != host(others_address),
                    "members {other} and {name} are on one host, and so cannot both use --data; leave it out"
                );
            }
        }
        let names = members.iter().map(|(name, _)| &**name).chain([ADMINISTRATOR]);
        for directory in names.chain(self.ca.is_none().then_some(AUTHORITY)).map(|name| self.out.join(name)) {
            let is_free = directory.read_dir().map_or(!directory.exists(), |mut files| files.next().is_none());
            ensure!(is_free, "{directory:?} exists already, and keys are never replaced; use another --out");
        }
        Ok(())
    }

    fn settings(&self, name: &str, address: &str, members: &[(String, String)]) -> Result<String> {
        let entries: Vec<_> = members.iter().map(|(name, address)| format!("{name}={address}")).collect();
        let data = self.data.as_deref().unwrap_or(Path::new("data")).to_str().context("bad data: it is not UTF-8")?;
        let values = [
            ("qmgr", &*self.qmgr),
            ("name", name),
            ("members", &entries.join(",")),
            ("listen", &listen_address(address)),
            ("data", data),
            ("administrator", ADMINISTRATOR),
        ];
        let lines: String = values.map(|(key, value)| format!("{key} = {}\n", toml::Value::from(value))).concat();
        // Members and clients have the same keys for these.
        let files = ClientConfig::default().with_files(Files::in_directory(Path::new(""))).to_toml()?;
        Ok(format!("# For `keelmq serve --config`. Paths are relative to this file.\n{lines}{files}"))
    }

    fn advise(&self, members: &[(String, String)]) {
        let authority = quoted(&self.ca.clone().unwrap_or_else(|| self.out.join(AUTHORITY)));
        println!("Wrote the keys and settings of {} to {}.\n", self.qmgr, quoted(&self.out));
        println!("Copy each member's directory to its machine, and run it there:");
        for (name, address) in members {
            println!(
                "  keelmq serve --config {}  # on {}",
                quoted(&self.out.join(name).join(MEMBER_CONFIG)),
                host(address)
            );
        }
        println!("\nThen, as the administrator:");
        println!("  export KEELMQ_CLIENT_CONFIG={}", quoted(&self.out.join(ADMINISTRATOR).join(CLIENT_CONFIG)));
        println!("  keelmq status\n\nTo give an application a certificate:");
        let (conn, out) = (quoted(connection_list(members).as_ref()), quoted(&self.out.join("app")));
        println!("  keelmq certificate issue --ca {authority} --user app --conn {conn} --out {out}");
        println!("\nWhoever has {authority} can become any user. Keep it safe, and off the members' machines.");
    }
}

fn connection_list(members: &[(String, String)]) -> String {
    members.iter().map(|(_, address)| address.as_str()).collect::<Vec<_>>().join(",")
}

fn host(address: &str) -> &str {
    split_address(address).map_or(address, |(host, _)| host)
}

/// A machine's own name may lead to loopback there, and its public address may be a router's. So unless the address
/// is meant for this machine alone, a member listens on every interface.
fn listen_address(address: &str) -> String {
    let Some((host, port)) = split_address(address) else { return address.into() };
    match host.parse::<IpAddr>() {
        Ok(ip) if ip.is_loopback() => address.into(),
        Ok(IpAddr::V6(_)) => format!("[::]:{port}"),
        _ if host.eq_ignore_ascii_case("localhost") => address.into(),
        _ => format!("0.0.0.0:{port}"),
    }
}
