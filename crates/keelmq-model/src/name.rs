use crate::ObjectKind;
use crate::limits::TOPIC_BYTES;

/// In the name of a manual cluster sender, this stands for the name of the full repository that answers.
pub const QUEUE_MANAGER_INSERT: &str = "+QMNAME+";

/// The profile whose `CRT` allows objects of any name to be defined.
pub const CLASS_PROFILE: &str = "@class";

/// Checks the name of a queue or a queue manager. The error says what is wrong with it.
pub fn check_name(name: &str) -> Result<(), String> {
    check_word(name, 48)
}

impl ObjectKind {
    /// Checks the name of an object of this kind.
    pub fn check_name(self, name: &str) -> Result<(), String> {
        const CHANNEL: usize = 20;
        match self {
            Self::Subscription | Self::SubscriptionStatus | Self::TopicStatus | Self::TopicString => {
                check_length(name.len(), TOPIC_BYTES, "bytes")
            }
            Self::ApplicationStatus => check_length(name.chars().count(), 28, "characters"),
            Self::ClusterSenderChannel | Self::Channel | Self::ChannelStatus | Self::ChannelActivity => {
                check_word(&name.replacen(QUEUE_MANAGER_INSERT, "_", 1), CHANNEL)
            }
            Self::ManagerStatus if name.is_empty() => Ok(()),
            Self::User | Self::Group => crate::user::check_user(name),
            Self::Security | Self::AuthorityRecord | Self::EntityAuthority if name.is_empty() => Ok(()),
            Self::ChannelRule => check_characters(name, CHANNEL, ". / _ % *"),
            Self::AuthorityRecord if name.eq_ignore_ascii_case(CLASS_PROFILE) => Ok(()),
            Self::AuthorityRecord => check_profile(name),
            _ if self.is_channel() => check_word(name, CHANNEL),
            _ => check_name(name),
        }
    }

    /// Checks a name in which a final `*` matches any ending.
    pub fn check_generic_name(self, name: &str) -> Result<(), String> {
        match name
            .strip_suffix('*')
            .filter(|_| !matches!(self, Self::Route | Self::AuthorityRecord | Self::EntityAuthority))
        {
            Some("") => Ok(()),
            Some(prefix) => self.check_name(prefix),
            _ => self.check_name(name),
        }
    }
}

fn check_length(length: usize, longest: usize, unit: &str) -> Result<(), String> {
    match length {
        0 => Err("the name is empty".into()),
        _ if length > longest => Err(format!("the name has {length} {unit}, and the limit is {longest}")),
        _ => Ok(()),
    }
}

fn check_profile(profile: &str) -> Result<(), String> {
    check_characters(profile, 48, ". / _ % * ?")?;
    let mut double = profile.split('.').filter(|qualifier| qualifier.contains("**"));
    match (double.next(), double.next()) {
        (None | Some("**"), None) => Ok(()),
        _ => Err("a profile may have ** once, as a whole part between dots".into()),
    }
}

fn check_word(name: &str, longest: usize) -> Result<(), String> {
    check_characters(name, longest, ". / _ %")
}

/// `signs` has blanks between them.
pub(crate) fn check_characters(name: &str, longest: usize, signs: &str) -> Result<(), String> {
    check_length(name.chars().count(), longest, "characters")?;
    match name
        .chars()
        .find(|character| *character == ' ' || !(character.is_ascii_alphanumeric() || signs.contains(*character)))
    {
        Some(character) => {
            Err(format!("the name {name:?} contains {character:?}; only letters, digits and {signs} are allowed"))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::check_name;

    #[test]
    fn errors_name_the_cause() {
        assert_eq!(check_name("Orders.eu/2_%"), Ok(()));
        assert_eq!(check_name(&"Q".repeat(48)), Ok(()));
        assert!(check_name(&"Q".repeat(49)).unwrap_err().contains("49 characters"));
        assert!(check_name("").unwrap_err().contains("empty"));
        assert!(check_name("A B").unwrap_err().contains("' '"));
    }
}
