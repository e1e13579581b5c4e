//! Random selectors, each built together with the answer that the rules give for one message.

use fastrand::Rng;

use super::*;
use crate::glob::naive;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone)]
enum Plain {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

/// Truth as a number, so that AND is the minimum and OR the maximum.
type Truth = u8;
const UNKNOWN: Truth = 1;
const TRUE: Truth = 2;

impl Plain {
    fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    fn compare(&self, operator: &str, other: &Self) -> Truth {
        let holds = match (self, other, self.number().zip(other.number()), operator) {
            (Self::Null, ..) | (_, Self::Null, ..) => return UNKNOWN,
            (_, _, Some((left, right)), "<>") => left != right,
            (_, _, Some((left, right)), _) => {
                (operator.contains('<') && left < right)
                    || (operator.contains('>') && left > right)
                    || (operator.contains('=') && left == right)
            }
            (Self::Text(left), Self::Text(right), _, "=" | "<>") => (left == right) == (operator == "="),
            (Self::Boolean(left), Self::Boolean(right), _, "=" | "<>") => (left == right) == (operator == "="),
            _ => false,
        };
        TRUE * u8::from(holds)
    }
}

struct Generator {
    random: Rng,
    values: Vec<Plain>,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn text(&mut self, alphabet: &[char]) -> String {
        (0..self.random.usize(..5)).map(|_| self.pick(alphabet)).collect()
    }

    fn message(&mut self) -> Message {
        let mut message = Message::text("");
        self.values.clear();
        for name in NAMES {
            let (number, text) = (self.random.i8(-3..4), self.text(&['x', 'é']));
            let (plain, value): (_, PropertyValue) = match self.random.u8(..8) {
                0 => (Plain::Null, PropertyValue::NULL),
                1 => (Plain::Boolean(number > 0), (number > 0).into()),
                2 => (Plain::Integer(number.into()), number.into()),
                3 => (Plain::Integer(number.into()), i64::from(number).into()),
                4 => (Plain::Float(f64::from(number) / 2.0), (f32::from(number) / 2.0).into()),
                5 => (Plain::Float(number.into()), f64::from(number).into()),
                _ => (Plain::Text(text.clone()), text.into()),
            };
            if value != PropertyValue::NULL || self.random.bool() {
                message = message.with_property(format!("{}{name}", self.pick(&["", "usr."])), value);
            }
            self.values.push(plain);
        }
        message
    }

    fn name(&mut self) -> (String, Plain) {
        let index = self.random.usize(..NAMES.len());
        (NAMES[index].into(), self.values[index].clone())
    }

    fn operand(&mut self, depth: u8) -> (String, Plain) {
        let number = self.random.i64(-3..4);
        match self.random.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => (number.to_string(), Plain::Integer(number)),
            1 => (format!("{:?}", number as f64 / 2.0), Plain::Float(number as f64 / 2.0)),
            2 | 3 => self.name(),
            _ => {
                let (left, operator, right) =
                    (self.operand(depth - 1), self.pick(&['+', '-', '*', '/']), self.operand(depth - 1));
                let result = left.1.number().zip(right.1.number()).map(|(left, right)| match operator {
                    '+' => left + right,
                    '-' => left - right,
                    '*' => left * right,
                    _ => left / right,
                });
                let value = match (result, left.1, right.1) {
                    (Some(result), Plain::Integer(_), Plain::Integer(_)) if !result.is_finite() => Plain::Null,
                    (Some(result), Plain::Integer(_), Plain::Integer(_)) => Plain::Integer(result as i64),
                    (result, ..) => result.map_or(Plain::Null, Plain::Float),
                };
                (format!("({} {operator} {})", left.0, right.0), value)
            }
        }
    }

    fn predicate(&mut self) -> (String, Truth) {
        let (name, value) = self.name();
        let not = self.pick(&["", "NOT "]);
        let signed = |truth| if not.is_empty() { truth } else { TRUE - truth };
        match self.random.u8(..7) {
            0 => (
                format!("{not}{name}"),
                signed(if let Plain::Boolean(truth) = value { TRUE * u8::from(truth) } else { UNKNOWN }),
            ),
            1 => (format!("{name} IS {not}NULL"), signed(TRUE * u8::from(matches!(value, Plain::Null)))),
            2 => {
                let texts = [self.text(&['x', 'é']), self.text(&['x'])];
                let truth = texts.iter().map(|text| value.compare("=", &Plain::Text(text.clone()))).max().unwrap();
                (format!("{name} {not}IN ('{}')", texts.join("', '")), signed(truth))
            }
            3 => {
                let pattern = self.text(&['x', 'é', '%', '%', '_']);
                let truth = match value {
                    Plain::Null => UNKNOWN,
                    Plain::Text(text) => {
                        TRUE * u8::from(naive(
                            &Vec::from_iter(pattern.chars()),
                            &Vec::from_iter(text.chars()),
                            &'%',
                            &'_',
                        ))
                    }
                    _ => 0,
                };
                (format!("{name} {not}LIKE '{pattern}'"), signed(truth))
            }
            4 => {
                let (low, high) = (self.operand(1), self.operand(1));
                let truth = match not {
                    "" => value.compare(">=", &low.1).min(value.compare("<=", &high.1)),
                    _ => value.compare("<", &low.1).max(value.compare(">", &high.1)),
                };
                (format!("{name} {not}BETWEEN {} AND {}", low.0, high.0), truth)
            }
            _ => {
                let (left, operator, right) =
                    (self.operand(2), self.pick(&["=", "<>", "<", "<=", ">", ">="]), self.operand(2));
                (format!("{not}{} {operator} {}", left.0, right.0), signed(left.1.compare(operator, &right.1)))
            }
        }
    }

    fn condition(&mut self, depth: u8) -> (String, Truth) {
        if depth == 0 || self.random.bool() {
            return self.predicate();
        }
        let [first, second, third] = [(); 3].map(|()| self.condition(depth - 1));
        match self.random.u8(..3) {
            0 => (format!("({} OR {} AND {})", first.0, second.0, third.0), first.1.max(second.1.min(third.1))),
            1 => (format!("({} AND {} OR {})", first.0, second.0, third.0), first.1.min(second.1).max(third.1)),
            _ => (format!("NOT ({})", first.0), TRUE - first.1),
        }
    }
}

#[test]
fn random_selectors_agree_with_the_rules() {
    let mut generator = Generator { random: Rng::with_seed(1), values: Vec::new() };
    let mut seen = [0; 3];
    for _ in 0..3000 {
        let message = generator.message();
        let (text, expected) = generator.condition(2);
        let found = truth(&text, &message).map_or(UNKNOWN, |truth| TRUE * u8::from(truth));
        assert_eq!(found, expected, "{text} on {:?}", message.descriptor().properties);
        seen[usize::from(expected)] += 1;
    }
    assert!(seen.iter().all(|count| *count > 300), "{seen:?}");
}

#[test]
fn garbage_is_refused_at_a_place_inside_it() {
    let pieces = [
        "a", "é", "'", "\"", "0x", "1", "e", "-", "+", ".", "(", ")", " ", "=", "<", " NOT ", " LIKE ", " IN ", "\0",
        "L",
    ];
    let mut random = Rng::with_seed(1);
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..8)).map(|_| random.choice(pieces).unwrap()).collect();
        if let Err(error) = Selector::parse(&text) {
            assert!((1..=text.chars().count() + 1).contains(&error.position), "{error}");
        }
    }
}

#[test]
fn a_descriptor_that_is_cut_short_never_matches() {
    let packed = pack(&Message::new("").with_property("a", 0.5));
    let selector = Selector::parse("a IS NULL OR a > 0").unwrap();
    let bytes = packed.descriptor_bytes();
    for length in 1..=bytes.len() {
        let message = PackedMessage::pack([Id::NONE; 2], 0, &Descriptor::default(), &bytes[..length], &[]);
        assert_eq!(selector.matches_packed(&message, 0), length == bytes.len());
    }
}
