//! The columns of the owner's query, validated against the settings that refer to them.

use std::sync::Arc;

use super::backend::get_dialect;
use super::column::{Column, ColumnType, get_integer_range};
use super::dialect::{Collation, ColumnRole, SqlDialect};
use super::error::SourceError;
use crate::config::{Articles, Config};
use crate::ranking::formula::Variable;
use crate::ranking::id;

/// The number of digits in the widest `DECIMAL`.
const MAX_DECIMAL_DIGITS: usize = 65;

pub struct Schema {
    pub config: Arc<Config>,
    pub id: Column,
    /// Set only if the dialect needs it to compare ids.
    pub id_collation: Option<Collation>,
    pub title: Column,
    pub published_at: Column,
    pub content: Option<Column>,
    pub category: Option<Column>,
    /// Set only if a board has `per_author`.
    pub author: Option<Column>,
    pub pin: Option<Column>,
    /// In the order of `articles.inputs`.
    pub inputs: Vec<Column>,
    /// In the order of `articles.fields`.
    pub fields: Vec<Column>,
}

impl Schema {
    /// Finds each column that `config` needs among `columns`, and checks its type. The error is a
    /// message that starts with the name of the setting at fault.
    pub fn from_columns(columns: Vec<Column>, config: &Arc<Config>) -> Result<Self, String> {
        let articles = &config.articles;
        if let Some(name) = get_dialect(config.database.backend()).find_duplicate_name(&columns) {
            return Err(format!(
                "articles.query: two columns are named `{name}`; rename one with AS"
            ));
        }
        let columns = Columns(columns);
        let per_author_board = articles.boards.iter().find(|board| board.per_author.is_some());
        let author = per_author_board.map(|board| {
            columns.require_column("author", &format!("boards.{}.per_author", board.name))
        });
        let fields =
            articles.fields.iter().map(|name| columns.require_column(name, "articles.fields"));
        let schema = Self {
            config: config.clone(),
            id: columns.require_column("id", "articles.query")?,
            id_collation: None,
            title: columns.require_column("title", "articles.query")?,
            published_at: columns.require_column("published_at", "articles.query")?,
            content: columns.find_ignoring_case("content"),
            category: columns.find_ignoring_case("category"),
            author: author.transpose()?,
            pin: columns.find_ignoring_case("pin"),
            inputs: columns.require_inputs(articles)?,
            fields: fields.collect::<Result<_, _>>()?,
        };
        if schema.content.is_some() && articles.content_format.is_none() {
            let formats = "\"text\", \"html\" or \"markdown\"";
            return Err(format!(
                "articles.content_format: the query has a `content` column; set this to {formats}"
            ));
        }
        schema.validate_column_types()?;
        Ok(schema)
    }

    pub fn dialect(&self) -> &'static dyn SqlDialect {
        get_dialect(self.config.database.backend())
    }

    /// Whether the id column's type has a value whose text is exactly `id`.
    pub fn is_id_in_range(&self, id: &str) -> bool {
        match self.id.column_type {
            _ if !id::is_valid(id) => false,
            ColumnType::Text | ColumnType::Any => true,
            _ if !id::is_canonical_integer(id) => false,
            ColumnType::Integer { bit_count, is_signed } => {
                id.parse().is_ok_and(|id| get_integer_range(bit_count, is_signed).contains(&id))
            }
            _ => id.trim_start_matches('-').len() <= MAX_DECIMAL_DIGITS,
        }
    }

    /// Fails on the first column whose type is unusable in its role, and suggests a conversion.
    fn validate_column_types(&self) -> Result<(), String> {
        let numbers = self.inputs.iter().chain(&self.pin);
        let texts =
            self.fields.iter().chain([&self.title]).chain(&self.category).chain(&self.content);
        let columns = [(ColumnRole::Id, &self.id), (ColumnRole::Date, &self.published_at)]
            .into_iter()
            .chain(numbers.map(|column| (ColumnRole::Number, column)))
            .chain(texts.map(|column| (ColumnRole::Text, column)));
        for (role, Column { name, column_type, type_name }) in columns {
            if let Some(conversion) = self.dialect().suggest_conversion(role, *column_type) {
                let conversion = conversion.replace('$', name);
                return Err(format!(
                    "articles.query: `{name}` is a {type_name}; select {conversion}"
                ));
            }
        }
        Ok(())
    }
}

/// Creates the error for a date that has no zone when `articles.time_zone` is not set.
/// `description` is the date's type or value, and `hint` is appended to the message.
pub fn new_missing_zone_error(description: &str, hint: &str) -> SourceError {
    SourceError::InvalidQuery(format!(
        "articles.time_zone: `published_at` is {description}, which has no zone. Set this to the zone \
         that the site writes it in, such as \"UTC\", \"+08:00\" or \"Asia/Shanghai\".{hint}"
    ))
}

/// The columns of the owner's query.
struct Columns(Vec<Column>);

impl Columns {
    fn find_ignoring_case(&self, name: &str) -> Option<Column> {
        self.0.iter().find(|column| column.name.to_lowercase() == name.to_lowercase()).cloned()
    }

    /// Like [`Self::find_ignoring_case`], but a missing column is an error of `setting`.
    fn require_column(&self, name: &str, setting: &str) -> Result<Column, String> {
        self.find_ignoring_case(name)
            .ok_or_else(|| format!("{setting}: {}", self.format_missing_column_error(name)))
    }

    /// Finds the column of each formula input. An error points at the input in its formula.
    fn require_inputs(&self, articles: &Articles) -> Result<Vec<Column>, String> {
        let format_error = |variable, reason: &str| {
            articles.boards.iter().find_map(|board| {
                let error = board.formula.error_at_variable(variable, reason)?;
                Some(format!("boards.{}.score: {error}", board.name))
            })
        };
        let conflict = "`age_hours` is built in, and a column of the query too; rename the column";
        if self.find_ignoring_case("age_hours").is_some()
            && let Some(error) = format_error(Variable::AgeHours, conflict)
        {
            return Err(error);
        }
        let inputs = articles.inputs.iter().enumerate().map(|(index, name)| {
            self.find_ignoring_case(name).ok_or_else(|| {
                format_error(Variable::Input(index), &self.format_missing_column_error(name))
                    .unwrap_or_default()
            })
        });
        inputs.collect()
    }

    fn format_missing_column_error(&self, name: &str) -> String {
        let names: Vec<_> = self.0.iter().map(|column| column.name.as_str()).collect();
        format!("the query has no column `{name}`, only {}", names.join(", "))
    }
}
