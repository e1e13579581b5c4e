/// Checks the name of a queue or a queue manager. The error says what is wrong with it.
pub fn check_name(name: &str) -> Result<(), String> {
    const LONGEST: usize = 48;
    if name.is_empty() {
        return Err("the name is empty".into());
    }
    let length = name.chars().count();
    if length > LONGEST {
        return Err(format!("the name has {length} characters, and the limit is {LONGEST}"));
    }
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
