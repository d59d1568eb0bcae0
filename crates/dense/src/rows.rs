//! A short list of rows of numbers, in which each column is only as wide as the differences between its numbers.

/// A number is read and written as 8 bytes, however narrow its column is. So this many more follow the last row.
const PADDING: usize = size_of::<u64>();

/// Room is made for so many rows at a time.
const GROWTH_ROWS: usize = 16;

/// The largest number that fits in 0 to 8 bytes.
const LARGEST: [u64; 9] = {
    let mut largest = [u64::MAX; 9];
    let mut width = 0;
    while width < 8 {
        largest[width] = (1 << (8 * width)) - 1;
        width += 1;
    }
    largest
};

/// Up to [`Rows::MOST`] rows of `N` numbers.
///
/// A column has a base, and a row stores how far its number is above that base. For example, a column whose numbers are
/// 1,000,000 to 1,000,100 takes one byte in each row, and a column whose numbers are all the same takes none. A number that
/// doesn't fit has its column laid out anew.
#[derive(Debug)]
pub(crate) struct Rows<const N: usize> {
    /// Empty while every column has a width of 0.
    bytes: Box<[u8]>,
    bases: [u64; N],
    /// Each column's bytes in a row.
    widths: [u8; N],
    /// Where each column begins in a row.
    offsets: [u8; N],
    row_bytes: u8,
    /// How many rows have been taken from the front. Their bytes are still there, so that nothing had to move.
    dropped: u8,
    len: u8,
}

/// One row of a collection, to read.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a, const N: usize> {
    rows: &'a Rows<N>,
    /// Where the row begins in [`Rows::bytes`].
    start: usize,
}

/// One row of a collection, to change.
#[derive(Debug)]
pub struct RowMut<'a, const N: usize> {
    rows: &'a mut Rows<N>,
    index: usize,
}

impl<const N: usize> Row<'_, N> {
    /// The number in one column.
    #[inline]
    pub fn get(self, column: usize) -> u64 {
        let width = self.rows.widths[column];
        if width == 0 {
            return self.rows.bases[column];
        }
        let at = self.start + usize::from(self.rows.offsets[column]);
        self.rows.bases[column].wrapping_add(read(&self.rows.bytes, at, width))
    }

    /// The numbers in all columns.
    #[inline]
    pub fn numbers(self) -> [u64; N] {
        let mut numbers = [0; N];
        for (column, number) in numbers.iter_mut().enumerate() {
            *number = self.get(column);
        }
        numbers
    }
}

impl<const N: usize> RowMut<'_, N> {
    /// Changes the number in one column.
    #[inline]
    pub fn set(&mut self, column: usize, number: u64) {
        self.rows.make_fit(column, number);
        self.rows.store(self.rows.start_of(self.index), column, number);
    }
}

impl<const N: usize> Default for Rows<N> {
    fn default() -> Self {
        const { assert!(N * 8 <= u8::MAX as usize, "a row's length must fit in a byte") };
        Self {
            bytes: Box::default(),
            bases: [0; N],
            widths: [0; N],
            offsets: [0; N],
            row_bytes: 0,
            dropped: 0,
            len: 0,
        }
    }
}

impl<const N: usize> Rows<N> {
    /// With the padding, this many rows take no more than 128 would. Allocators round up to sizes like that.
    pub(crate) const MOST: usize = 120;

    /// A list of exactly these rows, with columns as narrow as they can be, and no room to spare.
    pub(crate) fn of(all: &[[u64; N]]) -> Self {
        let mut rows = Self { len: all.len() as u8, ..Self::default() };
        for column in 0..N {
            let (lowest, highest) = bounds(all.iter().map(|row| row[column]));
            rows.bases[column] = lowest;
            rows.widths[column] = width_for(highest.saturating_sub(lowest));
        }
        rows.place_columns();
        rows.bytes = rows.new_bytes(all.len());
        for (index, row) in all.iter().enumerate() {
            rows.store_row(index, row);
        }
        rows
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(crate) fn row(&self, index: usize) -> Row<'_, N> {
        debug_assert!(index < self.len());
        Row { rows: self, start: self.start_of(index) }
    }

    #[inline]
    pub(crate) fn row_mut(&mut self, index: usize) -> RowMut<'_, N> {
        debug_assert!(index < self.len());
        RowMut { rows: self, index }
    }

    /// The rows from `index` on.
    pub(crate) fn iter_from(&self, index: usize) -> impl Iterator<Item = [u64; N]> {
        (index..self.len()).map(|index| self.row(index).numbers())
    }

    /// Puts a row before the one at `index`, or at the end.
    #[inline]
    pub(crate) fn insert(&mut self, index: usize, row: &[u64; N]) {
        assert!(index <= self.len() && self.len() < Self::MOST);
        if self.is_empty() {
            // The widths stay, since the next rows are likely to differ as much as the last ones did.
            for (column, &number) in row.iter().enumerate() {
                self.bases[column] = base_for(number, number, self.widths[column]);
            }
        } else {
            for (column, &number) in row.iter().enumerate() {
                self.make_fit(column, number);
            }
        }
        if self.row_bytes > 0 {
            if self.start_of(self.len() + 1) + PADDING > self.bytes.len() {
                self.make_room();
            }
            if index < self.len() {
                let later_rows = self.start_of(index)..self.start_of(self.len());
                self.bytes.copy_within(later_rows, self.start_of(index + 1));
            }
            self.store_row(index, row);
        }
        self.len += 1;
    }

    /// Takes a row out.
    #[inline]
    pub(crate) fn remove(&mut self, index: usize) {
        assert!(index < self.len());
        if self.row_bytes > 0 && index == 0 {
            self.dropped += 1;
        } else if self.row_bytes > 0 {
            let later_rows = self.start_of(index + 1)..self.start_of(self.len());
            self.bytes.copy_within(later_rows, self.start_of(index));
        }
        self.len -= 1;
        if self.is_empty() {
            self.dropped = 0;
            self.bytes = Box::default();
        } else if index > 0 && self.len() * usize::from(self.row_bytes) * 16 < self.bytes.len() {
            // These few rows are stragglers, and may stay for long. Rows that leave from the front are soon all gone.
            self.reallocate(self.len());
        }
    }

    #[inline]
    fn start_of(&self, index: usize) -> usize {
        (usize::from(self.dropped) + index) * usize::from(self.row_bytes)
    }

    #[inline]
    fn store_row(&mut self, index: usize, row: &[u64; N]) {
        let start = self.start_of(index);
        for (column, &number) in row.iter().enumerate() {
            self.store(start, column, number);
        }
    }

    /// Writes a number that fits its column.
    #[inline]
    fn store(&mut self, row_start: usize, column: usize, number: u64) {
        let width = self.widths[column];
        if width > 0 {
            let at = row_start + usize::from(self.offsets[column]);
            write(&mut self.bytes, at, width, number.wrapping_sub(self.bases[column]));
        }
    }

    #[inline]
    fn make_fit(&mut self, column: usize, number: u64) {
        if number.wrapping_sub(self.bases[column]) > LARGEST[usize::from(self.widths[column])] {
            self.lay_out_column(column, number);
        }
    }

    /// Gives a column the base and the width for its numbers and one more, with room for numbers twice as far apart.
    #[inline(never)]
    fn lay_out_column(&mut self, column: usize, one_more: u64) {
        let numbers = (0..self.len()).map(|index| self.row(index).get(column));
        let (lowest, highest) = bounds(numbers.chain([one_more]));
        let mut new = Self { bytes: Box::default(), dropped: 0, ..*self };
        new.widths[column] = width_for((highest - lowest).saturating_mul(2));
        new.bases[column] = base_for(lowest, highest, new.widths[column]);
        new.place_columns();
        new.bytes = new.new_bytes(self.room_to_grow());

        let bytes_before = usize::from(self.offsets[column]);
        let bytes_after = usize::from(self.row_bytes - self.widths[column]) - bytes_before;
        for index in 0..self.len() {
            let from = self.start_of(index);
            let to = new.start_of(index);
            let from_end = self.start_of(index + 1);
            let to_end = new.start_of(index + 1);
            new.bytes[to..][..bytes_before].copy_from_slice(&self.bytes[from..][..bytes_before]);
            new.bytes[to_end - bytes_after..to_end]
                .copy_from_slice(&self.bytes[from_end - bytes_after..from_end]);
            new.store(to, column, self.row(index).get(column));
        }
        *self = new;
    }

    /// Derives the offsets and a row's length from the widths.
    fn place_columns(&mut self) {
        self.row_bytes = 0;
        for column in 0..N {
            self.offsets[column] = self.row_bytes;
            self.row_bytes += self.widths[column];
        }
    }

    /// How many rows a new allocation is made for.
    fn room_to_grow(&self) -> usize {
        (self.len() + 1).next_multiple_of(GROWTH_ROWS).min(Self::MOST)
    }

    #[inline(never)]
    fn make_room(&mut self) {
        self.reallocate(self.room_to_grow());
    }

    fn reallocate(&mut self, capacity: usize) {
        let used = &self.bytes[self.start_of(0)..self.start_of(self.len())];
        let mut bytes = self.new_bytes(capacity);
        bytes[..used.len()].copy_from_slice(used);
        self.bytes = bytes;
        self.dropped = 0;
    }

    fn new_bytes(&self, capacity: usize) -> Box<[u8]> {
        if self.row_bytes == 0 {
            return Box::default();
        }
        vec![0; capacity * usize::from(self.row_bytes) + PADDING].into()
    }
}

/// The lowest and the highest of some numbers.
fn bounds(numbers: impl Iterator<Item = u64>) -> (u64, u64) {
    numbers
        .fold((u64::MAX, 0), |(lowest, highest), number| (lowest.min(number), highest.max(number)))
}

/// How many bytes a number takes.
fn width_for(number: u64) -> u8 {
    (u64::BITS - number.leading_zeros()).div_ceil(8) as u8
}

/// The base for a column of these numbers. Most of the unused range is above them, since most columns count up.
#[inline]
fn base_for(lowest: u64, highest: u64, width: u8) -> u64 {
    let unused = LARGEST[usize::from(width)] - (highest - lowest);
    lowest.saturating_sub(unused / 4)
}

#[inline]
fn read(bytes: &[u8], at: usize, width: u8) -> u64 {
    let word = bytes[at..].first_chunk().expect("padding follows the last row");
    u64::from_le_bytes(*word) & LARGEST[usize::from(width)]
}

#[inline]
fn write(bytes: &mut [u8], at: usize, width: u8, number: u64) {
    let word = bytes[at..].first_chunk_mut().expect("padding follows the last row");
    let neighbours = u64::from_le_bytes(*word) & !LARGEST[usize::from(width)];
    *word = (neighbours | number).to_le_bytes();
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A number of up to so many bits, near either end of the range or in its middle.
    fn number(random: &mut fastrand::Rng, most_bits: u32) -> u64 {
        let near = [0, 1 << 40, u64::MAX][if most_bits > 48 { random.usize(..3) } else { 1 }];
        near ^ random.u64(..).checked_shr(64 - random.u32(..=most_bits)).unwrap_or(0)
    }

    #[test]
    fn behaves_like_a_list_whatever_the_numbers() {
        for seed in 0..65 {
            println!("seed {seed}");
            let mut random = fastrand::Rng::with_seed(seed);
            let mut rows = Rows::<3>::default();
            let mut model: Vec<[u64; 3]> = Vec::new();
            for step in 0..2000 {
                let row = [0, seed as u32, 9].map(|bits| number(&mut random, bits));
                let index = [0, random.usize(..=model.len()), model.len()][random.usize(..3)];
                let is_growing = random.u8(..10) < if step % 600 < 300 { 8 } else { 2 };
                if is_growing && model.len() < Rows::<3>::MOST {
                    rows.insert(index, &row);
                    model.insert(index, row);
                } else if index < model.len() && random.u8(..5) == 0 {
                    rows.row_mut(index).set(1, row[1]);
                    model[index][1] = row[1];
                } else if index < model.len() {
                    rows.remove(index);
                    model.remove(index);
                } else {
                    rows = Rows::of(&model);
                }
                assert_eq!(Vec::from_iter(rows.iter_from(0)), model);
            }
        }
    }

    #[test]
    fn a_column_is_as_wide_as_its_differences() {
        let mut rows = Rows::<3>::default();
        for step in 0..100 {
            rows.insert(rows.len(), &[u64::MAX, 1_000_000 + step, 1_000_000 * step]);
        }
        assert_eq!(rows.widths, [0, 1, 4]);
    }
}
