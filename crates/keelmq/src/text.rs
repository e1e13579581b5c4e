//! Reading text as people save it: with or without a byte-order mark, in UTF-8 or UTF-16, with either line ending.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The largest settings file or start-up script.
const FILE_BYTES: u64 = 64 << 20;

type Source = Box<dyn Read + Send>;
pub(crate) type Input = BufReader<Decoded>;

/// Opens a file, or standard input for `-` or nothing. Without a byte-order mark, bytes pass unchanged.
pub(crate) fn open(path: Option<&Path>) -> Result<Input> {
    let source: Source = match path.filter(|path| *path != Path::new("-")) {
        Some(path) => Box::new(File::open(path).with_context(|| format!("cannot open {}", path.display()))?),
        None => Box::new(io::stdin()),
    };
    Ok(BufReader::with_capacity(256 << 10, Decoded { source, started: false }))
}

/// The decoder waits for a fourth byte, which would hold back a short first line on a pipe. So it gets only input
/// that starts as a byte-order mark does.
pub(crate) struct Decoded {
    source: Source,
    started: bool,
}

impl Read for Decoded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.started, true) {
            let mut source = BufReader::new(std::mem::replace(&mut self.source, Box::new(io::empty())));
            self.source = match source.fill_buf()?.first() {
                None => return Ok(0),
                Some(0xEF | 0xFE | 0xFF) => {
                    Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source))
                }
                Some(_) => Box::new(source),
            };
        }
        self.source.read(buffer)
    }
}

pub(crate) fn read_file(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = open(Some(path))?.take(FILE_BYTES + 1).read_to_string(&mut text);
    if read.with_context(|| format!("cannot read {} as UTF-8 or UTF-16 text", path.display()))? as u64 > FILE_BYTES {
        bail!("{} is larger than {} MiB", path.display(), FILE_BYTES >> 20);
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The next line, without its ending.
pub(crate) fn read_line(input: &mut Input, limit: usize) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if input.take(limit as u64 + 2).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    line.pop_if(|byte| *byte == b'\n');
    line.pop_if(|byte| *byte == b'\r');
    if line.len() > limit {
        bail!("the line is longer than {limit} bytes");
    }
    Ok(Some(line))
}
