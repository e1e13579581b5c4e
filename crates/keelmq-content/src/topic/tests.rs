use super::*;
use crate::glob::naive;

fn levels(text: &str) -> Pattern {
    Pattern::new(text, Scheme::Topic).unwrap()
}

fn characters(text: &str) -> Pattern {
    Pattern::new(text, Scheme::Character).unwrap()
}

fn matching(subscriptions: &Subscriptions<usize>, topic: &str) -> Vec<usize> {
    let mut found = vec![usize::MAX];
    subscriptions.matching(topic, &mut found);
    found
}

#[test]
fn wildcards_mean_what_they_do_in_ibm_mq() {
    for (pattern, topic, expected) in [
        (levels("USA/#"), "USA", true),
        (levels("#/Results"), "Results", true),
        (levels("a/#/b"), "a/x//b", true),
        (levels("USA#"), "USA/x", false),
        (levels("USA#"), "USA#", true),
        (levels("a/+"), "a/", true),
        (levels("a/+"), "a", false),
        (levels("a/b"), "a/+", false),
        (levels("a"), "A", false),
        (characters("a*c"), "a/b/c", true),
        (characters("?"), "é", true),
        (characters("a%*%%"), "a*%", true),
        (characters("a%*"), "ab", false),
        (characters("#"), "a", false),
    ] {
        assert_eq!(pattern.matches(topic), expected, "{} on {topic}", pattern.text());
    }
}

#[test]
fn topics_are_checked_joined_and_climbed() {
    for topic in ["", "a\0", &"a".repeat(TOPIC_BYTES + 1)] {
        assert_eq!(check_topic(topic).unwrap_err().reason, 2425);
    }
    for text in ["a%", "%a", &format!("*{}*", "a".repeat(RUN_ITEMS + 1))] {
        assert_eq!(Pattern::new(text, Scheme::Character).unwrap_err().reason, 2425);
    }
    assert_eq!([join("a", "b"), join("", "b"), join("a", ""), join("a/", "/b")], ["a/b", "b", "a", "a///b"]);
    assert!(ancestors("a//b").eq(["a//b", "a/", "a", ""]) && ancestors("/a").eq(["/a", ""]) && ancestors("").eq([""]));
    for (pattern, prefix, is_wild) in [
        (levels("a/b/+/c"), "a/b", true),
        (levels("#"), "", true),
        (levels("a/b#"), "a/b#", false),
        (characters("a%?/b*"), "a?", true),
        (characters("a/b%*"), "a/b*", false),
    ] {
        assert_eq!((pattern.fixed_prefix(), pattern.is_wild()), (prefix, is_wild));
    }
}

#[test]
fn the_index_agrees_with_the_definition_and_leaves_nothing_behind() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut words = |choices: &[&'static str], longest: usize| -> Vec<&'static str> {
        (0..random.usize(2..=longest)).map(|_| choices[random.usize(..choices.len())]).collect()
    };
    let mut patterns: Vec<_> = (0..150).map(|_| levels(&words(&["a", "b", "", "+", "#"], 6).join("/"))).collect();
    patterns.extend((0..150).map(|_| characters(&words(&["a", "b", "/", "?", "*"], 7).concat())));
    patterns.extend((0..50).map(|_| characters(&words(&["a", "?", "?", "?", "?", "?", "?", "/", "*"], 24).concat())));
    let mut subscriptions = Subscriptions::default();
    for (number, pattern) in patterns.iter().enumerate() {
        (0..2).for_each(|_| subscriptions.insert(pattern, number / 2));
    }
    let mut matches = 0;
    for round in 0..patterns.len() / 2 {
        let topic = words(&["a", "a", "b", "", "#"], if round % 4 == 0 { 14 } else { 5 }).join("/");
        let is_match = |pattern: &Pattern| match pattern.scheme() {
            Scheme::Topic => {
                naive(&Vec::from_iter(pattern.text().split('/')), &Vec::from_iter(topic.split('/')), &"#", &"+")
            }
            Scheme::Character => naive(pattern.text().as_bytes(), topic.as_bytes(), &b'*', &b'?'),
        };
        let pairs = || patterns.chunks(2).enumerate().skip(round);
        assert!(pairs().flat_map(|pair| pair.1).all(|pattern| pattern.matches(&topic) == is_match(pattern)), "{topic}");
        let expected: Vec<_> = pairs().filter(|pair| pair.1.iter().any(is_match)).map(|pair| pair.0).collect();
        assert_eq!(matching(&subscriptions, &topic), expected, "{topic}");
        matches += expected.len();
        for pattern in &patterns[2 * round..][..2] {
            (0..2).for_each(|_| subscriptions.remove(pattern, round));
        }
    }
    assert!(matches > 1000, "{matches}");
    assert!(subscriptions.is_empty());
}

#[test]
fn subscriptions_that_do_not_match_are_never_looked_at() {
    let mut subscriptions = Subscriptions::default();
    for number in 0..2000 {
        let texts = [format!("a/{number}"), format!("a/{number}/#"), format!("+/{number}"), format!("#/{number}")];
        texts.iter().for_each(|text| subscriptions.insert(&levels(text), number));
        subscriptions.insert(&characters(&format!("a/{number}/*")), number);
    }
    assert_eq!(subscriptions.candidates("a/b/c").count(), 0);
    assert_eq!(subscriptions.candidates("a/7").count(), 4);
    assert_eq!(matching(&subscriptions, "a/7"), [7]);
}

#[test]
fn the_longest_patterns_and_topics_are_handled() {
    let run = "a/".repeat(RUN_ITEMS - 1);
    let patterns = [
        levels(&["#"; 5120].join("/")),
        levels(&["#/a"; 2560].join("/")),
        levels(&["+"; 5120].join("/")),
        characters(&"*a".repeat(5120)),
        levels(&format!("#/{run}+/#")),
        levels(&format!("#/{run}b/#")),
        levels(&format!("{}b", "#/a/".repeat(2559))),
        levels(&"/".repeat(TOPIC_BYTES)),
    ];
    let mut subscriptions = Subscriptions::default();
    patterns.iter().enumerate().for_each(|(number, pattern)| subscriptions.insert(pattern, number));
    assert_eq!(matching(&subscriptions, &["a"; 5120].join("/")), [0, 1, 2, 3, 4]);
    assert_eq!(matching(&subscriptions, &"/".repeat(TOPIC_BYTES)), [0, 7]);
    assert_eq!(matching(&subscriptions, &format!("a/a/{run}b")), [0, 4, 5]);
}
