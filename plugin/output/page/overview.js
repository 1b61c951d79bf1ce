// The top of the page: the filter's controls, the findings and each device's totals.
import { blocks, data, FREE, filter, follow, kinds, owners, segmentOf, setFilter } from "./data.js";
import {
  button,
  byId,
  colorOf,
  countText,
  element,
  ownerLink,
  sizeText,
  swatch,
} from "./widgets.js";

function showChips() {
  const chips = [
    [filter.device >= 0 && `cuda:${filter.device}`, { device: -1 }],
    [filter.kind >= 0 && kinds[filter.kind], { kind: -1 }],
    [filter.owner && owners.path[filter.owner], { owner: 0 }],
    [filter.segment && `segment ${filter.segment.address}`, { segment: null }],
  ];
  byId("chips").replaceChildren(
    ...chips
      .filter(([label]) => label)
      .map(([label, off]) => button("button", () => setFilter(off), `× ${label}`)),
  );
}

function startControls() {
  const search = byId("search");
  search.addEventListener("input", () => setFilter({ query: search.value }));
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      search.value = "";
      setFilter({ query: "", owner: 0, device: -1, kind: -1, segment: null });
    } else if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
  follow(showChips);
}

function findingCard({ kind, device, owner, problem, evidence, advice }) {
  const row = owner ? Math.max(0, owners.path.indexOf(owner)) : 0;
  return element(
    "div.finding",
    element(
      "p",
      element("span.kind", kind),
      element("span.muted", `cuda:${device} `),
      owner ? ownerLink(row, owner) : "",
    ),
    element("p", element("b", problem)),
    element("p.muted", evidence ?? ""),
    element("p", advice),
  );
}

function showFindings() {
  const { verdict } = data;
  if (!verdict) {
    byId("findings").append(element("p", "There is no verdict without the owners."));
    return;
  }
  byId("findings").append(...verdict.findings.map(findingCard));
  if (!verdict.findings.length) byId("findings").append(element("p", "Nothing is wrong."));
  const amount = (bytes) => (bytes ? sizeText(bytes) : "nothing");
  byId("remedies").textContent =
    `empty_cache() would release ${amount(verdict.empty_cache_frees)}, ` +
    `and gc.collect() would free ${amount(verdict.collect_frees)}.`;
}

function deviceCard(device, bytesByKind) {
  const shares = kinds
    .map((_, kind) => ({ kind, bytes: bytesByKind[kind] }))
    .filter(({ bytes }) => bytes)
    .sort((a, b) => (a.kind === FREE) - (b.kind === FREE) || b.bytes - a.bytes);
  const bar = element("div.bar");
  const legend = element("div.legend");
  for (const { kind, bytes } of shares) {
    const part = bar.appendChild(element("span"));
    Object.assign(part.style, { flex: `${bytes} 0 0`, background: colorOf(kind) });
    const label = `${kind === FREE ? "cached" : kinds[kind]} ${sizeText(bytes)}`;
    const choose = () => setFilter({ device: device.index, kind });
    legend.append(button("button", choose, swatch(kind), label));
  }
  return element(
    "div.device",
    element(
      "p",
      button("button.link", () => setFilter({ device: device.index }), `cuda:${device.index}`),
      " ",
      element("b", `${sizeText(device.allocated)} allocated`),
      ` of ${sizeText(device.reserved)} reserved`,
    ),
    bar,
    legend,
    element(
      "p.muted",
      `Peak ${sizeText(device.peak_allocated)} allocated, `,
      `${sizeText(device.peak_reserved)} reserved.`,
      device.ooms ? ` Out of memory ${countText(device.ooms, "time")}.` : "",
    ),
  );
}

function showDevices() {
  const totals = new Map(data.devices.map(({ index }) => [index, kinds.map(() => 0)]));
  blocks.size.forEach((size, block) => {
    totals.get(segmentOf(block).pool.device)[blocks.kind[block]] += size;
  });
  const used = data.devices.filter((one) => one.reserved || one.peak_reserved || one.ooms);
  byId("devices").append(...used.map((device) => deviceCard(device, totals.get(device.index))));
  if (!used.length) byId("devices").append(element("p", "PyTorch has reserved no GPU memory."));
}

export function startOverview() {
  const subject = [data.pid && `process ${data.pid}`, data.site].filter(Boolean).join(", at ");
  byId("subject").textContent = subject;
  document.title = subject ? `gpumem: ${subject}` : "gpumem";
  byId("warnings").append(...data.warnings.map((warning) => element("p.warning", warning)));
  startControls();
  showFindings();
  showDevices();
}
