//! Runs the scripts in `semantics/`, whose README gives their language.

mod commands;
mod line;
mod messages;
mod stage;

use std::fmt::Write;
use std::path::Path;

use stage::{Stage, Weather};

/// The script, with what it prints in place of what it expects.
fn run(script: &str, weather: Weather) -> String {
    let (mut result, mut stage) = (String::new(), None::<Stage>);
    for (number, line) in (1..).zip(script.lines()).filter(|(_, line)| !line.starts_with('>')) {
        writeln!(result, "{line}").unwrap();
        let _place = Place(number, weather);
        if line.starts_with("==") {
            stage.take().into_iter().for_each(Stage::finish);
        } else if !line.is_empty() && !line.starts_with('#') {
            let printed = stage.get_or_insert_with(|| Stage::new(weather)).step(line);
            printed.iter().for_each(|printed| writeln!(result, "> {printed}").unwrap());
        }
    }
    stage.into_iter().for_each(Stage::finish);
    result
}

/// Says where a script panicked.
struct Place(usize, Weather);

impl Drop for Place {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("at line {} of the script, with {:?}", self.0, self.1);
        }
    }
}

/// Each step with its line number and its output.
fn steps(script: &str) -> Vec<(usize, &str, Vec<&str>)> {
    let mut steps: Vec<(usize, &str, Vec<&str>)> = Vec::new();
    for (number, line) in (1..).zip(script.lines()) {
        match steps.last_mut() {
            Some((.., output)) if line.starts_with('>') => output.push(line),
            _ => steps.push((number, line, Vec::new())),
        }
    }
    steps
}

fn differences(expected: &str, actual: &str) -> String {
    let pairs = steps(expected).into_iter().zip(steps(actual)).filter(|(expected, actual)| expected.2 != actual.2);
    let described =
        pairs.map(|((number, step, expected), actual)| format!("{number}: {step}\n  {expected:?}\n  {:?}", actual.2));
    described.collect::<Vec<_>>().join("\n")
}

fn check(name: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("semantics/{name}.txt"));
    let mut script = std::fs::read_to_string(&path).unwrap();
    if std::env::var_os("REWRITE").is_some() {
        script = run(&script, Weather::Calm);
        std::fs::write(&path, &script).unwrap();
    }
    let fixed = [Weather::Calm, Weather::FailoverBetweenSteps, Weather::CheckpointBetweenSteps];
    for weather in fixed.into_iter().chain(super::seeds(2).map(Weather::FailoverWithinSteps)) {
        let differences = differences(&script, &run(&script, weather));
        assert!(differences.is_empty(), "{name}.txt with {weather:?}, expected and then actual:\n{differences}");
    }
}

macro_rules! scripts {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            check(stringify!($name));
        })*

        #[test]
        fn every_script_is_run() {
            let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("semantics")).unwrap();
            for file in files.map(|file| file.unwrap().file_name().into_string().unwrap()) {
                assert!(["README.md", $(concat!(stringify!($name), ".txt")),*].contains(&file.as_str()), "{file}");
            }
        }
    };
}

scripts! {
    authority browse clustered_topics content delay dynamic_queues expiry groups order partners poison quotas reports
    revocation selectors status streaming subscriptions topics triggering
}

#[test]
fn a_wrong_expectation_is_noticed() {
    let script = "DEFINE QLOCAL(A)\nput A one\nget A\n> two\n";
    assert_eq!(differences(script, &run(script, Weather::Calm)), "3: get A\n  [\"> two\"]\n  [\"> one\"]");
}
