//! The terminal while `fpmpi top` has it: no echo, the alternate screen, and everything put back on the way out.

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::SignalFd;
use nix::sys::termios::{self, LocalFlags, SetArg, Termios};
use std::io::{self, Write, stdin, stdout};
use std::os::fd::AsFd;
use std::time::Duration;

/// The alternate screen, no cursor and no wrapping, so that the terminal cuts long lines; and the reverse.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

#[derive(Debug, PartialEq)]
pub enum Event {
    Quit,
    /// By this many lines.
    Scroll(isize),
    ToggleOrder,
    Redraw,
}

pub struct Screen {
    cooked: Termios,
    signals: SignalFd,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        use Signal::*;
        let watched: SigSet = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH].into_iter().collect();
        watched.thread_block()?;
        let screen = Self { cooked: termios::tcgetattr(stdin())?, signals: SignalFd::new(&watched)? };
        screen.enter()?;
        Ok(screen)
    }

    pub fn rows(&self) -> usize {
        terminal_size::terminal_size().map_or(24, |(_, height)| height.0.into())
    }

    pub fn draw(&self, lines: &[String]) -> io::Result<()> {
        let coloured = anstream::AutoStream::choice(&stdout()) != anstream::ColorChoice::Never;
        let mut frame = String::new();
        for row in 0..self.rows() {
            let line = lines.get(row).map_or("", String::as_str);
            let line = if coloured { line.into() } else { anstream::adapter::strip_str(line).to_string() };
            frame += &format!("\x1b[{};1H\x1b[2K{line}", row + 1);
        }
        send(&frame)
    }

    /// What happened within `limit`, if anything.
    pub fn wait(&self, limit: Duration) -> io::Result<Vec<Event>> {
        let input = stdin();
        let mut sources = [self.signals.as_fd(), input.as_fd()].map(|source| PollFd::new(source, PollFlags::POLLIN));
        poll(&mut sources, PollTimeout::try_from(limit + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX))?;
        let [signalled, typed] = sources.map(|source| source.any() != Some(false));
        if signalled {
            let number = self.signals.read_signal()?.map_or(0, |signal| signal.ssi_signo as i32);
            return Ok(vec![match Signal::try_from(number) {
                Ok(Signal::SIGWINCH) => Event::Redraw,
                Ok(Signal::SIGTSTP) => self.suspend().map(|()| Event::Redraw)?,
                _ => Event::Quit,
            }]);
        }
        if !typed {
            return Ok(Vec::new());
        }
        let mut keys = [0; 64];
        Ok(match nix::unistd::read(&input, &mut keys) {
            Ok(0) | Err(_) => vec![Event::Quit],
            Ok(count) => events(&keys[..count], self.rows() as isize / 2),
        })
    }

    fn suspend(&self) -> io::Result<()> {
        self.leave()?;
        raise(Signal::SIGSTOP)?;
        self.enter()
    }

    fn enter(&self) -> io::Result<()> {
        let mut keywise = self.cooked.clone();
        keywise.local_flags.remove(LocalFlags::ICANON | LocalFlags::ECHO);
        termios::tcsetattr(stdin(), SetArg::TCSANOW, &keywise)?;
        send(ENTER)
    }

    fn leave(&self) -> io::Result<()> {
        termios::tcsetattr(stdin(), SetArg::TCSANOW, &self.cooked)?;
        send(LEAVE)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // The terminal may be gone.
        let _ = self.leave();
    }
}

fn send(text: &str) -> io::Result<()> {
    let mut out = stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

fn events(mut keys: &[u8], page: isize) -> Vec<Event> {
    let mut events = Vec::new();
    loop {
        let (event, rest) = match keys {
            [] => return events,
            [b'q' | b'Q' | 0x04, ..] | [0x1b] => (Event::Quit, &[][..]),
            [b's', rest @ ..] => (Event::ToggleOrder, rest),
            [b'k', rest @ ..] | [0x1b, b'[' | b'O', b'A', rest @ ..] => (Event::Scroll(-1), rest),
            [b'j', rest @ ..] | [0x1b, b'[' | b'O', b'B', rest @ ..] => (Event::Scroll(1), rest),
            [0x1b, b'[', b'5', b'~', rest @ ..] => (Event::Scroll(-page), rest),
            [b' ', rest @ ..] | [0x1b, b'[', b'6', b'~', rest @ ..] => (Event::Scroll(page), rest),
            // Any other key's sequence, which may end in a letter.
            [0x1b, ..] => (Event::Redraw, &[][..]),
            [_, rest @ ..] => (Event::Redraw, rest),
        };
        events.push(event);
        keys = rest;
    }
}
