//! The AutoCluster and Variables stanzas of an IBM MQ ini file.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Ini {
    pub(super) cluster: Option<String>,
    pub(super) repository_names: [Option<String>; 2],
    pub(super) repository_connames: [Option<String>; 2],
    pub(super) variables: BTreeMap<String, String>,
    /// The names of the other stanzas.
    pub(super) unused: Vec<String>,
}

impl Ini {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let (mut ini, mut stanza) = (Self::default(), None);
        let mut has_auto_cluster = false;
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            }
            match (line.split_once('='), line.strip_suffix(':'), stanza.as_deref()) {
                (Some((key, value)), _, Some("autocluster")) => {
                    ini.set(key.trim(), value.trim()).with_context(|| format!("line {number}"))?;
                }
                (Some((key, value)), _, Some("variables")) => {
                    ini.variables.insert(key.trim().to_uppercase(), value.trim().into());
                }
                (Some(_), _, Some(_)) => {}
                (Some(_), _, None) => bail!("line {number}: a stanza, such as AutoCluster:, must come first"),
                (None, Some(name), _) => match stanza.insert(name.trim().to_lowercase()).as_str() {
                    "autocluster" => has_auto_cluster = true,
                    "variables" => {}
                    _ => ini.unused.push(name.into()),
                },
                (None, None, _) => bail!("line {number}: {line:?} is neither Stanza: nor Name=value"),
            }
        }
        if has_auto_cluster && ini.cluster.is_none() {
            bail!("the AutoCluster stanza has no ClusterName");
        }
        Ok(ini)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        // IBM's manual spells the names both ways.
        let setting = match key.to_lowercase().as_str() {
            "type" if value.eq_ignore_ascii_case("uniform") => return Ok(()),
            "type" => bail!("the Type of an AutoCluster must be Uniform, not {value:?}"),
            "clustername" => &mut self.cluster,
            "repository1name" | "repositoryname1" => &mut self.repository_names[0],
            "repository2name" | "repositoryname2" => &mut self.repository_names[1],
            "repository1conname" => &mut self.repository_connames[0],
            "repository2conname" => &mut self.repository_connames[1],
            _ => bail!("AutoCluster has no setting {key:?}"),
        };
        *setting = Some(value.into());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_stanzas_are_read_and_others_named() {
        let text = "# Shop\nLog:\n  LogType=CIRCULAR\nAutoCluster:\n  Type=Uniform\n  ClusterName = SHOP\n\n\
                    \tRepository2Name=B\n  repository2conname=b(1),c(2)\nVariables:\n  CONNAME=a(1414)\n";
        let expected = Ini {
            cluster: Some("SHOP".into()),
            repository_names: [None, Some("B".into())],
            repository_connames: [None, Some("b(1),c(2)".into())],
            variables: [("CONNAME".into(), "a(1414)".into())].into(),
            unused: vec!["Log".into()],
        };
        assert_eq!(Ini::parse(text).unwrap(), expected);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("Type=Uniform", "line 1: a stanza"),
            ("AutoCluster:\nType=Other", "line 2: the Type"),
            ("AutoCluster:\nCluster=A", "line 2: AutoCluster has no setting"),
            ("AutoCluster:\nType=Uniform", "no ClusterName"),
            ("[AutoCluster]", "neither"),
        ] {
            assert!(format!("{:#}", Ini::parse(text).unwrap_err()).contains(cause), "{text}");
        }
    }
}
