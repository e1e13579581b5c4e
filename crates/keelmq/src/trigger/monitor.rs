//! Reading an initiation queue. A trigger message leaves it only once its program has started, or cannot be.

use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, anyhow, ensure};
use keelmq_client::feedback::{APPL_CANNOT_BE_STARTED, APPL_TYPE_ERROR, TM_ERROR};
use keelmq_client::{Input, Message, Reason, Session};
use keelmq_content::headers::{DeadLetterHeader, TriggerMessage};
use tokio::time::{Instant, sleep, sleep_until};

use super::launcher::Launcher;
use super::{Programs, words};

/// MQAT_NO_CONTEXT, MQAT_UNIX and MQAT_UNKNOWN.
const APPLICATION_TYPES: [u32; 3] = [0, 6, u32::MAX];
/// A program that fails and leaves its messages is triggered again. It keeps its place this long, to slow that loop.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);
const INHIBITED_PAUSE: Duration = Duration::from_secs(1);

pub(super) async fn serve(
    session: &Session,
    queue: &str,
    launcher: &Launcher,
    programs: &mut Programs,
    most_running: usize,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut input = session.open(queue).await?;
    eprintln!("Waiting for triggers on {queue} of {}.", session.queue_manager());
    let mut stop = std::pin::pin!(stop);
    loop {
        while programs.try_join_next().is_some() {}
        let message = tokio::select! {
            biased;
            () = &mut stop => return Ok(()),
            _ = programs.join_next(), if programs.len() >= most_running => continue,
            message = next(&mut input), if programs.len() < most_running => message?,
        };
        let handled = async {
            if let Err((feedback, error)) = start(&message, &session.queue_manager(), launcher, programs) {
                match dead_letter(session, queue, message, feedback).await {
                    Ok(place) => eprintln!("keelmq: {error:#}; the trigger message goes to {place} ({feedback})"),
                    Err(cause) => eprintln!("keelmq: {error:#}; the trigger message is discarded: {cause:#}"),
                }
            }
            match session.commit().await {
                Err(refusal) if [Reason::BACKED_OUT, Reason::CALL_INTERRUPTED].contains(&refusal.reason()) => {
                    eprintln!("keelmq: {refusal}; the last trigger message may come again");
                    Ok(())
                }
                committed => committed,
            }
        };
        // Closing the session waits, within a limit, for a commit that has been sent.
        tokio::select! {
            biased;
            handled = handled => handled?,
            () = &mut stop => return Ok(()),
        }
    }
}

async fn next(input: &mut Input) -> keelmq_client::Result<Message> {
    let mut has_waited = false;
    loop {
        match input.get().await {
            Err(refusal) if refusal.reason() == Reason::GET_INHIBITED => {
                if !std::mem::replace(&mut has_waited, true) {
                    eprintln!("keelmq: {refusal}; waiting");
                }
                sleep(INHIBITED_PAUSE).await;
            }
            got => return got,
        }
    }
}

/// A failure comes with its feedback code.
fn start(
    message: &Message,
    queue_manager: &str,
    launcher: &Launcher,
    programs: &mut Programs,
) -> Result<(), (u32, anyhow::Error)> {
    let trigger = TriggerMessage::from_message(message)
        .map_err(|refusal| (TM_ERROR, anyhow!("message {}: {}", message.id(), refusal.to_string().escape_debug())))?;
    let failure = |feedback, error: anyhow::Error| {
        (feedback, error.context(format!("process {:?} for queue {:?}", trigger.process, trigger.queue)))
    };
    if !APPLICATION_TYPES.contains(&trigger.application_type) {
        return Err(failure(APPL_TYPE_ERROR, anyhow!("APPLTYPE({}) is not UNIX", trigger.application_type)));
    }
    let ended = command_line(&trigger, queue_manager)
        .and_then(|words| launcher.start(&words, &trigger.queue, Stdio::null()))
        .map_err(|error| failure(APPL_CANNOT_BE_STARTED, error))?;
    let started = Instant::now();
    programs.spawn(async move {
        let succeeded = ended.await;
        if !succeeded {
            sleep_until(started + FAILURE_PAUSE).await;
        }
        succeeded
    });
    Ok(())
}

fn command_line(trigger: &TriggerMessage, queue_manager: &str) -> Result<Vec<String>> {
    let mut line = words::split("APPLICID", &trigger.application_id)?;
    ensure!(!line.is_empty(), "APPLICID is blank");
    line.push(trigger.to_tmc2(queue_manager));
    line.extend(words::split("ENVRDATA", &trigger.environment_data)?);
    Ok(line)
}

/// Returns the name of the dead-letter queue.
async fn dead_letter(session: &Session, queue: &str, message: Message, feedback: u32) -> Result<String> {
    let shown = session.command(keelmq_mqsc::command("DISPLAY QMGR DEADQ")?).await?;
    let place = shown.first().map_or("", |manager| manager.text("DEADQ"));
    ensure!(!place.is_empty(), "the queue manager has no DEADQ");
    // Putting it there would only bring another.
    let loops = place == queue || TriggerMessage::from_message(&message).is_ok_and(|trigger| trigger.queue == place);
    ensure!(!loops, "it is about the dead-letter queue itself");
    let (mut descriptor, now_ms) = (message.descriptor().clone(), UNIX_EPOCH.elapsed()?.as_millis() as u64);
    // Whoever sent it must not be able to make the monitor ask for reports.
    descriptor.report = 0;
    let queue_manager = session.queue_manager();
    let body = DeadLetterHeader::wrap(
        &mut descriptor,
        &message.body,
        feedback,
        queue,
        &queue_manager,
        "trigger-monitor",
        now_ms,
    );
    session.put(place, Message { descriptor: Some(descriptor), body: body.into() }).await?;
    Ok(place.into())
}
