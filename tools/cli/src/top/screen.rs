//! The terminal while `fpmpi top` has it: raw keys, the alternate screen, and everything put back on the way out.

use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::event::{self, KeyCode, KeyModifiers};
use crossterm::style::Print;
use crossterm::terminal::{
    self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{execute, queue};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use std::io::{self, BufWriter, Write, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How often a wait for keys looks whether a signal has come.
const SIGNAL_CHECK: Duration = Duration::from_millis(100);

pub enum Event {
    Quit,
    /// By this many lines.
    Scroll(isize),
    ToggleOrder,
    Redraw,
}

/// Its flags are set by signals, which must not leave the terminal raw.
#[derive(Default)]
pub struct Screen {
    told_to_quit: Arc<AtomicBool>,
    told_to_suspend: Arc<AtomicBool>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let screen = Self::default();
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
            signal_hook::flag::register(signal, screen.told_to_quit.clone())?;
        }
        signal_hook::flag::register(SIGTSTP, screen.told_to_suspend.clone())?;
        enter()?;
        Ok(screen)
    }

    pub fn rows(&self) -> usize {
        terminal_size::terminal_size().map_or(24, |(_, height)| height.0.into())
    }

    pub fn draw(&self, lines: &[String]) -> io::Result<()> {
        let coloured = anstream::AutoStream::choice(&stdout()) != anstream::ColorChoice::Never;
        let mut out = BufWriter::new(stdout().lock());
        for row in 0..self.rows() {
            let line = lines.get(row).map_or("", String::as_str);
            let line = if coloured { line.into() } else { anstream::adapter::strip_str(line).to_string() };
            queue!(out, MoveTo(0, row as u16), Clear(ClearType::CurrentLine), Print(line))?;
        }
        out.flush()
    }

    /// The next thing that happens; a redraw if nothing does within `limit`.
    pub fn wait(&self, limit: Duration) -> io::Result<Event> {
        let end = Instant::now() + limit;
        loop {
            if self.told_to_quit.load(Ordering::Relaxed) {
                return Ok(Event::Quit);
            }
            if self.told_to_suspend.swap(false, Ordering::Relaxed) {
                return suspend();
            }
            if event::poll(end.saturating_duration_since(Instant::now()).min(SIGNAL_CHECK))? {
                return self.meaning(event::read()?);
            }
            if Instant::now() >= end {
                return Ok(Event::Redraw);
            }
        }
    }

    fn meaning(&self, event: event::Event) -> io::Result<Event> {
        let event::Event::Key(key) = event else { return Ok(Event::Redraw) };
        let page = self.rows() as isize / 2;
        Ok(match (key.modifiers.contains(KeyModifiers::CONTROL), key.code) {
            (true, KeyCode::Char('z')) => suspend()?,
            // A terminal sends the same byte for Ctrl-\ as for Ctrl-4.
            (true, KeyCode::Char('c' | 'd' | '4')) | (_, KeyCode::Char('q' | 'Q') | KeyCode::Esc) => Event::Quit,
            (false, KeyCode::Char('s')) => Event::ToggleOrder,
            (false, KeyCode::Char('k') | KeyCode::Up) => Event::Scroll(-1),
            (false, KeyCode::Char('j') | KeyCode::Down) => Event::Scroll(1),
            (false, KeyCode::PageUp) => Event::Scroll(-page),
            (false, KeyCode::Char(' ') | KeyCode::PageDown) => Event::Scroll(page),
            _ => Event::Redraw,
        })
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // The terminal may be gone.
        let _ = leave();
    }
}

/// Without wrapping, the terminal cuts long lines.
fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(stdout(), EnterAlternateScreen, Hide, DisableLineWrap)
}

fn leave() -> io::Result<()> {
    terminal::disable_raw_mode()?;
    execute!(stdout(), EnableLineWrap, Show, LeaveAlternateScreen)
}

fn suspend() -> io::Result<Event> {
    leave()?;
    signal_hook::low_level::raise(SIGSTOP)?;
    enter().map(|()| Event::Redraw)
}
