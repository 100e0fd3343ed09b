//! Reads the binlog as a replica would, and translates its events to [`ChangeEvent`]s.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use mysql_async::binlog::EventFlags;
use mysql_async::binlog::events::{Event, EventData, QueryEvent};
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest};

use super::server::{BinlogPosition, ServerInfo, connect};
use super::table::FollowedTable;
use crate::config::Config;
use crate::resilience::with_timeout;
use crate::source::change_event::ChangeEvent;

/// The server sends a heartbeat every second, so a connection that is silent this long is dead.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);
const OPEN_TIMEOUT: Duration = Duration::from_secs(4);

/// Event types that the library cannot parse and that change no row: MySQL's version 2 heartbeat
/// and tagged GTID, then MariaDB's annotation, checkpoint, GTID, GTID list and start of encryption.
const IGNORED_EVENT_TYPES: &[u8] = &[41, 42, 160, 161, 162, 163, 164];
/// A statement that starts with one of these changes no row.
const IGNORED_STATEMENT_PREFIXES: &[&str] =
    &["begin", "rollback", "savepoint", "xa start", "xa end", "xa rollback", "analyze ", "flush "];

pub struct Binlog {
    stream: BinlogStream,
    database_name: String,
    tables: Vec<FollowedTable>,
    /// The end of the last transaction that was read completely.
    position: BinlogPosition,
    /// The offset of the end of the last event that had one. The events inside a compressed
    /// transaction have none, and the event that contains them comes first.
    last_event_end: u64,
}

impl Binlog {
    /// Checks the server and the tables of `live.binlog`, and starts reading at `start`, or else
    /// at the current end of the log.
    pub async fn open(config: &Config, start: Option<BinlogPosition>) -> Result<Self> {
        let open = async {
            let mut connection = connect(&config.database).await?;
            let server = ServerInfo::read(&mut connection).await?;
            server.validate_settings()?;
            // The position is fixed before the columns are read, so that any later change to a
            // column appears in the log as DDL.
            let position = match start {
                Some(position) => position,
                None => server.read_end_position(&mut connection).await?,
            };
            let mut tables = Vec::new();
            for (table, column) in &config.binlog_tables {
                tables
                    .push(FollowedTable::describe(&mut connection, &server, table, column).await?);
            }
            connection
                .query_drop(
                    "SET @master_heartbeat_period = 1000000000, \
                     @source_heartbeat_period = 1000000000, @mariadb_slave_capability = 4",
                )
                .await?;
            // The server id is random, because the server disconnects a replica with the same one.
            let request = BinlogStreamRequest::new(fastrand::u32(1 << 30..))
                .with_filename(position.file_name.as_bytes())
                .with_pos(position.offset);
            let add_hint = |error| server.add_grant_hint(error);
            let mut stream = connection.get_binlog_stream(request).await.map_err(add_hint)?;
            // If the server rejects the request, the error arrives instead of the first event.
            stream.next().await.transpose().map_err(add_hint)?;
            let (database_name, last_event_end) = (config.database.name(), position.offset);
            Ok(Self { stream, database_name, tables, position, last_event_end })
        };
        with_timeout("opening the binlog", OPEN_TIMEOUT, open).await?.map_err(extract_root_cause)
    }

    /// The position from which another reader misses no event that this one has yet to return.
    pub fn position(&self) -> &BinlogPosition {
        &self.position
    }

    /// Waits for the next event. It is safe to cancel.
    pub async fn read_event(&mut self) -> Result<ChangeEvent> {
        let event = self.stream.next().await.context("the server ended the stream")?;
        let event = event.map_err(|error| extract_root_cause(error.into()))?;
        let translated = self.translate_event(&event);
        Ok(translated.unwrap_or_else(|error| ChangeEvent::ResyncRequired(format!("{error:#}"))))
    }

    /// Returns what `event` means for the followed tables, and advances the position.
    fn translate_event(&mut self, event: &Event) -> Result<ChangeEvent> {
        let header = event.header();
        if header.log_pos() > 0 {
            self.last_event_end = header.log_pos().into();
        }
        if IGNORED_EVENT_TYPES.contains(&header.event_type_raw()) {
            return Ok(ChangeEvent::Ignored);
        }
        let describe_event = || format!("an event of type {}", header.event_type_raw());
        Ok(match event.read_data()?.with_context(describe_event)? {
            EventData::RowsEvent(rows) => {
                let table_map =
                    self.stream.get_tme(rows.table_id()).context("rows of an unknown table")?;
                match self.tables.iter().find(|table| table.matches(table_map)) {
                    Some(table) => ChangeEvent::RowsChanged(table.extract_ids(&rows, table_map)?),
                    None => ChangeEvent::Ignored,
                }
            }
            EventData::XidEvent(_) => self.end_transaction(event),
            EventData::QueryEvent(query) if query.query_raw() == b"COMMIT" => {
                self.end_transaction(event)
            }
            EventData::QueryEvent(query) if self.may_change_articles(&query) => {
                ChangeEvent::ResyncRequired("a statement without row data".to_owned())
            }
            // The server also sends an artificial rotation at the start of each file.
            EventData::RotateEvent(rotation)
                if !header.flags().contains(EventFlags::LOG_EVENT_ARTIFICIAL_F) =>
            {
                let (file_name, offset) = (rotation.name().into(), rotation.position());
                self.position = BinlogPosition { file_name, offset };
                ChangeEvent::Ignored
            }
            EventData::HeartbeatEvent => ChangeEvent::Heartbeat,
            EventData::IncidentEvent(_)
            | EventData::ExecuteLoadQueryEvent(_)
            | EventData::UnknownEvent => ChangeEvent::ResyncRequired(describe_event()),
            _ => ChangeEvent::Ignored,
        })
    }

    /// Moves the position past the transaction that `commit_event` ends.
    fn end_transaction(&mut self, commit_event: &Event) -> ChangeEvent {
        self.position.offset = self.last_event_end;
        ChangeEvent::Commit { unix_seconds: commit_event.header().timestamp().into() }
    }

    /// Whether a statement that was logged as text could have changed a row in the site's database.
    fn may_change_articles(&self, event: &QueryEvent) -> bool {
        let statement = event.query().trim_start().to_lowercase();
        let mut database_names =
            self.tables.iter().map(|table| &table.database_name).chain([&self.database_name]);
        let is_in_site_database = database_names.any(|name| {
            event.schema().eq_ignore_ascii_case(name) || statement.contains(&name.to_lowercase())
        });
        let is_ignored =
            IGNORED_STATEMENT_PREFIXES.iter().any(|prefix| statement.starts_with(prefix));
        // An XA transaction's rows are logged at PREPARE, possibly long before they become visible.
        statement.starts_with("xa commit") || (is_in_site_database && !is_ignored)
    }
}

/// Reduces a `mysql_async` error to its root cause, since each of its layers repeats the next.
fn extract_root_cause(error: anyhow::Error) -> anyhow::Error {
    if error.is::<mysql_async::Error>() { anyhow::anyhow!("{}", error.root_cause()) } else { error }
}
