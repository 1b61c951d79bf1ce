// The snapshot, unpacked, and the filter that every view follows.
// Owners and blocks are tables of columns: `blocks.size[i]` is the size of block i.

export const data = JSON.parse(document.getElementById("data").textContent);
export const { blocks, owners, segments, kinds } = data;
export const FREE = kinds.indexOf("free");

// Each path comes as the length of what it shares with the one before, and then the rest.
for (const { path, shared } of [blocks, owners]) {
  for (let i = 1; i < path.length; i++) path[i] = path[i - 1].slice(0, shared[i]) + path[i];
}

blocks.segment = new Uint32Array(blocks.size.length);
blocks.offset = new Float64Array(blocks.size.length);
segments.forEach((segment, index) => {
  segment.pool = data.pools[segment.pool];
  for (let i = segment.first, offset = 0; i < segment.end; offset += blocks.size[i++]) {
    blocks.segment[i] = index;
    blocks.offset[i] = offset;
  }
});

export const segmentOf = (block) => segments[blocks.segment[block]];
export const tensorOf = (block) => data.words[blocks.tensor[block]];
export const moduleOf = (block) => data.words[blocks.module[block]];
export const siteOf = (block) => data.words[blocks.site[block]];
export const addressOf = (block) =>
  `0x${(BigInt(segmentOf(block).address) + BigInt(blocks.offset[block])).toString(16)}`;

// `owner` is a row of `owners`, where 0 is all. For the others, -1 and null are any.
export const filter = { query: "", owner: 0, device: -1, kind: -1, segment: null };
// For each block: whether it passes all of the filter but `owner`, and whether it passes all.
export const found = new Uint8Array(blocks.size.length);
export const chosen = new Uint8Array(blocks.size.length);

function wordTest(word) {
  if (/^0x[0-9a-f]+$/.test(word)) {
    const address = Number(word);
    const starts = segments.map((segment) => Number(segment.address));
    return (block) => {
      const start = starts[blocks.segment[block]] + blocks.offset[block];
      return (
        (start <= address && address < start + blocks.size[block]) ||
        `0x${start.toString(16)}`.startsWith(word) ||
        blocks.path[block].includes(word)
      );
    };
  }
  const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const pattern = new RegExp(word.split("[*]").map(literal).join("\\[.*?\\]"), "i");
  const [words, kindNames] = [data.words, kinds].map((all) => all.map((one) => pattern.test(one)));
  return (block) =>
    kindNames[blocks.kind[block]] ||
    words[blocks.tensor[block]] ||
    words[blocks.module[block]] ||
    words[blocks.site[block]] ||
    pattern.test(blocks.path[block]);
}

export const isFiltered = () =>
  Boolean(filter.query.trim() || filter.owner || filter.segment) ||
  filter.device >= 0 ||
  filter.kind >= 0;

const views = [];
export const follow = (view) => views.push(view);

export function setFilter(change) {
  const { query, owner, device, kind, segment } = Object.assign(filter, change);
  // A row of owners may end like this, where its blocks' own paths name a node of the graph.
  const words = query.replaceAll("<autograd graph>", "").split(/\s+/);
  const tests = words.filter(Boolean).map(wordTest);
  for (let i = 0; i < found.length; i++) {
    found[i] =
      (kind < 0 || blocks.kind[i] === kind) &&
      (device < 0 || segmentOf(i).pool.device === device) &&
      (!segment || segmentOf(i) === segment) &&
      tests.every((test) => test(i));
    chosen[i] = found[i] && blocks.owner[i] >= owner && blocks.owner[i] < owners.end[owner];
  }
  for (const view of views) view();
}
