//! IBM MQ's numbers for commands, parameters and their values, under IBM's names.

macro_rules! numbers {
    ($($name:ident = $value:literal,)*) => {
        $(pub const $name: i32 = $value;)*

        /// All of them, sorted by name.
        pub const NAMED: &[(&str, i32)] = &[$((stringify!($name), $name)),*];
    };
}

mod values;

pub use values::*;

/// What follows the prefix in a number's name, such as `Q_FULL` for 2053 and `MQRC_`.
pub fn name_of(prefixes: &[&str], number: i32) -> Option<&'static str> {
    let mut names = NAMED.iter().filter(|named| named.1 == number);
    names.find_map(|named| prefixes.iter().find_map(|prefix| named.0.strip_prefix(prefix)))
}
