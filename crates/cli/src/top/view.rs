//! Drawing the model. Whatever a node or its clients wrote is escaped first.

use std::cmp::Reverse;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use mortise_client::Member;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Cell, Paragraph, RenderDirection, Row, Sparkline, Table};

use super::model::Model;
use crate::cluster::{raft_role, slots};
use crate::replies::plain;

/// Each column's heading, and whether it holds figures. A narrow terminal loses the last ones.
const NODE_COLUMNS: [(&str, bool); 12] = [
    ("NODE", false),
    ("ROLE", false),
    ("STATE", false),
    ("SLOTS", false),
    ("OPS/S", true),
    ("P99", true),
    ("MEMORY", true),
    ("LAG", true),
    ("KEYS", true),
    ("CLIENTS", true),
    ("RTT", true),
    ("RAFT", false),
];
/// Users' text is cut to this many characters.
const MAX_CELL: usize = 32;

pub fn draw(model: &mut Model, frame: &mut Frame) {
    let table_height = u16::try_from(model.members.len() + 3).unwrap_or(u16::MAX);
    let [summary, nodes, rest] = frame.area().layout(&Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(table_height.min(frame.area().height.saturating_sub(12))),
        Constraint::Fill(1),
    ]));
    let [upper, lower] = rest.layout(&Layout::vertical([Constraint::Fill(1); 2]));
    let [hot, locks] = upper.layout(&Layout::horizontal([Constraint::Fill(1); 2]));
    let [chart, events] =
        lower.layout(&Layout::horizontal([Constraint::Fill(2), Constraint::Fill(3)]));
    let hidden = model.members.len().saturating_sub(nodes.height.saturating_sub(3).into());
    model.first_row = model.first_row.min(hidden);
    frame.render_widget(summarise(model), summary);
    let rows = model.members.iter().skip(model.first_row).map(|member| node_row(model, member));
    let title = if hidden > 0 { "Nodes (j and k scroll)" } else { "Nodes" };
    draw_table(frame, nodes, title, NODE_COLUMNS, rows.collect());
    draw_hot_keys(model, frame, hot);
    draw_locks(model, frame, locks);
    let shown = model.throughput.iter().take(chart.width.saturating_sub(2).into());
    let title = format!("Ops/s, up to {}", HumanCount(shown.clone().copied().max().unwrap_or(0)));
    let bars = Sparkline::default().data(shown).direction(RenderDirection::RightToLeft).cyan();
    frame.render_widget(bars.block(panel(&title)), chart);
    let lines = model.events.iter().map(|(at, event)| {
        let time = humantime::format_rfc3339_seconds(*at).to_string();
        Line::from(vec![format!("{} ", &time[11..19]).dim(), plain(event).into()])
    });
    frame.render_widget(Paragraph::new(Vec::from_iter(lines)).block(panel("Events (UTC)")), events);
}

fn summarise(model: &Model) -> Line<'static> {
    let troubled =
        model.members.iter().filter(|it| colour_of(model.state(it)) != Color::Green).count();
    let verdict = match model.informant() {
        None => "no node answers".red(),
        Some((_, reading)) if reading.cluster.get("cluster_state") != Some("ok") => {
            "slots are not served".red()
        }
        Some(_) if troubled > 0 => {
            format!("{troubled} of {} nodes unwell", model.members.len()).yellow()
        }
        Some(_) => format!("{} nodes, all well", model.members.len()).green(),
    };
    let masters = model.members.iter().filter(|member| member.master.is_none());
    let keys = masters.filter_map(|master| key_count(model, master)).fold(0, u64::saturating_add);
    let figures = format!(
        "   {} ops/s   {} keys   ",
        HumanCount(model.per_second() as u64),
        HumanCount(keys)
    );
    Line::from(vec![" mortise top   ".bold(), verdict.bold(), figures.into(), "q quits".dim()])
}

fn key_count(model: &Model, member: &Member) -> Option<u64> {
    let keyspace = model.reading(member)?.info.get("db0").unwrap_or("keys=0");
    keyspace.strip_prefix("keys=")?.split(',').next()?.parse().ok()
}

fn colour_of(state: &str) -> Color {
    match state {
        "ok" | "in-sync" => Color::Green,
        "failed" | "unreachable" => Color::Red,
        _ => Color::Yellow,
    }
}

fn node_row(model: &Model, member: &Member) -> [Span<'static>; NODE_COLUMNS.len()] {
    let (reading, state) = (model.reading(member), model.state(member));
    let number = |field| reading?.info.get(field)?.parse::<u64>().ok();
    let load = reading.and_then(|reading| reading.load);
    let address = plain(&member.address.to_string());
    let is_master = member.master.is_none();
    [
        if is_master { address.bold() } else { format!("└ {address}").into() },
        if is_master { "master" } else { "replica" }.into(),
        state.fg(colour_of(state)),
        if is_master { clipped(slots(member)) } else { String::new() }.into(),
        figure(load.map(|load| HumanCount(load.per_second as u64))),
        figure(load.and_then(|load| load.p99).map(brief)),
        figure(number("used_memory").map(HumanBytes)),
        if is_master { "".into() } else { figure(model.lag_bytes(member).map(HumanBytes)) },
        figure(key_count(model, member).map(HumanCount)),
        figure(number("connected_clients")),
        figure(reading.map(|reading| brief(reading.round_trip))),
        raft_role(member, model.informant().map(|(_, reading)| &reading.cluster)).into(),
    ]
}

fn draw_hot_keys(model: &Model, frame: &mut Frame, area: Rect) {
    let readings = model.members.iter().filter_map(|it| Some((&it.address, model.reading(it)?)));
    let mut keys: Vec<_> = readings
        .flat_map(|(node, reading)| {
            reading.hot_keys.iter().map(move |(key, rate)| (rate, key, node))
        })
        .collect();
    keys.sort_by_key(|&(rate, key, _)| (Reverse(rate), key));
    let rows = keys.into_iter().take(area.height.into()).map(|(rate, key, node)| {
        [HumanCount(rate.unsigned_abs()).to_string(), escaped(key), plain(&node.to_string())]
            .map(Span::from)
    });
    draw_table(
        frame,
        area,
        "Hot keys",
        [("OPS/S", true), ("KEY", false), ("NODE", false)],
        rows.collect(),
    );
}

fn draw_locks(model: &Model, frame: &mut Frame, area: Rect) {
    let held = match &model.locks {
        Ok(held) => held,
        Err(why) => {
            return frame
                .render_widget(Paragraph::new(plain(why).red()).block(panel("Locks")), area);
        }
    };
    let rows = held.locks.iter().map(|lock| {
        let others =
            if lock.holders > 1 { format!(" +{}", lock.holders - 1) } else { String::new() };
        let lease = format!("{}s", lock.lease_left.as_secs());
        [escaped(&lock.name), lock.waiters.to_string(), lease, escaped(&lock.owner) + &others]
            .map(Span::from)
    });
    let columns = [("NAME", false), ("WAITING", true), ("LEASE", true), ("OWNER", false)];
    let title = if held.is_partial { "Some of the locks" } else { "Locks" };
    draw_table(frame, area, title, columns, rows.collect());
}

/// Columns are as wide as their cells. The first that does not fit is cut if it is text, and the rest go.
fn draw_table<const N: usize>(
    frame: &mut Frame,
    area: Rect,
    title: &str,
    columns: [(&'static str, bool); N],
    mut rows: Vec<[Span<'static>; N]>,
) {
    const GAP: u16 = 2;
    rows.insert(0, columns.map(|(heading, _)| heading.dim()));
    let mut room = area.width.saturating_sub(2);
    let widths = (0..N).map_while(|column| {
        let width =
            rows.iter().map(|row| row[column].width()).max()?.try_into().unwrap_or(u16::MAX);
        let given = room.min(width);
        room = room.saturating_sub(width.saturating_add(GAP));
        (given == width || given > 0 && !columns[column].1).then_some(given)
    });
    let widths: Vec<u16> = widths.collect();
    let rows = rows.into_iter().map(|row| {
        Row::new(row.into_iter().zip(columns).take(widths.len()).map(|(text, (_, is_figure))| {
            Cell::new(if is_figure { text.into_right_aligned_line() } else { text.into() })
        }))
    });
    frame.render_widget(
        Table::new(rows, widths.clone()).column_spacing(GAP).block(panel(title)),
        area,
    );
}

fn panel(title: &str) -> Block<'static> {
    Block::bordered().border_style(Modifier::DIM).title(format!(" {title} ").not_dim())
}

fn figure(figure: Option<impl ToString>) -> Span<'static> {
    figure.map_or("-".dim(), |figure| figure.to_string().into())
}

fn brief(duration: Duration) -> String {
    if duration < Duration::from_millis(1) {
        format!("{duration:.0?}")
    } else {
        format!("{duration:.1?}")
    }
}

fn escaped(bytes: &[u8]) -> String {
    clipped(bytes.escape_ascii().take(MAX_CELL + 1).map(char::from).collect())
}

fn clipped(text: String) -> String {
    if text.len() > MAX_CELL {
        text.chars().take(MAX_CELL - 1).chain(['…']).collect()
    } else {
        text
    }
}
