//! Counters, status objects, and answers that come in parts.

mod connections;
mod listings;
mod queues;
mod topics;

use keelmq_model::Reason;

use super::calls::{Input, NO_WAIT};
use super::world::World;

impl World {
    /// The attributes that a DISPLAY names, of each object.
    fn show(&mut self, client: usize, text: &str) -> Result<Vec<String>, Reason> {
        let keywords = keelmq_mqsc::command(text).unwrap().keywords;
        let line = |object: keelmq_model::Object| {
            let values = keywords.iter().filter_map(|keyword| Some(format!("{keyword}({})", object.get(keyword)?)));
            values.collect::<Vec<_>>().join(" ")
        };
        Ok(self.mqsc(client, text)?.objects.into_iter().map(line).collect())
    }

    fn line(&mut self, client: usize, text: &str) -> String {
        self.show(client, text).unwrap().join("; ")
    }
}
