//! The live view in a terminal.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::{Attribute, Print, SetAttribute};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use tokio::sync::{mpsc, watch};

use super::frame::{self, Line, Order, Style, Tone};
use super::sample::Seen;

/// So that figures are seen to grow old.
const REDRAW: Duration = Duration::from_secs(1);

/// Each starts with its key.
const ORDERS: [(Order, &str); 4] =
    [(Order::Rate, "r rate"), (Order::Depth, "d depth"), (Order::Age, "o oldest"), (Order::Name, "n name")];

/// Leaves the terminal as it was found, however the command ends.
struct Screen;

impl Screen {
    fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)?;
        Ok(screen)
    }

    fn draw(&self, seen: &Seen, style: Style) -> io::Result<()> {
        // A serial line, or a container's terminal as it starts, has no size.
        let size = terminal::size().ok().filter(|(columns, rows)| *columns > 0 && *rows > 0);
        let (columns, above) = size.map_or((80, 23), |(columns, rows)| (usize::from(columns), usize::from(rows) - 1));
        let mut lines = frame::lines(seen, Style { size: Some((columns, above)), ..style });
        lines.resize_with(above, Line::default);
        let orders =
            ORDERS.map(|(order, key)| if order == style.order { format!("[{key}]") } else { format!(" {key} ") });
        let keys = format!("q quit   a all queues   sort by {}", orders.concat());
        lines.push(Line { text: format!("{keys:.columns$}"), tone: Tone::Plain });
        // One write, so that it does not flicker.
        let mut output = Vec::new();
        for (row, Line { text, tone }) in (0..).zip(lines) {
            let (attribute, text) = match tone {
                Tone::Plain => (Attribute::Reset, text),
                Tone::Heading => (Attribute::Reverse, format!("{text:columns$}")),
                Tone::Warning => (Attribute::Bold, text),
            };
            queue!(output, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
            queue!(output, SetAttribute(attribute), Print(text), SetAttribute(Attribute::Reset))?;
        }
        io::stdout().write_all(&output).and_then(|()| io::stdout().flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // The terminal may be gone.
        let _ = execute!(io::stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

pub(super) async fn show(mut seen: watch::Receiver<Seen>, mut style: Style) -> Result<()> {
    let mut stop = std::pin::pin!(crate::stop_signal()?);
    let (screen, (sender, mut events)) = (Screen::enter()?, mpsc::channel(16));
    std::thread::spawn(move || while event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {});
    loop {
        screen.draw(&seen.borrow_and_update(), style)?;
        let event = tokio::select! {
            () = &mut stop => None,
            event = events.recv() => event,
            _ = tokio::time::timeout(REDRAW, seen.changed()) => continue,
        };
        match event {
            None | Some(Event::Key(KeyEvent { code: KeyCode::Esc, .. })) => return Ok(()),
            Some(Event::Key(KeyEvent { code: KeyCode::Char(key), modifiers, .. })) => match key {
                'c' | 'd' if modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
                'q' => return Ok(()),
                'a' => style.all = !style.all,
                _ => style.order = ORDERS.iter().find(|it| it.1.starts_with(key)).map_or(style.order, |it| it.0),
            },
            Some(_) => {}
        }
    }
}
