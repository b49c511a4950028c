// Three computations whose tasks take from microseconds to tenths of a second. Each returns a number.

/** The iterations of one row of the Mandelbrot set: few at the edges, and many in the middle. */
export function mandelbrotRow({ row, size }) {
  let total = 0;
  for (let column = 0; column < size; column++) {
    const [real, imaginary] = [(3 * column) / size - 2, (3 * row) / size - 1.5];
    for (let x = 0, y = 0, step = 0; step < 1000 && x * x + y * y < 4; step++, total++) {
      const next = x * x - y * y + real;
      y = 2 * x * y + imaginary;
      x = next;
    }
  }
  return total;
}

/** The ways to finish a board of queens whose first rows are given. Most beginnings fail at once. */
export function queens({ size, first }) {
  const all = (1 << size) - 1;
  const count = (row, columns, left, right) => {
    if (row === size) return 1;
    let ways = 0;
    for (let free = (row < first.length ? 1 << first[row] : all) & ~(columns | left | right); free; free &= free - 1) {
      const bit = free & -free;
      ways += count(row + 1, columns | bit, (left | bit) << 1, (right | bit) >> 1);
    }
    return ways;
  };
  return count(0, 0, 0, 0);
}

/** The edit distance of two sequences. */
export function editDistance({ a, b }) {
  const row = Int32Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 1; i <= a.length; i++) {
    let diagonal = row[0]++;
    for (let j = 1; j <= b.length; j++) {
      const best = Math.min(row[j] + 1, row[j - 1] + 1, diagonal + Number(a.charCodeAt(i - 1) !== b.charCodeAt(j - 1)));
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row[b.length];
}
