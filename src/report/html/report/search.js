// Finding layers by the names of their ONNX nodes, or of their results.

// An If or a Loop also answers to the names in its bodies.
const namesOf = ({ nodes, name, outputs, bodies = [] }) => [
  ...nodes,
  name,
  ...outputs.map((tensor) => tensor.name),
  ...bodies.flat().flatMap(namesOf),
];

// Whole names come first, so that "conv1" is not lost among "conv10" and its kin.
function findItems(query) {
  const wanted = query.toLowerCase();
  const rankOf = (item) => {
    item.names ??= namesOf(item).map((name) => printable(name).toLowerCase());
    if (item.names.includes(wanted)) return 0;
    return item.names.some((name) => name.includes(wanted)) ? (item.kind === "view" ? 2 : 1) : null;
  };
  const ranked = groupBy(items, rankOf);
  return [0, 1, 2].flatMap((rank) => ranked.get(rank) ?? []);
}

function searchBox(onFound) {
  let found = [];
  let place = 0;
  const status = el("span", { id: "found", class: "note", role: "status" });
  const show = (step) => {
    if (found.length === 0) return;
    place = (place + step + found.length) % found.length;
    status.textContent = `${place + 1} of ${found.length}${found.length > 1 ? ". Enter: next" : ""}`;
    selection.set(found[place]);
  };
  const search = () => {
    const query = input.value.trim();
    found = query ? findItems(query) : [];
    place = 0;
    const folded = plan.folded.some((name) => printable(name).toLowerCase().includes(query.toLowerCase()));
    status.textContent = !query ? "" : folded ? "Folded away: in no layer" : "No such node";
    onFound(found);
    show(0);
  };
  const input = el("input", {
    id: "search",
    type: "search",
    placeholder: "Find an ONNX node",
    "aria-label": "Find an ONNX node",
    spellcheck: "false",
    oninput: search,
    onkeydown: (event) => event.key === "Enter" && show(event.shiftKey ? -1 : 1),
  });
  return el("div", { class: "search" }, input, status);
}
