//! In-memory storage for the ranking inputs of every row that a board could list, so that lists
//! can be ranked again without another database scan.
//!
//! Rows are stored column by column, in blocks of [`ROWS_PER_BLOCK`]. Each block records the
//! minimum and maximum of its formula inputs and publication times. Ranking derives an upper bound
//! on the block's scores from these ranges, and skips the block if the bound is too low.

use foldhash::HashMap;

use super::formula::{Interval, Variable};
use super::id::{self, Id};
use super::time::Millis;

/// The capacity of a block. It is small enough that score bounds are tight, and that a 16-bit
/// offset can address all the block's ids even if each has [`id::MAX_ID_BYTES`] bytes.
pub const ROWS_PER_BLOCK: usize = 256;

/// The values that ranking needs from one row of `articles.query`.
///
/// An article can have several rows, typically one for each of its categories.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Candidate {
    pub published_at: Millis,
    /// Bit `n` is set if the row satisfies the `where` condition of the board at index `n`.
    pub board_mask: u32,
    /// The category name, or an empty string if the row has no category.
    pub category: String,
    /// A hash of the author, or 0 if the row has no author.
    pub author_hash: u64,
    /// The pin priority, or 0 if the row is not pinned. A higher pin outranks any score.
    pub pin: f64,
    /// The values of the columns that formulas use, indexed by [`Variable::Input`].
    pub inputs: Vec<f64>,
}

/// The id of an interned category name. [`Candidates::category_name`] returns the name.
pub type CategoryId = u32;

/// The category id of a board's overall list, and of rows that have no category.
pub const OVERALL: CategoryId = 0;

/// The index of a row in [`Candidates`]. Rows are never moved or reassigned, so an index always
/// refers to the same article id.
pub type RowIndex = u32;

/// The candidate rows of one scan, with the updates applied since.
///
/// A removed row stays allocated as a *vacant* row: its board mask is 0, so no board lists it.
#[derive(Debug)]
pub struct Candidates {
    pub(super) blocks: Vec<Block>,
    /// Indexed by [`CategoryId`].
    category_names: Vec<String>,
    category_ids: HashMap<String, CategoryId>,
    /// Whether ids are compared as integers, instead of as text, to break ties.
    pub has_numeric_ids: bool,
}

/// Up to [`ROWS_PER_BLOCK`] consecutive rows. A row's *offset* is its index within the block.
#[derive(Debug)]
pub(super) struct Block {
    /// The article ids of all rows, concatenated.
    ids: String,
    /// The byte position in `ids` at which each row's id ends.
    id_ends: Vec<u16>,
    /// The [tag](compute_id_tag) of each row's id. [`Candidates::find_rows`] searches these
    /// linearly, which avoids building an index of ids on every scan.
    pub id_tags: Vec<u16>,
    pub published_at: Vec<Millis>,
    pub board_masks: Vec<u32>,
    pub category_ids: Vec<CategoryId>,
    // These two columns are allocated only when a row has a non-zero value.
    author_hashes: Vec<u64>,
    pins: Vec<f64>,
    /// The formula inputs, in row-major order.
    inputs: Vec<f64>,
    // An update can widen the following bounds but never narrows them, so they always contain the
    // values of every row.
    input_ranges: Vec<Interval>,
    min_published_at: Millis,
    max_published_at: Millis,
    pub max_pin: f64,
}

impl Default for Candidates {
    fn default() -> Self {
        Self {
            blocks: Vec::new(),
            category_names: vec![String::new()],
            category_ids: HashMap::default(),
            has_numeric_ids: true,
        }
    }
}

impl Candidates {
    /// Appends a row for the article `id` and returns its index.
    pub fn push(&mut self, id: &str, candidate: &Candidate) -> RowIndex {
        let category = self.intern_category(&candidate.category);
        if self.blocks.last().is_none_or(|block| block.len() == ROWS_PER_BLOCK) {
            let id_capacity = self.blocks.last().map_or(0, |block| block.ids.len());
            self.blocks.push(Block::new(candidate.inputs.len(), id_capacity));
        }
        let block_index = self.blocks.len() - 1;
        self.blocks[block_index].push(id, candidate, category);
        join_row_index(block_index, self.blocks[block_index].len() - 1)
    }

    /// Returns the rows of each of `ids`, including vacant rows. An unknown id maps to an empty
    /// vector.
    ///
    /// Every call reads the id tags of all rows, so look up many ids in one call.
    pub fn find_rows<'a>(&self, ids: impl Iterator<Item = &'a Id>) -> HashMap<Id, Vec<RowIndex>> {
        let mut rows_by_id: HashMap<Id, Vec<RowIndex>> =
            ids.map(|id| (id.clone(), Vec::new())).collect();
        let mut is_tag_requested = vec![false; 1 << u16::BITS];
        rows_by_id.keys().for_each(|id| is_tag_requested[usize::from(compute_id_tag(id))] = true);
        for (block_index, block) in self.blocks.iter().enumerate() {
            for (offset, tag) in block.id_tags.iter().enumerate() {
                if is_tag_requested[usize::from(*tag)]
                    && let Some(rows) = rows_by_id.get_mut(block.get_article_id(offset))
                {
                    rows.push(join_row_index(block_index, offset));
                }
            }
        }
        rows_by_id
    }

    /// Replaces the rows of the article `id` with `replacements`.
    ///
    /// `rows` must be the article's rows from [`Self::find_rows`]. They are overwritten in order,
    /// and any that remain become vacant. If there are more replacements than rows, new rows are
    /// appended and their indexes are added to `rows`.
    pub fn replace_rows(
        &mut self,
        id: &str,
        rows: &mut Vec<RowIndex>,
        replacements: &[&Candidate],
    ) {
        self.has_numeric_ids &= replacements.is_empty() || id::is_canonical_integer(id);
        let mut replacements = replacements.iter();
        for row in rows.iter() {
            let (block_index, offset) = split_row_index(*row);
            match replacements.next() {
                Some(candidate) => {
                    let category = self.intern_category(&candidate.category);
                    self.blocks[block_index].set_row(offset, candidate, category);
                }
                None => self.blocks[block_index].board_masks[offset] = 0,
            }
        }
        rows.extend(replacements.map(|candidate| self.push(id, candidate)));
    }

    /// Returns a copy of the values stored in `row`.
    pub fn get_candidate(&self, row: RowIndex) -> Candidate {
        let (block, offset) = self.locate_row(row);
        Candidate {
            published_at: block.published_at[offset],
            board_mask: block.board_masks[offset],
            category: self.category_name(block.category_ids[offset]).to_owned(),
            author_hash: block.get_author_hash(offset),
            pin: block.get_pin(offset),
            inputs: block.get_inputs(offset).to_vec(),
        }
    }

    pub fn get_article_id(&self, row: RowIndex) -> &str {
        let (block, offset) = self.locate_row(row);
        block.get_article_id(offset)
    }

    pub fn get_category_id(&self, row: RowIndex) -> CategoryId {
        let (block, offset) = self.locate_row(row);
        block.category_ids[offset]
    }

    /// Iterates over the index and publication time of every row whose board mask is not 0.
    pub fn iter_rows(&self) -> impl Iterator<Item = (RowIndex, Millis)> {
        self.blocks.iter().enumerate().flat_map(|(block_index, block)| {
            (0..block.len()).filter(|offset| block.board_masks[*offset] != 0).map(move |offset| {
                (join_row_index(block_index, offset), block.published_at[offset])
            })
        })
    }

    /// Returns the id of the category `name`, or [`OVERALL`] if `name` is empty or unknown.
    pub fn find_category_id(&self, name: &str) -> CategoryId {
        self.category_ids.get(name).copied().unwrap_or(OVERALL)
    }

    /// Returns the name of `category`. The name of [`OVERALL`] is the empty string.
    pub fn category_name(&self, category: CategoryId) -> &str {
        &self.category_names[category as usize]
    }

    /// Returns the number of category ids, including [`OVERALL`]. Ids are consecutive from 0.
    pub fn category_count(&self) -> usize {
        self.category_names.len()
    }

    /// Returns the block that contains `row`, and the row's offset in it.
    pub(super) fn locate_row(&self, row: RowIndex) -> (&Block, usize) {
        let (block_index, offset) = split_row_index(row);
        (&self.blocks[block_index], offset)
    }

    /// Returns the id of the category `name`, and assigns the next id if the name is new.
    fn intern_category(&mut self, name: &str) -> CategoryId {
        match self.find_category_id(name) {
            OVERALL if !name.is_empty() => {
                let category = self.category_names.len() as CategoryId;
                self.category_names.push(name.to_owned());
                self.category_ids.insert(name.to_owned(), category);
                category
            }
            existing => existing,
        }
    }
}

impl Block {
    /// Creates an empty block for rows with `input_count` formula inputs, and reserves
    /// `id_capacity` bytes for their ids.
    fn new(input_count: usize, id_capacity: usize) -> Self {
        Self {
            ids: String::with_capacity(id_capacity),
            id_ends: Vec::with_capacity(ROWS_PER_BLOCK),
            id_tags: Vec::with_capacity(ROWS_PER_BLOCK),
            published_at: Vec::with_capacity(ROWS_PER_BLOCK),
            board_masks: Vec::with_capacity(ROWS_PER_BLOCK),
            category_ids: Vec::with_capacity(ROWS_PER_BLOCK),
            author_hashes: Vec::new(),
            pins: Vec::new(),
            inputs: vec![0.0; ROWS_PER_BLOCK * input_count],
            input_ranges: vec![Interval::EMPTY; input_count],
            min_published_at: Millis::MAX,
            max_published_at: Millis::MIN,
            max_pin: 0.0,
        }
    }

    /// Appends a row. The block must not be full.
    fn push(&mut self, id: &str, candidate: &Candidate, category: CategoryId) {
        debug_assert!(id::is_valid(id));
        self.ids.push_str(id);
        self.id_ends.push(self.ids.len() as u16);
        self.id_tags.push(compute_id_tag(id));
        self.published_at.push(0);
        self.board_masks.push(0);
        self.category_ids.push(OVERALL);
        self.set_row(self.len() - 1, candidate, category);
    }

    /// Overwrites the row at `offset`, except its id, and widens the block's bounds to contain the
    /// new values.
    fn set_row(&mut self, offset: usize, candidate: &Candidate, category: CategoryId) {
        self.published_at[offset] = candidate.published_at;
        self.board_masks[offset] = candidate.board_mask;
        self.category_ids[offset] = category;
        set_sparse_value(&mut self.author_hashes, offset, candidate.author_hash);
        set_sparse_value(&mut self.pins, offset, candidate.pin);
        let row_start = offset * self.input_ranges.len();
        for (input_index, value) in candidate.inputs.iter().enumerate() {
            self.inputs[row_start + input_index] = *value;
            self.input_ranges[input_index] = self.input_ranges[input_index].extend_to(*value);
        }
        self.min_published_at = self.min_published_at.min(candidate.published_at);
        self.max_published_at = self.max_published_at.max(candidate.published_at);
        self.max_pin = self.max_pin.max(candidate.pin);
    }

    /// Returns the number of rows, including vacant rows.
    pub fn len(&self) -> usize {
        self.id_ends.len()
    }

    fn get_article_id(&self, offset: usize) -> &str {
        let start = offset.checked_sub(1).map_or(0, |previous| self.id_ends[previous]);
        &self.ids[usize::from(start)..usize::from(self.id_ends[offset])]
    }

    pub fn get_author_hash(&self, offset: usize) -> u64 {
        self.author_hashes.get(offset).copied().unwrap_or_default()
    }

    pub fn get_pin(&self, offset: usize) -> f64 {
        self.pins.get(offset).copied().unwrap_or_default()
    }

    pub fn get_inputs(&self, offset: usize) -> &[f64] {
        let input_count = self.input_ranges.len();
        &self.inputs[offset * input_count..][..input_count]
    }

    /// Returns an interval that contains the value of `variable` for every row published at or
    /// before `now`. Future-dated rows are never eligible, so it need not contain theirs.
    pub fn get_variable_range(&self, variable: Variable, now: Millis) -> Interval {
        let evaluate_at = |published_at: Millis| variable.evaluate(published_at.min(now), &[], now);
        match variable {
            Variable::Input(input_index) => self.input_ranges[input_index],
            _ => Interval::from_point(evaluate_at(self.min_published_at))
                .extend_to(evaluate_at(self.max_published_at)),
        }
    }
}

/// Sets `column[offset]` in a column that stays unallocated while all its values are the default.
fn set_sparse_value<T: Copy + Default + PartialEq>(column: &mut Vec<T>, offset: usize, value: T) {
    if value != T::default() {
        column.resize(ROWS_PER_BLOCK, T::default());
    }
    if let Some(element) = column.get_mut(offset) {
        *element = value;
    }
}

/// Returns the low 16 bits of the hash of `id`. Ids with different tags are different, so most
/// comparisons do not need to read the id's text.
fn compute_id_tag(id: &str) -> u16 {
    id::hash(id) as u16
}

/// Combines a block index and an offset within that block into a row index.
pub(super) fn join_row_index(block_index: usize, offset: usize) -> RowIndex {
    (block_index * ROWS_PER_BLOCK + offset) as RowIndex
}

/// Splits a row index into a block index and an offset within that block.
fn split_row_index(row: RowIndex) -> (usize, usize) {
    (row as usize / ROWS_PER_BLOCK, row as usize % ROWS_PER_BLOCK)
}
