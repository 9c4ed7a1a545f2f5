// Where the case table gets its trials: from the blocks in a report's file, or from the viewer as they are needed.

async function unpacked(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length).map((_, place) => text.charCodeAt(place));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/** The details of `rows`. Where trials are gone, the verdict's own explanation stands in. */
async function readDetails(rows, table) {
  const details = await (isServed ? askViewer : readBlocks)(rows, table);
  return rows.map(({ explained }, place) => {
    const detail = details[place] ?? { trials: [[], []], images: [] };
    return explained?.trials.some((side, at) => side.length && !detail.trials[at].length) ? explained : detail;
  });
}

async function askViewer(rows, { candidate, baseline }) {
  const query = new URLSearchParams({ candidate, baseline: baseline ?? "", at: rows.map((row) => row.at) });
  const response = await fetch(`/trials?${query}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function readBlocks(rows, { blockSize }) {
  const blocks = {};
  const read = async ({ place }) => {
    const id = `block-${Math.floor(place / blockSize)}`;
    return byId(id) && (await (blocks[id] ??= unpacked(id)))[place % blockSize];
  };
  return Promise.all(rows.map(read));
}

const searchable = (text) => text.normalize().toLowerCase();

/** All that any trial of a case was asked, said and did, each text once. */
function wordsIn({ input, trials }) {
  const ofStep = ({ name, request, reasoning, result, error }) => [name, request, reasoning, result, error];
  const ofTrial = (trial) => [
    [trial.output, trial.problem, trial.log],
    (trial.checks ?? []).map(({ name, reason }) => [name, reason]),
    Object.keys(PARTS).map((part) => (trial[part] ?? []).map(ofStep)),
  ];
  return [...new Set([input, trials.flat().map(ofTrial)].flat(Infinity).map(textOf))];
}
