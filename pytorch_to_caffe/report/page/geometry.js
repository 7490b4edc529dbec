// The graph's layout in pixels.

const NODE_HEIGHT = 31;
const PITCH = 47; // from row to row
const LANE = 6;
const GUTTER = 16;
const MARGIN = 10;
const NARROWEST = 172; // of a node

// Nodes narrow to fit the pane, but keep their labels.
function graphGeometry() {
  const { gutters } = view.layout;
  const room = byId("graph").clientWidth / view.zoom;
  const gaps = gutters.map((lanes) => GUTTER + LANE * lanes.length);
  const wide = clamp(Math.floor((room - MARGIN - sum(gaps)) / gutters.length), NARROWEST, 230);
  const needed = wide * gutters.length + sum(gaps);
  let right = Math.max(MARGIN, Math.floor((room - needed) / 2));
  const lefts = gaps.map((gap) => (right += wide + gap) - wide - gap);
  return {
    wide,
    width: Math.max(room, right),
    x: (node) => lefts[node.column] + wide / 2,
    y: (row) => MARGIN + row * PITCH,
    laneX: (node) => lefts[node.gutter] + wide + 10 + LANE * node.lane,
  };
}

function fittingZoom() {
  const { gutters, rowCount } = view.layout;
  const width = MARGIN + sum(gutters.map((lanes) => NARROWEST + GUTTER + LANE * lanes.length));
  const { clientWidth, clientHeight } = byId("graph");
  return Math.min(1, clientWidth / width, (clientHeight - 1) / (MARGIN + rowCount * PITCH));
}

// Down from the source's foot, or else out of its side and along its lane.
function wirePath(from, to, { wide, x, y, laneX }) {
  const gapTop = y(to.row - 1) + NODE_HEIGHT;
  const intoTop = (start) => {
    const end = x(to) + clamp((start - x(to)) / 4, 14 - wide / 2, wide / 2 - 14);
    return `V${gapTop}C${start} ${gapTop + 10} ${end} ${gapTop + 1} ${end} ${y(to.row) - 4}v3`;
  };
  const isBlocked = from.below?.row < to.row;
  if (!isBlocked) return `M${x(from)} ${y(from.row) + NODE_HEIGHT}${intoTop(x(from))}`;
  const lane = laneX(from);
  const middle = (node) => y(node.row) + NODE_HEIGHT / 2;
  const side = (node) => Math.sign(lane - x(node));
  const edge = (node) => x(node) + (side(node) * wide) / 2;
  const bend = 4 * side(from);
  const start = `M${edge(from)} ${middle(from) + 5}H${lane - bend}q${bend} 0 ${bend} 4`;
  if (![0, 1].includes(to.column - from.gutter)) return start + intoTop(lane);
  return `${start}V${middle(to) - 9}q0 4 ${-4 * side(to)} 4H${edge(to) + side(to)}`;
}
