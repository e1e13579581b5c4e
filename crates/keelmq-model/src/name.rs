use crate::ObjectKind;
use crate::limits::TOPIC_BYTES;

/// In the name of a manual cluster sender, this stands for the name of the full repository that answers.
pub const QUEUE_MANAGER_INSERT: &str = "+QMNAME+";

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
            Self::ClusterSenderChannel | Self::Channel | Self::ChannelStatus => {
                check_word(&name.replacen(QUEUE_MANAGER_INSERT, "_", 1), CHANNEL)
            }
            _ if self.is_channel() => check_word(name, CHANNEL),
            _ => check_name(name),
        }
    }

    /// Checks a name in which a final `*` matches any ending.
    pub fn check_generic_name(self, name: &str) -> Result<(), String> {
        match name.strip_suffix('*').filter(|_| self != Self::Route) {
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

fn check_word(name: &str, longest: usize) -> Result<(), String> {
    check_length(name.chars().count(), longest, "characters")?;
    match name.chars().find(|character| !character.is_ascii_alphanumeric() && !"./_%".contains(*character)) {
        Some(character) => {
            Err(format!("the name {name:?} contains {character:?}; only letters, digits and . / _ % are allowed"))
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
