//! Every stored object at one moment, for a dump or a rehearsal.

use std::collections::BTreeSet;

use keelmq_model::{Command, Object, ObjectKind, Reason, Refusal, limits};
use prost::Message;

use super::{Catalog, Usage, checks};

/// The queue manager comes first. Only an administrator is given these.
pub(crate) fn definitions(command: &Command, catalog: &impl Catalog) -> Result<Vec<Object>, Refusal> {
    checks::command(command)?;
    let wants_hashes = command.keywords.iter().any(|keyword| keyword == "PWHASH");
    let namespaces: BTreeSet<_> = ObjectKind::all().filter_map(ObjectKind::namespace).collect();
    let mut objects = vec![catalog.queue_manager().clone()];
    let mut bytes = 0;
    for (object, usage) in namespaces.into_iter().flat_map(|namespace| catalog.objects(namespace, "")) {
        let mut object = with_usage(object.clone(), usage);
        object.attributes.retain(|keyword, _| wants_hashes || keyword != "PWHASH");
        bytes += object.encoded_len();
        if bytes > limits::MESSAGE_BYTES {
            let most = limits::MESSAGE_BYTES >> 20;
            return Err(Reason::RESOURCE_PROBLEM.because(format!("the definitions are over {most} MiB; take a backup")));
        }
        objects.push(object);
    }
    Ok(objects)
}

fn with_usage(object: Object, usage: Usage) -> Object {
    let counts = [("CURDEPTH", usage.depth), ("IPPROCS", usage.inputs), ("OPPROCS", usage.outputs)];
    counts
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .fold(object, |object, (keyword, count)| object.with(keyword, count))
}

/// Takes out again what [`definitions`] has added to an object.
pub(crate) fn take_usage(object: &mut Object) -> Usage {
    let [depth, inputs, outputs] = ["CURDEPTH", "IPPROCS", "OPPROCS"].map(|keyword| {
        let count = object.get(keyword).map_or(0, |count| count.integer());
        object.attributes.remove(keyword);
        u64::try_from(count).unwrap_or(0)
    });
    Usage { depth, inputs, outputs, ..Usage::default() }
}
