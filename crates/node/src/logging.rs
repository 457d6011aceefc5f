//! The node's log on standard error: one line for each event, as text or JSON.

use std::fmt::{self, Debug, Write};
use std::io::{self, IsTerminal};
use std::sync::OnceLock;

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FormatFields, MakeWriter};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry, reload};

use crate::config::{Config, LogFormat};

static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

/// Call once, before [`crate::serve`].
pub fn start(config: &Config) {
    let (filter, handle) = reload::Layer::new(targets(config.loglevel));
    FILTER.get_or_init(|| handle);
    let lines = lines(config.log_format, io::stderr, io::stderr().is_terminal());
    tracing_subscriber::registry().with(filter).with(lines).init();
}

pub(crate) fn set_level(level: LevelFilter) {
    if let Some(filter) = FILTER.get() {
        filter.reload(targets(level)).expect("the subscriber lasts as long as the process");
    }
}

fn targets(level: LevelFilter) -> Targets {
    // openraft reports every step and every retry, so it is heard only on request.
    let libraries = match level {
        LevelFilter::TRACE => LevelFilter::INFO,
        LevelFilter::DEBUG => LevelFilter::WARN,
        _ => LevelFilter::OFF,
    };
    Targets::new().with_default(libraries).with_target("mortise", level)
}

fn lines<S: tracing::Subscriber + for<'a> LookupSpan<'a>>(
    format: LogFormat,
    output: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
    has_colour: bool,
) -> Box<dyn Layer<S> + Send + Sync> {
    // Reporting a failed write would panic, and a full log disk must not stop the node.
    let lines = tracing_subscriber::fmt::layer().with_writer(output).log_internal_errors(false);
    match format {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text => {
            lines.with_ansi(has_colour).with_target(false).fmt_fields(Escaped).boxed()
        }
    }
}

/// Writes fields so that no value can pass for another field, another line or a terminal's command.
struct Escaped;

impl<'w> FormatFields<'w> for Escaped {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'w>, fields: R) -> fmt::Result {
        let mut line = Line::default();
        fields.record(&mut line);
        writer.write_str(line.0.trim_start())
    }
}

#[derive(Default)]
struct Line(String);

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        let is_plain = |letter: char| letter.is_ascii_graphic() && !"\"=\\".contains(letter);
        let written = match field.name() {
            "message" => {
                write!(self.0, " {}", value.escape_debug().to_string().replace("\\'", "'"))
            }
            name if !value.is_empty() && value.chars().all(is_plain) => {
                write!(self.0, " {name}={value}")
            }
            name => write!(self.0, " {name}={value:?}"),
        };
        written.expect("a string takes any write");
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn logged(format: LogFormat) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber =
            tracing_subscriber::registry().with(lines(format, file.reopen().unwrap(), false));
        let text = "a\n\x1b[2J b=c";
        tracing::subscriber::with_default(subscriber, || {
            tracing::warn!(count = 2, plain = "x", %text, "it's {text}");
        });
        fs::read_to_string(file).unwrap()
    }

    #[test]
    fn outside_text_stays_in_its_field() {
        let (text, json) = (logged(LogFormat::Text), logged(LogFormat::Json));
        let end = r#" WARN it's a\n\u{1b}[2J b=c count=2 plain=x text="a\n\u{1b}[2J b=c""#;
        assert!(text.ends_with(&format!("{end}\n")), "{text}");
        let fields =
            r#""message":"it's a\n\u001b[2J b=c","count":2,"plain":"x","text":"a\n\u001b[2J b=c""#;
        assert!(json.contains(fields) && json.lines().count() == 1, "{json}");
    }
}
