//! The rule that tells a queue manager's certificate from an application's.

use std::fmt;
use std::str::FromStr;

use keelmq_model::check_name;
use keelmq_model::distinguished::Name;

const BLANK: &str = "{qmgr}";

/// A subject with `{qmgr}` in one of its values, such as `OU={qmgr},O=Bank`. A certificate is a queue manager's if it
/// has every attribute, exactly, and only one value fits the blank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    text: String,
    keyword: String,
    before: String,
    after: String,
    others: Vec<(String, String)>,
}

impl Template {
    pub(crate) fn queue_manager_of(&self, subject: &Name) -> Option<String> {
        let mut attributes: Vec<_> = subject.attributes().collect();
        for (keyword, value) in &self.others {
            attributes.remove(attributes.iter().position(|attribute| *attribute == (keyword, value))?);
        }
        let values = attributes.iter().filter(|(keyword, _)| *keyword == self.keyword);
        let mut names = values.filter_map(|(_, value)| value.strip_prefix(&self.before)?.strip_suffix(&self.after));
        let name = names.next()?;
        (names.next().is_none() && check_name(name).is_ok()).then(|| name.into())
    }

    /// What the subject of this queue manager's certificates must hold.
    pub fn subject_of(&self, queue_manager: &str) -> String {
        self.text.replace(BLANK, queue_manager)
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = |cause: &str| format!("{text:?} is not a subject such as 'OU={BLANK},O=Bank': {cause}");
        let name = Name::parse(text).map_err(|cause| invalid(&cause.to_string()))?;
        let attributes = name.attributes().map(|(keyword, value)| (keyword.to_owned(), value.to_owned()));
        let (blanks, others): (Vec<_>, _) = attributes.partition(|(_, value)| value.contains(BLANK));
        if let [(keyword, value)] = &blanks[..]
            && let [before, after] = value.split(BLANK).collect::<Vec<_>>()[..]
        {
            let (before, after) = (before.into(), after.into());
            return Ok(Self { text: text.into(), keyword: keyword.clone(), before, after, others });
        }
        Err(invalid(&format!("it must have {BLANK} once")))
    }
}

impl Default for Template {
    fn default() -> Self {
        let (text, keyword, before) = (format!("CN=qmgr:{BLANK}"), "CN".into(), "qmgr:".into());
        Self { text, keyword, before, after: String::new(), others: Vec::new() }
    }
}

impl fmt::Display for Template {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(formatter)
    }
}
