// A layered layout in which a path stays a straight line. Boxes get rows. Runs of boxes in successive rows
// become strands, and so does each tensor that passes rows by. A strand has one x, and the short ones are
// placed first, which nests skip connections around the longest path. No edge costs anything per row.

const ROW_GAP = 30;
const STRAND_GAP = 18;
const PASSING_WIDTH = 12;
const CROSSING_COST = 400; // In pixels of detour.

// Each box lies just above its first reader, so that a side branch is drawn where it is used.
function assignRows(boxes) {
  for (const box of boxes)
    box.row = Math.max(
      0,
      largest(box.above, (link) => link.from.row + 1),
    );
  for (const box of [...boxes].reverse())
    if (box.below.length > 0) box.row = smallest(box.below, (link) => link.to.row - 1);
}

const isShort = (link) => link.to.row === link.from.row + 1;
const makeStrand = (top, bottom, width) => ({ top, bottom, width, ties: [], x: null });

// `row` is the one above the gap in which the two are joined.
function tie(a, b, row) {
  if (a === b) return;
  a.ties.push({ other: b, row });
  b.ties.push({ other: a, row });
}

// The longest come first.
function boxStrands(boxes) {
  for (const box of boxes)
    box.depth = Math.max(
      0,
      largest(box.above.filter(isShort), (link) => link.from.depth + 1),
    );
  const strands = [];
  for (const last of [...boxes].sort((a, b) => b.depth - a.depth)) {
    if (last.strand) continue;
    const strand = makeStrand(last.row, last.row, 0);
    for (let box = last; box; ) {
      box.strand = strand;
      strand.top = box.row;
      strand.width = Math.max(strand.width, box.width);
      const free = box.above.filter((link) => isShort(link) && !link.from.strand).map((link) => link.from);
      box = free.sort((a, b) => b.depth - a.depth || b.weight - a.weight)[0];
    }
    strands.push(strand);
  }
  return strands;
}

// All far readers of a tensor share one line.
function passingStrands(boxes) {
  const strands = [];
  for (const box of boxes) {
    for (const link of box.below.filter(isShort)) tie(box.strand, link.to.strand, box.row);
    const far = box.below.filter((link) => !isShort(link));
    for (const links of groupBy(far, (link) => link.tensor).values()) {
      const bottom = largest(links, (link) => link.to.row - 1);
      const strand = { ...makeStrand(box.row + 1, bottom, PASSING_WIDTH), passing: true };
      tie(strand, box.strand, box.row);
      for (const link of links) {
        link.via = strand;
        tie(strand, link.to.strand, link.to.row - 1);
      }
      strands.push(strand);
    }
  }
  return strands;
}

// The nearest x to `wanted` in each gap that the strand fits.
function freePlaces(strand, beside, wanted) {
  const places = [];
  let left = -Infinity;
  for (const other of [...beside].sort((a, b) => a.x - b.x)) {
    const reach = (other.width + strand.width) / 2 + STRAND_GAP;
    places.push({ left, right: other.x - reach });
    left = Math.max(left, other.x + reach);
  }
  places.push({ left, right: Infinity });
  for (let i = places.length - 1; i-- > 0; ) places[i].right = Math.min(places[i].right, places[i + 1].right);
  return places.filter((gap) => gap.left <= gap.right).map((gap) => clamp(wanted, gap.left, gap.right));
}

function placeStrand(strand, placed) {
  const ties = strand.ties.filter(({ other }) => other.x !== null);
  const wanted = ties.length > 0 ? sum(ties, ({ other }) => other.x) / ties.length : 0;
  const beside = placed.filter((other) => other.top <= strand.bottom && other.bottom >= strand.top);
  const spans = (line, row) => line.top <= row && row < line.bottom;
  const between = (x, a, b) => (x - a) * (x - b) < 0;
  const costAt = (x) => {
    let crossings = 0;
    for (const line of beside) {
      for (const { other, row } of ties) crossings += spans(line, row) && between(line.x, x, other.x);
      for (const { other, row } of line.ties)
        crossings += other.x !== null && spans(strand, row) && between(x, line.x, other.x) ? 0.5 : 0;
    }
    return Math.abs(x - wanted) + CROSSING_COST * crossings - (x > 0 ? 0 : 1);
  };
  const nearest = freePlaces(strand, beside, wanted).sort(
    (a, b) => Math.abs(a - wanted) - Math.abs(b - wanted),
  );
  const costs = nearest.slice(0, 6).map(costAt);
  strand.x = nearest[costs.indexOf(Math.min(...costs))];
  placed.push(strand);
}

function placeStrands(strands) {
  const placed = [];
  const ready = new Set();
  const length = (strand) => strand.bottom - strand.top;
  while (placed.length < strands.length) {
    let next = null;
    for (const strand of ready) if (!next || length(strand) < length(next)) next = strand;
    next ??= strands.find((strand) => strand.x === null);
    ready.delete(next);
    placeStrand(next, placed);
    // A passing line waits for both of its ends, which decide its side.
    for (const { other } of next.ties)
      if (other.x === null && (!other.passing || other.ties.every((end) => end.other.x !== null)))
        ready.add(other);
  }
}

// A gap grows with the sideways run of its edges, which would otherwise lie flat.
function stackRows(boxes, strands) {
  const rows = Array.from({ length: largest(boxes, (box) => box.row) + 1 }, () => ({
    height: 0,
    run: 0,
    boxes: [],
  }));
  for (const strand of strands)
    for (const { other, row } of strand.ties)
      rows[row].run = Math.max(rows[row].run, Math.abs(strand.x - other.x));
  for (const box of boxes) {
    rows[box.row].boxes.push(box);
    rows[box.row].height = Math.max(rows[box.row].height, box.height);
  }
  let y = 0;
  for (const row of rows) {
    Object.assign(row, { top: y, bottom: y + row.height });
    for (const box of row.boxes) Object.assign(box, { x: box.strand.x, y: y + row.height / 2 });
    y = row.bottom + ROW_GAP + Math.min(row.run / 24, 50);
  }
  return rows;
}

function routeOf({ from, to, via, shift }, rows) {
  // Edges meet a box in the order of where they come from, so that none cross there.
  const port = (box, towards) => box.x + shift + 0.45 * box.width * Math.tanh((towards - box.x) / 200);
  const curve = (x1, y1, x2, y2) => `V${y1}C${x1} ${(y1 + y2) / 2} ${x2} ${(y1 + y2) / 2} ${x2} ${y2}`;
  const start = port(from, via?.x ?? to.x);
  const end = port(to, via?.x ?? from.x);
  const middle = via
    ? curve(start, rows[from.row].bottom, via.x, rows[from.row + 1].top) +
      curve(via.x, rows[to.row - 1].bottom, end, rows[to.row].top - 5)
    : curve(start, rows[from.row].bottom, end, rows[to.row].top - 5);
  const tip = to.y - to.height / 2;
  return `M${start} ${from.y + from.height / 2}${middle}V${tip - 1}m-3.5 -5l3.5 5l3.5 -5`;
}

// `boxes` come in running order, and have a width, a height and a weight. `links` have from, to, a tensor, and
// a sideways shift. Gives each box the x and y of its centre, and each link a path.
function layOut(boxes, links) {
  for (const box of boxes) Object.assign(box, { above: [], below: [] });
  for (const link of links) {
    link.from.below.push(link);
    link.to.above.push(link);
  }
  assignRows(boxes);
  const strands = [...boxStrands(boxes), ...passingStrands(boxes)];
  placeStrands(strands);
  const rows = stackRows(boxes, strands);
  for (const link of links) link.path = routeOf(link, rows);
  const left = smallest(strands, (strand) => strand.x - strand.width / 2);
  const right = largest(strands, (strand) => strand.x + strand.width / 2);
  return { rows, left, right, height: rows.at(-1).bottom };
}
